"""Attention within a prefix tree, in blocks of queries that read only the keys they can see."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from whentoask.models.tree import Nodes, PrefixTree

# Small blocks skip more arithmetic, which is what a CPU lacks. Large ones launch fewer kernels,
# which is what a GPU waits for.
QUERIES_PER_BLOCK = {"cpu": 256, "cuda": 1024}
FEW_QUERIES = 16  # for which copying the keys together would take longer than attending to them
SHORTEST_GAP = 64  # of keys that is worth skipping
MASK_ALIGNMENT = 16


class Ancestry(NamedTuple):
    """A tree's shape, on the device."""

    ends: Tensor
    depths: Tensor

    @classmethod
    def of(cls, tree: PrefixTree, device: torch.device) -> "Ancestry":
        return cls(*torch.as_tensor(np.stack([tree.ends, tree.depths]), device=device))

    def visible(self, queries: Tensor, keys: Tensor, window: int | None) -> Tensor:
        seen = (keys <= queries) & (queries < self.ends[keys])
        return (
            seen if window is None else seen & (self.depths[queries] - self.depths[keys] < window)
        )


class Block(NamedTuple):
    queries: int  # how many
    keys: Tensor  # the nodes that they read
    runs: Sequence[slice]  # the same nodes, if they are to be read where they lie


def plan_blocks(tree: PrefixTree, nodes: Nodes, size: int, device: torch.device) -> list[Block]:
    blocks = []
    for start in range(0, len(nodes), size):
        queries = nodes[start : start + size]
        keys = tree.seen_from(queries)
        runs = _runs(keys)
        # A slice copies nothing, which is worth reading a few keys that are masked anyway.
        if keys[-1] - keys[0] < 1.25 * len(keys):
            runs = [slice(runs[0].start, runs[-1].stop)]
        elif device.type != "cpu" or len(queries) > FEW_QUERIES:
            runs = []
        if runs:
            keys = np.concatenate([np.arange(run.start, run.stop) for run in runs])
        blocks.append(Block(len(queries), torch.as_tensor(keys, device=device), runs))
    return blocks


def _runs(keys: Nodes) -> list[slice]:
    parts = np.split(keys, np.flatnonzero(np.diff(keys) > SHORTEST_GAP) + 1)
    return [slice(int(part[0]), int(part[-1]) + 1) for part in parts]


class MaskedAttention:
    """Attention for one forward pass. The blocks' masks serve every layer."""

    def __init__(self, ancestry: Ancestry, nodes: Tensor, blocks: Sequence[Block]) -> None:
        self.ancestry, self.blocks = ancestry, blocks
        self.sizes = [block.queries for block in blocks]
        self.nodes = nodes.split(self.sizes)
        self.masks: dict[int | None, list[Tensor]] = {}

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, window: int | None, **sdpa: Any
    ) -> Tensor:
        key_heads, folds = key.shape[1], query.shape[1] // key.shape[1]
        if window not in self.masks:
            self.masks[window] = [
                _additive(self.ancestry.visible(nodes[:, None], block.keys, window), folds, query)
                for nodes, block in zip(self.nodes, self.blocks, strict=True)
            ]
        outputs = []
        parts = zip(query.split(self.sizes, dim=2), self.blocks, self.masks[window], strict=True)
        for queries, block, mask in parts:
            # Heads that share a key head become more queries of it, so no key is repeated.
            folded = queries.reshape(1, key_heads, -1, query.shape[3])
            output = _attend(folded, _at(key, block), _at(value, block), mask, **sdpa)
            outputs.append(output.reshape(queries.shape).transpose(1, 2))
        return torch.cat(outputs, dim=1)  # (1, nodes, heads, head size)


def _additive(visible: Tensor, folds: int, query: Tensor) -> Tensor:
    """Return the mask with aligned rows, or a GPU would keep a padded copy for each layer."""
    queries, keys = visible.shape
    padded = query.new_full((folds, queries, keys + -keys % MASK_ALIGNMENT), -torch.inf)
    padded[..., :keys].masked_fill_(visible, 0)
    return padded.flatten(0, 1)[:, :keys]


def _at(states: Tensor, block: Block) -> list[Tensor]:
    return [states[:, :, run] for run in block.runs] or [states.index_select(2, block.keys)]


def _attend(
    query: Tensor,
    keys: Sequence[Tensor],
    values: Sequence[Tensor],
    mask: Tensor,
    scale: float,
    dropout_p: float,
) -> Tensor:
    if len(keys) == 1:
        return scaled_dot_product_attention(query, keys[0], values[0], mask, dropout_p, scale=scale)
    scores = torch.cat([query * scale @ run.mT for run in keys], dim=3) + mask
    weights = torch.dropout(scores.softmax(3), dropout_p, train=True)
    by_run = weights.split([run.shape[2] for run in keys], dim=3)
    return torch.stack([part @ run for part, run in zip(by_run, values, strict=True)]).sum(0)
