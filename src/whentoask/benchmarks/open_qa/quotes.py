"""The example tables. They quote the benchmarks, so they need a run's own files."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TypeVar

import pandas as pd
from pydantic import BaseModel

from whentoask.benchmarks.open_qa.records import Transcript
from whentoask.core.files import read_records
from whentoask.environments.questions.records import Question
from whentoask.models.interface import Chat, say
from whentoask.planning.stored_run import Found

Record = TypeVar("Record", bound=BaseModel)
SHOWN = 4


def chats(found: Found) -> dict[str, Chat]:
    return {
        transcript.question.id: [
            say("prompt", transcript.prompt),
            say("assistant", transcript.said),
            *(say("sample", sample) for sample in transcript.samples or ()),
            *(say("verdict", verdict) for verdict in filter(None, [transcript.verdict])),
            say("reference", " | ".join(transcript.question.answers) or "a request to clarify"),
        ]
        for transcript in found.read(f"{found.dataset}.jsonl", Transcript)
        if transcript.question.id in found.asked
    }


def outputs(file: Path | None, items: Iterable[str]) -> pd.DataFrame:
    wanted = set(items)
    chosen = (
        transcript for transcript in _read(file, Transcript) if transcript.question.id in wanted
    )
    return _first(
        ((transcript.question.text, transcript.said) for transcript in chosen), "Question", "Output"
    )


def blurred(file: Path | None) -> pd.DataFrame:
    texts = [question.text for question in _read(file, Question)]
    return _first(zip(texts[::2], texts[1::2], strict=True), "Original", "Rewrite")


def _read(file: Path | None, kind: type[Record]) -> Iterable[Record]:
    return read_records(file, kind) if file else ()


def _first(lines: Iterable[tuple[str, ...]], *headings: str) -> pd.DataFrame:
    return pd.DataFrame(islice(lines, SHOWN), columns=list(headings))
