"""A network with its KV cache, and the forward passes that read and extend that cache."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from whentoask.models.counters import count_forward
from whentoask.models.local.attention import Inputs, SharedAttention
from whentoask.models.local.cache import SCRATCH, KVCache
from whentoask.models.local.gpu import as_graph
from whentoask.models.local.kernels import encode, has_paged_attention
from whentoask.models.local.tree import Nodes, PrefixTree, Segment, Tokens, in_passes

ROWS_OF_A_GRAPH = 32  # it has a multiple of this, so that a few more need no new one
PADDING = Segment([0], np.array([SCRATCH]))


class Engine:
    def __init__(self, network: PreTrainedModel, tokens_per_pass: int) -> None:
        self.network, self.tokens_per_pass, self.cache = network, tokens_per_pass, KVCache()
        self._step: _RecordedStep | None = None

    def last_logits(self, segments: Sequence[Segment], count: int) -> Tensor:
        """Encode the segments, and return the logits at the end of each of the first `count`."""
        ends = np.cumsum([len(segment.tokens) for segment in segments])
        count_forward(int(ends[-1]))
        is_step = ends[-1] == count and all(segment.start for segment in segments)
        if not (is_step and has_paged_attention(self.network.device)):
            return encode(self.network, segments, ends[:count] - 1, self.cache)
        if not (self._step and self._step.holds(segments)):
            self._step = None  # whose memory the next needs
            self._step = _RecordedStep(self.network, self.cache, segments)
        return self._step.logits(segments)

    def logits_in(self, tree: PrefixTree, sequences: Sequence[Tokens], wanted: Nodes) -> Tensor:
        """Return the logits at these nodes, in ascending order, and keep nothing of the tree."""
        slots = np.full(len(tree), -1)
        for sequence, path in zip(sequences, tree.paths, strict=True):
            found = self.cache.find(sequence)
            slots[path[: len(found)]] = found
        slots[wanted] = -1
        for path in tree.paths:  # what follows a node that is encoded is encoded too
            slots[path[np.argmax(slots[path] < 0) :]] = -1
        missing = np.flatnonzero(slots < 0)
        self.cache.pin(slots[slots >= 0])
        fresh = self.cache.take(len(missing))
        counts = [int((slots[one.path[one.start :]] < 0).sum()) for one in tree.segments]
        slots[missing] = fresh
        segments = [
            Segment(tokens[-count:], slots[path])
            for (tokens, path), count in zip(tree.segments, counts, strict=True)
        ]
        count_forward(len(missing))
        size, rows = self.tokens_per_pass, np.searchsorted(missing, wanted)
        parts = [
            encode(self.network, together, rows[rows // size == at] % size, self.cache)
            for at, together in enumerate(in_passes(segments, size))
        ]
        self.cache.unpin(slots)
        # A row is as long as the vocabulary, so each copy that is spared counts.
        return torch.cat(parts) if len(parts) > 1 else parts[0]


class _RecordedStep:
    """A decoding step as one CUDA graph, since its kernels take longer to launch than to run.

    Its inputs always lie in one place, and it is padded to one number of rows.
    """

    def __init__(self, network: PreTrainedModel, cache: KVCache, segments: Sequence[Segment]):
        self.cache, self.slots = cache, len(cache)
        self.rows = len(segments) + -len(segments) % ROWS_OF_A_GRAPH
        self.room = 2 * self.rows * max(len(segment.path) for segment in segments)  # for the paths
        *sizes, _ = map(len, self._inputs(segments))
        self.joined = torch.empty(sum(sizes) + self.room, dtype=torch.long, device=network.device)
        attention = SharedAttention((), Inputs(*self.joined.split([*sizes, self.room])), cache, 1)
        self._upload(segments)
        self.replay = as_graph(lambda: attention.logits(network))

    def holds(self, segments: Sequence[Segment]) -> bool:
        paths = self.rows + sum(len(segment.path) for segment in segments)
        suits = len(segments) <= self.rows <= 4 * max(len(segments), ROWS_OF_A_GRAPH)
        return suits and paths <= self.room and len(self.cache) == self.slots

    def logits(self, segments: Sequence[Segment]) -> Tensor:
        self._upload(segments)
        return self.replay()[: len(segments)]

    def _inputs(self, segments: Sequence[Segment]) -> Inputs:
        return Inputs.of([*segments, *[PADDING] * (self.rows - len(segments))], tile_size=1)

    def _upload(self, segments: Sequence[Segment]) -> None:
        joined = np.concatenate(self._inputs(segments))
        self.joined[: len(joined)].copy_(torch.from_numpy(joined))
