"""A model grades the final answers, as in the paper. Its verdicts are model-labelled."""

import re
from collections.abc import Sequence
from pathlib import Path

from whentoask.benchmarks.pacific import prompts
from whentoask.benchmarks.pacific.dialogues import Query
from whentoask.benchmarks.pacific.transcripts import Judgement, Transcript
from whentoask.core.batches import resumable
from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.queries import parse
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, Sampling, say
from whentoask.models.source import ModelSource

ANSWERS_PER_BATCH = 256

_TASK = (
    "Grade an answer to a question about a financial report against the reference. Wording and "
    "number formatting may differ, but every figure, sign and unit must agree. Is the answer "
    "right? Reply with yes or no."
)


def judge(workspace: Workspace, model: ModelSource, transcripts: Path) -> Statistics:
    grader = connect(model)
    answers = {
        (transcript.query.id, answer.text): (transcript.query, answer.text)
        for transcript in read_records(transcripts, Transcript)
        for answer in (transcript.direct, transcript.after_reply, transcript.control)
        if answer and not parse(answer.text).asks
    }

    def grade(batch: Sequence[tuple[Query, str]]) -> list[Judgement]:
        outputs = grader.generate([_request(*pair) for pair in batch], Sampling(max_new_tokens=8))
        return [
            Judgement(query=query.id, answer=answer, output=out.text, correct=_verdict(out.text))
            for (query, answer), out in zip(batch, outputs, strict=True)
        ]

    out = workspace.out / "judgements.jsonl"
    count = resumable(
        "Judging", [*answers.values()], ANSWERS_PER_BATCH, grade, workspace.scratch, out
    )
    return {"answers": count, "labels": "model-labelled", **grader.describe()}


def _request(query: Query, answer: str) -> Chat:
    reference = parse(prompts.answering(query.gold)).body
    case = f"Question: {query.self_contained}\nReference: {reference}\nAnswer: {parse(answer).body}"
    return [say("user", f"{_TASK}\n\n{case}")]


def _verdict(text: str) -> bool | None:
    word = re.match(r"\W*(yes|no)\b", text, re.IGNORECASE)
    return word[1].lower() == "yes" if word else None
