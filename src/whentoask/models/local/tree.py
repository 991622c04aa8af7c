"""Token sequences merged into a tree, so that a prefix which several share is held once.

Sharing is found from the tokens alone, so it is never wrong about a chat template that rewrites
earlier turns.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]
Nodes = NDArray[np.int64]

MOST_OVERRUN = 2048  # tokens beyond its prefix that a micro-batch may take, whatever its budget


class Segment(NamedTuple):
    """The last tokens of a sequence, which a forward pass is to encode."""

    tokens: Sequence[int]
    path: Nodes  # where the keys and values of the whole sequence lie: in a tree, or in a KV cache

    @property
    def start(self) -> int:
        """The position of its first token."""
        return len(self.path) - len(self.tokens)

    def part(self, start: int, stop: int) -> "Segment":
        return Segment(self.tokens[start:stop], self.path[: self.start + stop])


class PrefixTree:
    """The nodes are numbered depth first, so the segments hold each one once and in order."""

    def __init__(self, sequences: Sequence[Tokens]) -> None:
        self.paths: list[Nodes] = [np.arange(0)] * len(sequences)  # each sequence's nodes
        self.segments: list[Segment] = []
        self._size = 0
        path = np.arange(0)
        for index, start in zip(*_sort(sequences), strict=True):
            sequence, goes_on = sequences[index], 0 < start == len(path)
            added = np.arange(self._size, self._size + len(sequence) - start)
            self._size += len(added)
            self.paths[index] = path = np.concatenate([path[:start], added])
            first = self.segments.pop().start if goes_on else start
            self.segments.append(Segment(sequence[first:], path))

    def __len__(self) -> int:
        return self._size


def tree_size(sequences: Sequence[Tokens]) -> int:
    return sum(map(len, sequences)) - sum(_sort(sequences)[1])


def in_passes(segments: Iterable[Segment], budget: int) -> Iterator[list[Segment]]:
    """Cut the segments into passes of `budget` tokens, and a last one of the rest."""
    together: list[Segment] = []
    room = budget
    for segment in segments:
        done = 0
        while done < len(segment.tokens):
            together.append(part := segment.part(done, done + room))
            done, room = done + len(part.tokens), room - len(part.tokens)
            if not room:
                yield together
                together, room = [], budget
    if together:
        yield together


def split_into_micro_batches(sequences: Sequence[Tokens], budget: int) -> list[list[int]]:
    """Group the sequences' indices so that each group's tree has about `budget` nodes.

    A cut makes the next micro-batch encode the prefix again. So a family of sequences moves to the
    next one whole, and a micro-batch may overrun the budget until its prefix is only a third of it,
    or by `MOST_OVERRUN`.
    """
    order, shared = _sort(sequences)
    added = [len(sequences[index]) - start for index, start in zip(order, shared, strict=True)]
    micro_batches: list[list[int]] = []
    size = 0
    for rank, index in enumerate(order):
        end = rank + 1
        while end < len(order) and shared[end] > shared[rank]:
            end += 1
        family = sum(added[rank:end])
        may_overrun = size <= shared[rank] + _overrun(shared[rank])
        if not micro_batches or (size + family > budget and not may_overrun):
            micro_batches.append([])
            size = shared[rank]
        micro_batches[-1].append(index)
        size += added[rank]
    return micro_batches


def largest_micro_batch(longest_sequence: float, budget: int) -> float:
    """Return the most nodes that `split_into_micro_batches` puts into a micro-batch."""
    return max(budget, longest_sequence + _overrun(longest_sequence))


def _overrun(prefix: float) -> float:
    return min(2 * prefix, MOST_OVERRUN)


def _sort(sequences: Sequence[Tokens]) -> tuple[list[int], list[int]]:
    """Return the depth-first order, and how many tokens each sequence shares with the last."""
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    neighbours = pairwise([(), *(sequences[index] for index in order)])
    return order, [shared_length(a, b) for a, b in neighbours]


def shared_length(a: Tokens, b: Tokens) -> int:
    """Return how many tokens the two begin with alike."""
    return bisect_left(range(min(len(a), len(b))), True, key=lambda at: a[: at + 1] != b[: at + 1])
