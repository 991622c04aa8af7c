"""Tables of the model's rewrites and requests. They quote a benchmark, and need a run's files."""

from itertools import islice
from pathlib import Path

import pandas as pd

from whentoask.core.files import read_records
from whentoask.methods.apa.records import Perception, Request

SHOWN = 4


def requests(file: Path | None) -> pd.DataFrame:
    first = islice(read_records(file, Request), SHOWN) if file else ()
    lines = [(request.question.text, request.rewrite, request.text) for request in first]
    return pd.DataFrame(lines, columns=["Question", "Its rewrite", "Its request"])


def rewrites(file: Path | None, threshold: float) -> pd.DataFrame:
    """The first rewrite with each pairing of the gold label and the perceived one."""
    kinds = ("clear", "ambiguous")
    firsts: dict[tuple[str, str], tuple[str, ...]] = {}
    for seen in read_records(file, Perception) if file else ():
        labels = kinds[seen.question.ambiguous], kinds[seen.gain > threshold]
        firsts.setdefault(labels, (*labels, seen.question.text, seen.rewrite, f"{seen.gain:.2f}"))
    headings = ["Gold", "Perceived", "Question", "Its rewrite", "Gain"]
    return pd.DataFrame(sorted(firsts.values()), columns=headings)
