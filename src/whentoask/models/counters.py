"""Counts of a job's tokens, against which estimates are checked, and of its filtered replies."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whentoask.core.step import Statistics

STEPS = "decoding_steps"  # each draws the next token of every reply in a batch
ENCODED = "tokens_encoded"  # by passes without a gradient, those of decoding included
WRITTEN = "tokens_written"
LEARNT = "tokens_learnt"  # that a gradient passes through
OUT_OF_MEMORY = "times_out_of_memory"  # after each, the work went on in smaller passes

_done: Counter[str] = Counter()

FOLDER, STATISTIC = "filtered", "filtered_replies"


def count_pass(tokens: int, with_gradient: bool = False) -> None:
    _done[LEARNT if with_gradient else ENCODED] += tokens


def count_decoding(steps: int, tokens: int) -> None:
    _done.update({STEPS: steps, WRITTEN: tokens})


def count_out_of_memory() -> None:
    _done[OUT_OF_MEMORY] += 1


@contextmanager
def counting() -> Iterator[Statistics]:
    """Yield statistics that, once the block ends, hold whatever was done within it."""
    before = _done.copy()
    totals: Statistics = {}
    yield totals
    totals.update(_done - before)


def note_filtered(scratch: Path, request_digest: str) -> None:
    """Count a request once, however many attempts and processes of the job make it."""
    (scratch / FOLDER).mkdir(parents=True, exist_ok=True)
    (scratch / FOLDER / request_digest).touch()


def totals(scratch: Path) -> Statistics:
    """Return what the job's manifest should record, which is nothing if no reply was withheld."""
    count = sum(1 for _ in (scratch / FOLDER).glob("*"))
    return {STATISTIC: count} if count else {}
