"""Stages 2 and 3, in which the untrained model rewrites training questions and words requests."""

from collections.abc import Sequence
from pathlib import Path

from whentoask.core.batches import resumable
from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.cues import chat, complete
from whentoask.environments.questions.environment import Questions
from whentoask.environments.questions.records import Question
from whentoask.methods.apa.assessment import Assessment
from whentoask.methods.apa.perception import rewrites_and_gains
from whentoask.methods.apa.prompts import REQUEST
from whentoask.methods.apa.records import Perception, Request
from whentoask.models.local import LocalModel
from whentoask.models.source import ModelSource


def perceive(
    workspace: Workspace,
    environment: Questions,
    model: ModelSource,
    assessed: Path,
    max_new_tokens: int,
    questions_per_batch: int,
) -> Statistics:
    """Stage 2: rewrite each question that went wrong, and measure the fall in entropy."""
    assessment = Assessment(environment, assessed, workspace.rehearsal)
    speaker = LocalModel.load(model)

    def perceptions(batch: Sequence[Question]) -> list[Perception]:
        found = rewrites_and_gains(speaker, [question.text for question in batch], max_new_tokens)
        return [
            Perception(question=question, rewrite=rewrite, gain=gain)
            for question, (rewrite, gain) in zip(batch, found, strict=True)
        ]

    wrong = [transcript.item for transcript in assessment.wrong]
    out = workspace.out / "perceptions.jsonl"
    resumable("Disambiguating", wrong, questions_per_batch, perceptions, workspace.scratch, out)
    return {"correct": len(assessment.right), "incorrect": len(wrong), **speaker.describe()}


def label(
    workspace: Workspace,
    environment: Questions,
    model: ModelSource,
    assessed: Path,
    perceived: Path,
    threshold: float,
    max_new_tokens: int,
    questions_per_batch: int,
    gold: bool = False,
) -> Statistics:
    """Stage 3 of APA-Gen: word a request for each question that APA, or its `gold` label, picks."""
    assessment = Assessment(environment, assessed, workspace.rehearsal)
    chosen = assessment.perceived_as_ambiguous(perceived, threshold)
    if gold:
        chosen = [seen for seen in read_records(perceived, Perception) if seen.question.ambiguous]
    speaker = LocalModel.load(model)

    def requests(batch: Sequence[Perception]) -> list[Request]:
        chats = [chat(REQUEST, question=seen.question.text, rewrite=seen.rewrite) for seen in batch]
        said = complete(speaker, chats, max_new_tokens, after_cue=not model.plain)
        return [
            Request(question=seen.question, rewrite=seen.rewrite, text=request.text)
            for seen, request in zip(batch, said, strict=True)
        ]

    out = workspace.out / "requests.jsonl"
    resumable("Labelling", chosen, questions_per_batch, requests, workspace.scratch, out)
    return {"requests": len(chosen), **speaker.describe()}
