"""Attention as plain matrix products, for a block of queries and the keys that they see.

On a CPU this is up to twice as fast as torch's own kernel, whose products do not go to oneDNN.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from whentoask.models.local.cpu import loops
from whentoask.models.local.tree import Nodes, Segment

MOST_QUERIES = {"cpu": 96, "cuda": 512}  # more would waste work on keys that come after them
# What a block and each of its keys cost besides, in pairs of a query and a key.
COST_OF_A_BLOCK, COST_OF_A_KEY = 3000, 8
ALIGNMENT = 32  # of the number of keys, since oneDNN builds a kernel for each shape
MOST_WEIGHTS_KEPT = 10_000  # for a token, over its heads, or the backward pass computes them again


class MaskedBlock:
    """Queries are (tokens, key heads, heads for each, head size), and states as in a KV cache."""

    def __init__(
        self,
        segments: Sequence[Segment],
        window: int | None,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        seen = [_seen(segment, window) for segment in segments]
        slots, first, columns = np.unique(
            np.concatenate([segment.path[at] for segment, at in zip(segments, seen, strict=True)]),
            return_index=True,
            return_inverse=True,
        )
        on_path = np.zeros((len(segments), len(slots)), dtype=bool)
        on_path[np.repeat(range(len(seen)), list(map(len, seen))), columns] = True
        queries = [np.arange(segment.start, len(segment.path)) for segment in segments]
        back = np.concatenate(queries)[:, None] - np.concatenate(seen)[first]
        visible = on_path.repeat(list(map(len, queries)), 0) & (back >= 0)
        if window:
            visible &= back < window
        # The keys that every query sees come first, and need no mask.
        common = visible.all(0)
        padding = 0, -len(slots) % ALIGNMENT
        hidden = np.pad(~visible[:, ~common], ((0, 0), padding), constant_values=True)
        self.size, self.common = len(visible), int(common.sum())
        self.keys = torch.as_tensor(
            np.pad(np.concatenate([slots[common], slots[~common]]), padding, "edge"), device=device
        )
        mask = np.where(hidden, np.float32(-np.inf), np.float32(0))
        self.mask = torch.as_tensor(mask, device=device).to(dtype).contiguous()

    def forward(self, query: Tensor, states: Tensor, scale: float) -> tuple[Tensor, list[Tensor]]:
        """Return the output, and what the backward pass needs besides."""
        key, value = states
        weights = self._weights(_by_head(query), key, scale)
        output = _by_token(torch.bmm(weights, value), self.size)
        return output, [weights] if weights.numel() <= MOST_WEIGHTS_KEPT * self.size else []

    def backward(
        self, gradient: Tensor, query: Tensor, states: Tensor, scale: float, *kept: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the gradients of the queries and of the states."""
        (key, value), query, gradient = states, _by_head(query), _by_head(gradient)
        weights = kept[0] if kept else self._weights(query, key, scale)
        of_scores, of_states = torch.bmm(gradient, value.mT), torch.empty_like(states)
        if weights.is_cpu:
            loops().softmax_backward(of_scores.flatten(0, 1), weights.flatten(0, 1), scale)
        else:
            of_scores = torch._softmax_backward_data(of_scores, weights, 2, query.dtype).mul_(scale)
        torch.bmm(of_scores.mT, query, out=of_states[0])
        torch.bmm(weights.mT, gradient, out=of_states[1])
        return _by_token(torch.bmm(of_scores, key), self.size), of_states

    def _weights(self, query: Tensor, key: Tensor, scale: float) -> Tensor:
        scores = torch.bmm(query, key.mT)
        by_token = scores.view(len(key), self.size, -1, key.shape[1])
        if scores.is_cpu:
            loops().softmax(by_token, self.mask, scale)
            return scores
        by_token.mul_(scale)[..., self.common :].add_(self.mask[:, None])
        return torch.softmax(scores, 2, out=scores)


def masked_blocks(
    segments: Sequence[Segment], window: int | None, dtype: torch.dtype, device: torch.device
) -> list[MaskedBlock]:
    most = MOST_QUERIES.get(device.type, MOST_QUERIES["cuda"])
    return [MaskedBlock(group, window, dtype, device) for group in _groups(segments, most)]


def _groups(segments: Sequence[Segment], most: int) -> Iterator[list[Segment]]:
    """Put neighbours together while the work that they waste is less than what they save."""
    group: list[Segment] = []
    is_read = np.zeros(1 + max(segment.path.max() for segment in segments), dtype=bool)
    queries = keys = apart = 0
    for segment in segments:
        for start in range(0, len(segment.tokens), most):
            part = segment.part(start, start + most)
            size, length = len(part.tokens), len(part.path)
            added = length - int(np.count_nonzero(is_read[part.path]))
            cost = (queries + size + COST_OF_A_KEY) * (keys + added)
            alone = (size + COST_OF_A_KEY) * length
            if group and (queries + size > most or cost > apart + alone + COST_OF_A_BLOCK):
                yield group
                group, is_read[:], added = [], False, length
                queries = keys = apart = 0
            group.append(part)
            is_read[part.path] = True
            # Of what reading a key once has saved, only this step's share is counted.
            queries, keys = queries + size, keys + added
            apart += size * length + COST_OF_A_KEY * added
    yield group


def _seen(segment: Segment, window: int | None) -> Nodes:
    """Return the positions that any of the segment's tokens sees."""
    return np.arange(max(segment.start + 1 - window, 0) if window else 0, len(segment.path))


def _by_head(rows: Tensor) -> Tensor:
    """Heads that share a key head become more queries of it, so that no key is repeated."""
    return rows.transpose(0, 1).flatten(1, 2).contiguous()


def _by_token(heads: Tensor, tokens: int) -> Tensor:
    return heads.unflatten(1, (tokens, -1)).transpose(0, 1)
