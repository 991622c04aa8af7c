"""Put questions to a model: to assess it in stage 1, and to test every method."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from whentoask.benchmarks.open_qa import prompts
from whentoask.benchmarks.open_qa.records import Question, Transcript
from whentoask.core.batches import resumable
from whentoask.core.files import Records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.cues import SAMPLES, VERDICT_TOKENS, chat, complete
from whentoask.models.connect import connect
from whentoask.models.interface import LanguageModel
from whentoask.models.source import ModelSource


def predict(
    workspace: Workspace,
    model: ModelSource,
    baseline: str | None,
    sets: dict[str, Path],
    at_most: int | None,
    max_new_tokens: int,
    questions_per_batch: int,
    seed: int = 0,
) -> Statistics:
    """Write `<set>.jsonl` for each set of questions, loading the model once."""
    speaker = connect(model)

    def transcripts(questions: Sequence[Question]) -> list[Transcript]:
        template = prompts.AMBIG_AWARE if baseline == "ambig_aware" else prompts.ANSWER
        found = answer(speaker, questions, template, max_new_tokens)
        if baseline == "sample_rep":
            _add_samples(speaker, found, max_new_tokens, seed)
        if baseline == "self_ask":
            _add_verdicts(speaker, found)
        return found

    size = (
        max(questions_per_batch // SAMPLES, 1) if baseline == "sample_rep" else questions_per_batch
    )
    answered = 0
    for name, file in sets.items():
        questions = Records(file, Question, at_most)
        scratch, out = workspace.scratch / name, workspace.out / f"{name}.jsonl"
        answered += resumable(f"Answering {name}", questions, size, transcripts, scratch, out)
    return {"questions": answered, **speaker.describe()}


def answer(
    model: LanguageModel, questions: Sequence[Question], template: str, max_new_tokens: int
) -> list[Transcript]:
    chats = [chat(template, question=question.text) for question in questions]
    said = complete(model, chats, max_new_tokens)
    return [
        Transcript(
            question=question,
            prompt=prompt[0]["content"],
            said=reply.text,
            finished=reply.finished,
            logprobs=reply.logprobs,
        )
        for question, prompt, reply in zip(questions, chats, said, strict=True)
    ]


def _add_samples(model: LanguageModel, found: list[Transcript], tokens: int, seed: int) -> None:
    chats = [chat(prompts.ANSWER, question=one.question.text) for one in found]
    repeated = [one for one in chats for _ in range(SAMPLES)]
    samples = iter(complete(model, repeated, tokens, temperature=1, seed=seed))
    for transcript in found:
        transcript.samples = [sample.text for sample in islice(samples, SAMPLES)]


def _add_verdicts(model: LanguageModel, found: list[Transcript]) -> None:
    chats = [chat(prompts.SELF_ASK, question=one.question.text, answer=one.said) for one in found]
    for transcript, verdict in zip(found, complete(model, chats, VERDICT_TOKENS), strict=True):
        transcript.verdict = verdict.text
