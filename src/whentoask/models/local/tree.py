"""Token sequences merged into a tree, so that a prefix which several share is held once.

The nodes are numbered depth first, which makes ancestry a comparison: `a` is `b` or one of its
ancestors exactly when `a <= b < ends[a]`. Sharing is found from the tokens alone, so it is never
wrong about a chat template that rewrites earlier turns.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]
Nodes = NDArray[np.int64]

MOST_OVERRUN = 2048  # tokens beyond its prefix that a micro-batch may take, whatever its budget


class PrefixTree:
    def __init__(self, sequences: Sequence[Tokens]) -> None:
        order, shared = _sort(sequences)
        self.sequences = sequences
        self.paths: list[Nodes] = [np.arange(0)] * len(sequences)  # each sequence's nodes
        size = sum(map(len, sequences)) - sum(shared)
        self.tokens, self.depths, self.ends = np.empty((3, size), dtype=np.int64)

        path, used = np.arange(0), 0
        for index, start in zip(order, shared, strict=True):
            rest = sequences[index][start:]
            nodes = np.arange(used, used + len(rest))
            used += len(rest)
            self.tokens[nodes] = rest
            self.depths[nodes] = np.arange(start, start + len(rest))
            self.paths[index] = path = np.concatenate([path[:start], nodes])
            self.ends[path] = used

    def __len__(self) -> int:
        return len(self.tokens)

    def seen_from(self, nodes: Nodes) -> Nodes:
        """Return these nodes, which are given in ascending order, and all their ancestors."""
        candidates = np.arange(nodes[-1] + 1)
        next_node = nodes[np.searchsorted(nodes, candidates)]
        return candidates[next_node < self.ends[candidates]]

    def nodes_in(self, other: "PrefixTree") -> Nodes:
        """Map each node to the node of `other` that stands for the same prefix, or to -1."""
        merged = PrefixTree([*self.sequences, *other.sequences])
        ours, theirs = merged.paths[: len(self.paths)], merged.paths[len(self.paths) :]
        in_other = np.full(len(merged), -1)
        in_other[np.concatenate(theirs)] = np.concatenate(other.paths)
        twins = np.empty(len(self), dtype=np.int64)
        twins[np.concatenate(self.paths)] = in_other[np.concatenate(ours)]
        return twins


def split_into_micro_batches(
    sequences: Sequence[Tokens], budget: int, strictly: bool = False
) -> list[list[int]]:
    """Group the sequences' indices so that each group's tree has about `budget` nodes.

    A cut makes the next micro-batch encode the prefix again. So a family of sequences moves to the
    next one whole, and a micro-batch may overrun the budget until its prefix is only a third of it,
    or by `MOST_OVERRUN`. If `strictly`, only a single sequence may overrun it.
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
        may_overrun = not strictly and size <= shared[rank] + _overrun(shared[rank])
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
    return order, [_shared_length(a, b) for a, b in neighbours]


def _shared_length(a: Tokens, b: Tokens) -> int:
    differences = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))
