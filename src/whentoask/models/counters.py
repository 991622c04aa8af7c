"""The counts of tokens that a job's manifest records, against which estimates are checked."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from whentoask.core.step import Statistics

STEPS = "decoding_steps"  # each draws the next token of every reply in a batch
ENCODED = "tokens_encoded"  # by forward passes without a gradient, those of decoding included
WRITTEN = "tokens_written"
LEARNT = "tokens_learnt"  # that a gradient passes through
OUT_OF_MEMORY = "times_out_of_memory"  # after each, the work went on in smaller micro-batches
FILTERED_REPLIES = "filtered_replies"  # that an endpoint's content filter withheld

_done: Counter[str] = Counter()


def count_forward(tokens: int, with_gradient: bool = False) -> None:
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
