"""APA's first three stages, which the untrained model carries out on the training questions."""

from collections.abc import Sequence
from pathlib import Path

from whentoask.benchmarks.open_qa import prompts
from whentoask.benchmarks.open_qa.records import Perception, Question, Request, Transcript
from whentoask.core.batches import resumable
from whentoask.core.files import Records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.cues import chat, complete
from whentoask.methods.apa.assessment import Assessment
from whentoask.methods.apa.perception import rewrites_and_gains
from whentoask.models.local import LocalModel
from whentoask.models.source import ModelSource
from whentoask.studies.apa.answering import answer


def assess(
    workspace: Workspace,
    model: ModelSource,
    questions: Path,
    max_new_tokens: int,
    questions_per_batch: int,
) -> Statistics:
    """Stage 1: answer every question."""
    speaker = LocalModel.load(model)

    def transcripts(batch: Sequence[Question]) -> list[Transcript]:
        found = answer(speaker, batch, prompts.ANSWER, max_new_tokens)
        ambiguous = [one for one in found if one.question.ambiguous]
        chats = [chat(prompts.ANSWER, question=one.question.text) for one in ambiguous]
        entropies = speaker.reply_entropies(chats, [one.said for one in ambiguous])
        for transcript, entropy in zip(ambiguous, entropies, strict=True):
            transcript.entropy = entropy
        return found

    every, out = Records(questions, Question), workspace.out / "transcripts.jsonl"
    resumable("Assessing", every, questions_per_batch, transcripts, workspace.scratch, out)
    return {"questions": len(every), **speaker.describe()}


def perceive(
    workspace: Workspace,
    model: ModelSource,
    assessed: Path,
    max_new_tokens: int,
    questions_per_batch: int,
) -> Statistics:
    """Stage 2: rewrite each question that went wrong, and measure the fall in entropy."""
    assessment = Assessment(assessed)
    speaker = LocalModel.load(model)

    def perceptions(batch: Sequence[Question]) -> list[Perception]:
        found = rewrites_and_gains(speaker, [question.text for question in batch], max_new_tokens)
        return [
            Perception(question=question, rewrite=rewrite, gain=gain)
            for question, (rewrite, gain) in zip(batch, found, strict=True)
        ]

    wrong, out = [one.question for one in assessment.wrong], workspace.out / "perceptions.jsonl"
    resumable("Disambiguating", wrong, questions_per_batch, perceptions, workspace.scratch, out)
    return {"correct": len(assessment.right), "incorrect": len(wrong), **speaker.describe()}


def label(
    workspace: Workspace,
    model: ModelSource,
    assessed: Path,
    perceived: Path,
    threshold: float,
    max_new_tokens: int,
    questions_per_batch: int,
) -> Statistics:
    """Stage 3 of APA-Gen: write a request for each question that will be trained on."""
    chosen = Assessment(assessed).perceived_as_ambiguous(perceived, threshold)
    speaker = LocalModel.load(model)

    def requests(batch: Sequence[Perception]) -> list[Request]:
        chats = [chat(prompts.REQUEST, question=p.question.text, rewrite=p.rewrite) for p in batch]
        said = complete(speaker, chats, max_new_tokens, after_cue=not model.plain)
        return [
            Request(question=one.question, rewrite=one.rewrite, text=request.text)
            for one, request in zip(batch, said, strict=True)
        ]

    out = workspace.out / "requests.jsonl"
    resumable("Labelling", chosen, questions_per_batch, requests, workspace.scratch, out)
    return {"requests": len(chosen), **speaker.describe()}
