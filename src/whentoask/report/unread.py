"""Which replies could not be read in full, so that no score stands for them in silence."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from whentoask.core.errors import shortened
from whentoask.core.replies import read_reply

LONGEST_EXAMPLE = 160


class Fault(NamedTuple):
    words: str
    consequence: str
    among: Callable[[pd.DataFrame], pd.Series]  # the outcomes
    shows: Callable[[str], int]  # is greatest for the turn that shows the fault best


def _marked(rows: pd.DataFrame, column: str, otherwise: pd.Series | bool = False) -> pd.Series:
    marks = rows[column] if column in rows else pd.Series(None, rows.index)
    return marks.astype("boolean").fillna(otherwise)


def _unreadable(rows: pd.DataFrame) -> pd.Series:
    """Where a benchmark does not tell the two apart, a reply that is not valid was not read."""
    return _marked(rows, "unreadable", otherwise=~_marked(rows, "valid", otherwise=True))


FAULTS = [
    Fault(
        "Unreadable",
        "An unreadable reply earns no credit.",
        _unreadable,
        lambda turn: not read_reply(turn).body,
    ),
    Fault(
        "Cut off",
        "A reply that was cut off is scored as far as it goes.",
        lambda rows: _marked(rows, "capped"),
        len,
    ),
    Fault(
        "Unjudged",
        "An answer on which the judge gave no verdict counts as wrong.",
        lambda rows: _marked(rows, "unjudged"),
        lambda _: True,
    ),
    Fault(
        "Not in the format",
        "A reply that is not in the format is read by its wording.",
        lambda rows: ~_marked(rows, "valid", otherwise=True) & ~_unreadable(rows),
        lambda turn: not read_reply(turn).labelled,
    ),
]


def shares(fault: Fault, rows: pd.DataFrame) -> str:
    """Return each method's share of items with the fault, or nothing if no item has it."""
    found = fault.among(rows).groupby(rows["method"], sort=False).agg(["sum", "size"])
    return ", ".join(
        f"{method} {_percent(count / size)} ({count:,} of {size:,})"
        for method, count, size in found[found["sum"] > 0].itertuples()
    )


def example(fault: Fault, item: str, turns: Sequence[str]) -> str:
    """Quote the one of a model's turns that shows the fault."""
    if not turns:
        return f"One is item {item}."
    turn = max(reversed(turns), key=fault.shows)
    return f"On item {item}, it said {shortened(turn.strip(), LONGEST_EXAMPLE)!r}."


def faults_in(rows: pd.DataFrame) -> Iterator[tuple[Fault, pd.DataFrame]]:
    """Yield each fault that these outcomes have, with the first outcome that has it."""
    for fault in FAULTS:
        if (marked := fault.among(rows)).any():
            yield fault, rows[marked].head(1)


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"
