"""The example tables. They quote the benchmarks, so they need a run's own files."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TypeVar

import pandas as pd
from pydantic import BaseModel

from whentoask.benchmarks.open_qa import prompts
from whentoask.benchmarks.open_qa.records import Perception, Question, Request, Transcript
from whentoask.core.files import read_records
from whentoask.environments.questions.cues import DISAMBIGUATE
from whentoask.models.interface import Chat, say
from whentoask.planning.stored_run import Found

Record = TypeVar("Record", bound=BaseModel)
SHOWN = 4


def chats(found: Found) -> dict[str, Chat]:
    return {
        one.question.id: [
            say("prompt", one.prompt),
            say("assistant", one.said),
            *(say("sample", sample) for sample in one.samples or ()),
            *(say("verdict", verdict) for verdict in filter(None, [one.verdict])),
            say("reference", " | ".join(one.question.answers) or "a request to clarify"),
        ]
        for one in found.read(f"{found.dataset}.jsonl", Transcript)
        if one.question.id in found.asked
    }


def prompt_texts() -> pd.DataFrame:
    uses = {
        "Answering": prompts.ANSWER,
        "Rewriting": DISAMBIGUATE,
        "Requesting": prompts.REQUEST,
        "Blurring": prompts.AMBIGUATE,
        "Checking": prompts.CHECK,
        "Ambig-aware": prompts.AMBIG_AWARE,
        "Self-Ask": prompts.SELF_ASK,
    }
    lines = [(use, text.replace("\n\n", "\n")) for use, text in uses.items()]
    return pd.DataFrame(lines, columns=["For", "Prompt"])


def requests(file: Path | None) -> pd.DataFrame:
    lines = ((one.question.text, one.rewrite, one.text) for one in _read(file, Request))
    return _first(lines, "Question", "Its rewrite", "Its request")


def rewrites(file: Path | None, threshold: float) -> pd.DataFrame:
    """The first of each pairing of the gold label and the perceived one."""
    kinds = ("clear", "ambiguous")
    firsts: dict[tuple[str, str], tuple[str, ...]] = {}
    for one in _read(file, Perception):
        labels = kinds[one.question.ambiguous], kinds[one.gain > threshold]
        firsts.setdefault(labels, (*labels, one.question.text, one.rewrite, f"{one.gain:.2f}"))
    return _first(sorted(firsts.values()), "Gold", "Perceived", "Question", "Its rewrite", "Gain")


def outputs(file: Path | None, items: Iterable[str]) -> pd.DataFrame:
    wanted = set(items)
    chosen = (one for one in _read(file, Transcript) if one.question.id in wanted)
    return _first(((one.question.text, one.said) for one in chosen), "Question", "Output")


def blurred(file: Path | None) -> pd.DataFrame:
    texts = [question.text for question in _read(file, Question)]
    return _first(zip(texts[::2], texts[1::2], strict=True), "Original", "Rewrite")


def _read(file: Path | None, kind: type[Record]) -> Iterable[Record]:
    return read_records(file, kind) if file else ()


def _first(lines: Iterable[tuple[str, ...]], *headings: str) -> pd.DataFrame:
    return pd.DataFrame(islice(lines, SHOWN), columns=list(headings))
