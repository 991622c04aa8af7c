"""Attention within a prefix tree as one block-sparse kernel, by torch's FlexAttention.

No mask is held in memory. The kernel skips each tile of 128 queries and keys in which no key is an
ancestor, and works the rest out from the tree's shape.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention

from whentoask.core.errors import UserError
from whentoask.models.masked import Ancestry

TILE = 128


class FlexAttention:
    def __init__(self, ancestry: Ancestry, nodes: Tensor) -> None:
        self.ancestry, self.nodes = ancestry, nodes
        self.masks: dict[int | None, BlockMask] = {}

    def __call__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        window: int | None,
        scale: float,
        dropout_p: float,
    ) -> Tensor:
        if dropout_p:
            raise UserError("This model has attention dropout. Leave out `flex_attention`.")
        if window not in self.masks:
            self.masks[window] = block_mask(self.ancestry, self.nodes, window)
        options = {"block_mask": self.masks[window], "scale": scale, "enable_gqa": True}
        return _kernel(query.device.type)(query, key, value, **options).transpose(1, 2)


def block_mask(ancestry: Ancestry, nodes: Tensor, window: int | None) -> BlockMask:
    """The tiles that these nodes, in ascending order, read of the whole tree."""
    # The kernel may look at the whole of a last tile, so each table is filled up.
    queries, ends = _in_tiles(nodes), _in_tiles(ancestry.ends)
    filled = Ancestry(ends.flatten(), _in_tiles(ancestry.depths).flatten())
    slots = queries.flatten()

    def visible(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return filled.visible(slots[query], key, window)

    first, last = queries[:, :1], queries[:, -1:]
    starts = TILE * torch.arange(len(ends), device=ends.device)
    some = (starts <= last) & (first < ends.amax(1))
    whole = (starts + TILE <= first) & (last < ends.amin(1)) & (window is None)
    return BlockMask.from_kv_blocks(
        *_listed(some & ~whole),
        *_listed(whole),
        BLOCK_SIZE=TILE,
        mask_mod=visible,
        seq_lengths=(len(nodes), len(ancestry.ends)),
    )


def _in_tiles(values: Tensor) -> Tensor:
    return torch.cat([values, values[-1:].expand(-len(values) % TILE)]).view(-1, TILE)


def _listed(tiles: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, how many tiles are chosen, and all tiles with the chosen ones first."""
    chosen = tiles.int()[None, None]
    return chosen.sum(3).int(), chosen.argsort(dim=3, descending=True, stable=True).int()


@cache
def _kernel(device: str) -> Callable[..., Tensor]:
    """A CPU only checks the results, for which torch's slow reference needs no compiler."""
    return torch.compile(flex_attention, dynamic=True) if device == "cuda" else flex_attention
