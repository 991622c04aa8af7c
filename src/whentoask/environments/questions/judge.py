"""A model grades the final answers. Its verdicts are model-labelled."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from whentoask.core.batches import resumable
from whentoask.core.files import read_records
from whentoask.core.replies import read_reply
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Versioned
from whentoask.core.verdicts import CORRECT, verdict
from whentoask.environments.questions.two_steps import TwoSteps
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, LanguageModel, Sampling, say
from whentoask.models.source import ModelSource

ANSWERS_PER_BATCH = 256
JUDGE_CAP = 8  # tokens of a verdict, unless the judge's `reply_tokens` are more
VERDICTS = "judgements.jsonl"

Case = tuple[Any, str]  # a query, and an answer to it


class Judgement(Versioned):
    """A model's verdict on one answer to one query."""

    query: str
    answer: str
    output: str
    correct: bool | None  # None if the output is neither yes nor no


def judge(
    workspace: Workspace, model: ModelSource, environment: TwoSteps, transcripts: Path
) -> Statistics:
    grader = connect(model)
    answers = {
        (transcript.query.id, answer.text): (transcript.query, answer.text)
        for transcript in read_records(transcripts, environment.transcript)
        for answer in (transcript.direct, transcript.after_reply, transcript.control)
        if answer and is_an_answer(answer.text) and environment.reference(transcript.query)
    }
    count = write_verdicts(workspace, grader, environment, [*answers.values()])
    return {"answers": count, "labels": "model-labelled", **grader.describe()}


def write_verdicts(
    workspace: Workspace, grader: LanguageModel, environment: TwoSteps, cases: Sequence[Case]
) -> int:
    """Write a `Judgement` for each case, in order, and return their number."""
    grade, out = partial(graded, grader, environment), workspace.out / VERDICTS
    return resumable("Judging", cases, ANSWERS_PER_BATCH, grade, workspace.scratch, out)


def graded(grader: LanguageModel, environment: TwoSteps, cases: Sequence[Case]) -> list[Judgement]:
    def request(query: Any, answer: str) -> Chat:
        case = f"Question: {query.self_contained}\nReference: {environment.reference(query)}"
        given = read_reply(answer).body
        return [say("user", f"{environment.prompt('judge')}\n\n{case}\nAnswer: {given}")]

    outputs = grader.generate([request(*case) for case in cases], Sampling(JUDGE_CAP))
    return [
        Judgement(
            query=query.id, answer=answer, output=out.text, correct=verdict(out.text, CORRECT)
        )
        for (query, answer), out in zip(cases, outputs, strict=True)
    ]


def is_an_answer(said: str) -> bool:
    """A question or a blank is wrong without a judge, which might well pass it."""
    reply = read_reply(said)
    return bool(reply.body) and not reply.asks


def read_verdicts(file: Path | None) -> dict[tuple[str, str], bool | None]:
    """By the query's id and the answer."""
    judgements = read_records(file, Judgement) if file else ()
    return {(judgement.query, judgement.answer): judgement.correct for judgement in judgements}
