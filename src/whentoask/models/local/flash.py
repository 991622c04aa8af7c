"""Attention by torch's own FlashAttention kernel, for a GPU's passes that have no KV cache.

Each segment is one sequence of a batch without padding, whose keys are those of its whole path.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from whentoask.models.local.tree import Segment

MOST_KEYS = 32_768  # in one block, which holds a copy of a shared prefix for each of its segments
WIDEST_HEAD = 256


def suits_flash(query: Tensor) -> bool:
    size = query.shape[-1]
    return query.dtype == torch.bfloat16 and size % 8 == 0 and size <= WIDEST_HEAD


class FlashBlock:
    """It has the methods of a `MaskedBlock`."""

    def __init__(self, segments: Sequence[Segment], window: int | None, device: torch.device):
        lengths = np.array([(len(segment.tokens), len(segment.path)) for segment in segments]).T
        offsets = np.pad(lengths.cumsum(1), ((0, 0), (1, 0)))
        paths = np.concatenate([segment.path for segment in segments])
        self.size, self.keys = int(lengths[0].sum()), torch.as_tensor(paths, device=device)
        on_device = torch.as_tensor(offsets, dtype=torch.int32, device=device).contiguous()
        # No dropout. The kernel aligns a causal mask with the last key, as a segment needs.
        self.batch = (*on_device, *lengths.max(1).tolist(), 0.0, True)
        self.window = {"window_size_left": window - 1, "window_size_right": 0} if window else {}

    def forward(self, query: Tensor, states: Tensor, scale: float) -> tuple[Tensor, list[Tensor]]:
        output, *kept, _ = torch.ops.aten._flash_attention_forward(
            *_by_token(query, states), *self.batch, False, scale=scale, **self.window
        )
        return output.view(query.shape), [output, *kept]

    def backward(
        self, gradient: Tensor, query: Tensor, states: Tensor, scale: float, *kept: Tensor
    ) -> tuple[Tensor, Tensor]:
        inputs = gradient.flatten(1, 2), *_by_token(query, states), *kept[:2]
        of_query, *of_states = torch.ops.aten._flash_attention_backward(
            *inputs, *self.batch, *kept[2:], scale=scale, **self.window
        )
        return of_query.view(query.shape), torch.stack([part.transpose(0, 1) for part in of_states])


def flash_blocks(
    segments: Sequence[Segment], window: int | None, device: torch.device
) -> list[FlashBlock]:
    groups: dict[int, list[Segment]] = {}
    ends = np.cumsum([len(segment.path) for segment in segments])
    for segment, end in zip(segments, ends, strict=True):
        groups.setdefault(end // MOST_KEYS, []).append(segment)
    return [FlashBlock(group, window, device) for group in groups.values()]


def _by_token(query: Tensor, states: Tensor) -> tuple[Tensor, ...]:
    return query.flatten(1, 2), *states.transpose(1, 2)
