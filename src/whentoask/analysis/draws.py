"""Totals over the groups of a data set, for all of a bootstrap's draws at once."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
TOTALS_KEPT = 128  # since metrics, seeds and methods have many of them in common


class Draws:
    """How often each draw has each group."""

    def __init__(self, counts: NDArray[np.uint8]) -> None:
        self.counts = counts  # (groups, draws)
        # The counts of so many groups add up within a byte, which is the fastest sum by far.
        self.times_drawn = partial(_times_drawn, counts, 255 // int(counts.max(initial=1)))
        self._total = lru_cache(TOTALS_KEPT)(partial(_total, self.times_drawn, counts.shape[1]))

    def total(self, by_group: Values) -> Values:
        """Each draw's total of a value that every group has."""
        return self._total(by_group.tobytes())


def runs_of(values: NDArray) -> Iterator[slice]:
    """Each stretch of equal neighbours."""
    starts = (np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()
    return map(slice, [0, *starts], [*starts, len(values)])


def _times_drawn(counts: NDArray[np.uint8], at_once: int, groups: NDArray[np.intp]) -> NDArray:
    """How many of these groups each draw has. A group that is listed twice counts twice."""
    if len(groups) == 1:
        return counts[groups[0]]
    if len(groups) <= at_once:
        return np.add.reduce(counts[groups], dtype=np.uint8)
    total = np.zeros(counts.shape[1], np.int32)
    for at in range(0, len(groups), at_once):
        total += np.add.reduce(counts[groups[at : at + at_once]], dtype=np.uint8)
    return total


def _total(times_drawn: partial[NDArray], draws: int, packed: bytes) -> Values:
    """Most columns have few distinct sums, and adding counts is far faster than multiplying."""
    by_group, total = np.frombuffer(packed), np.zeros(draws)
    order = np.argsort(by_group, kind="stable")
    values = by_group[order]
    for tied in runs_of(values):
        if value := values[tied.start]:
            total += value * times_drawn(order[tied])
    total.flags.writeable = False
    return total
