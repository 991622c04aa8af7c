"""A paged KV cache with a slot for each token, which keeps old sequences for as long as they fit.

Sequences that begin alike share their slots. So a later prompt encodes only what is new in it,
whether the rest came from this call or from an episode's earlier turn.
"""

from bisect import bisect_left, insort
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from whentoask.models.local.tree import Nodes, Tokens, shared_length, tree_size

SCRATCH = 0  # the slot to which the padding of a batch writes
MOST_KEPT = 4096  # sequences, each of which takes host memory for its whole length


class KVCache:
    """It is valid while the weights stay as they are. A pinned slot is never given away."""

    def __init__(self) -> None:
        self.layers: dict[int, Tensor] = {}  # keys and values: (2, heads, slots, head size)
        self._pins = np.ones(1, dtype=np.int64)
        self._keepers = np.zeros(1, dtype=np.int64)
        self._kept: dict[Tokens, Nodes] = {}  # the oldest first
        self._sorted: list[Tokens] = []

    def __len__(self) -> int:
        return len(self._pins) - 1  # without the scratch slot

    @property
    def nbytes(self) -> int:
        return sum(layer.nbytes for layer in self.layers.values())

    @property
    def unpinned(self) -> int:
        """The number of slots that `take` could give."""
        return int(np.count_nonzero(self._pins == 0))

    def layer(self, index: int, like: Tensor) -> Tensor:
        """Return a layer's keys and values. `like` has some keys: (tokens, heads, head size)."""
        if index not in self.layers:
            self.layers[index] = like.new_empty(2, like.shape[1], 1 + len(self), like.shape[2])
        return self.layers[index]

    def size_with(self, sequences: Sequence[Tokens], more: int) -> int:
        """Return a size at which these and `more` tokens push nothing out. It seldom changes."""
        is_other = self._keepers > 0
        for sequence in sequences:
            is_other[self.find(sequence)] = False
        wanted = int(np.count_nonzero(is_other)) + tree_size(sequences) + more
        return len(self) if wanted <= len(self) else max(wanted, 2 * len(self))

    def grow_to(self, size: int) -> None:
        if (added := size - len(self)) > 0:
            for index, old in self.layers.items():
                self.layers[index] = old.new_empty(*old.shape[:2], 1 + size, old.shape[3])
                self.layers[index][:, :, :-added] = old
            self._pins, self._keepers = np.pad([self._pins, self._keepers], ((0, 0), (0, added)))

    def find(self, tokens: Tokens) -> Nodes:
        """Return the slots of the longest prefix that is kept."""
        at = bisect_left(self._sorted, tokens)
        neighbours = self._sorted[max(at - 1, 0) : at + 1]
        found = (self._kept[other][: shared_length(tokens, other)] for other in neighbours)
        return max(found, key=len, default=np.arange(0))

    def pin(self, slots: Nodes) -> None:
        self._pins[slots] += 1

    def unpin(self, slots: Nodes) -> None:
        self._pins[slots] -= 1

    def take(self, count: int) -> Nodes:
        """Return so many pinned slots, for which the oldest sequences may be forgotten."""
        while len(free := np.flatnonzero((self._pins | self._keepers) == 0)) < count:
            self._forget(next(iter(self._kept)))
        self.pin(free[:count])
        return free[:count]

    def keep(self, tokens: Tokens, slots: Nodes) -> None:
        """Let `find` return these slots, which must be written before anything reads them."""
        if tokens in self._kept:
            self._forget(tokens)
        elif len(self._kept) == MOST_KEPT:
            self._forget(next(iter(self._kept)))
        self._kept[tokens] = slots
        self._keepers[slots] += 1
        insort(self._sorted, tokens)

    def _forget(self, tokens: Tokens) -> None:
        self._keepers[self._kept.pop(tokens)] -= 1
        del self._sorted[bisect_left(self._sorted, tokens)]
