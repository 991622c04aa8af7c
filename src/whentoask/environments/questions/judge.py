"""A model grades the final answers. Its verdicts are model-labelled."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whentoask.core.batches import resumable
from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Versioned
from whentoask.environments.questions.queries import parse
from whentoask.environments.questions.two_steps import TwoSteps
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, LanguageModel, Sampling, say
from whentoask.models.source import ModelSource

ANSWERS_PER_BATCH = 256
JUDGE_CAP = 8  # tokens of a verdict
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

    def request(query: Any, answer: str) -> Chat:
        case = f"Question: {query.self_contained}\nReference: {environment.reference(query)}"
        return [
            say("user", f"{environment.prompt('judge')}\n\n{case}\nAnswer: {parse(answer).body}")
        ]

    def grade(batch: Sequence[Case]) -> list[Judgement]:
        outputs = grader.generate([request(*pair) for pair in batch], Sampling(JUDGE_CAP))
        return [
            Judgement(query=query.id, answer=answer, output=out.text, correct=_verdict(out.text))
            for (query, answer), out in zip(batch, outputs, strict=True)
        ]

    out = workspace.out / VERDICTS
    return resumable("Judging", cases, ANSWERS_PER_BATCH, grade, workspace.scratch, out)


def is_an_answer(said: str) -> bool:
    """A question or a blank is wrong without a judge, which might well pass it."""
    reply = parse(said)
    return bool(reply.body) and not reply.asks


def read_verdicts(file: Path | None) -> dict[tuple[str, str], bool | None]:
    """By the query's id and the answer."""
    judgements = read_records(file, Judgement) if file else ()
    return {(judgement.query, judgement.answer): judgement.correct for judgement in judgements}


def _verdict(text: str) -> bool | None:
    word = re.match(r"\W*(yes|no)\b", text, re.IGNORECASE)
    return word[1].lower() == "yes" if word else None
