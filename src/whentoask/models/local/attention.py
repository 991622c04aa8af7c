"""Attention over a prefix tree: each node attends to its ancestors alone, in blocks of queries.

The nodes go through the model as one row without padding, with their depths as positions. Only
attention mixes tokens, so only attention is replaced, through transformers' own registry.
"""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from whentoask.models.local.tree import Nodes, PrefixTree

# Small blocks skip more arithmetic, which is what a CPU lacks. Large ones launch fewer kernels,
# which is what a GPU waits for.
QUERIES_PER_BLOCK = {"cpu": 256, "cuda": 1024}
FEW_QUERIES = 16  # for which copying the keys together would take longer than attending to them
SHORTEST_GAP = 64  # of keys that is worth skipping
MASK_ALIGNMENT = 16

NAME = "prefix_tree"
# In these, tokens meet only in plain attention. Tests hold each equal to the stock path.
ARCHITECTURES = {"llama", "mistral", "qwen2", "qwen3", "smollm3"}
ARCHITECTURES |= {"gemma3_text", "granite", "olmo2", "phi", "phi3"}
# With these, a token's rotation depends on the longest sequence that it is batched with.
LENGTH_DEPENDENT_ROPE = {"dynamic", "longrope"}

KVCache = dict[int, Tensor]  # layer -> keys and values, (2, heads, nodes, head size)

log = logging.getLogger(__name__)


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


def enable_sharing(network: PreTrainedModel) -> None:
    """Switch the network to this attention, or warn that its architecture is not supported."""
    config = network.config
    rope = _rope_types(getattr(config, "rope_parameters", None) or {})
    if config.model_type in ARCHITECTURES and not rope & LENGTH_DEPENDENT_ROPE:
        network.set_attn_implementation(NAME)
    else:
        log.warning(
            "Prefix sharing does not serve this model (%s, rope %s), so it takes the stock path: "
            "the same results, but slower.",
            config.model_type,
            ", ".join(sorted(rope)) or "none",
        )


def shares_prefixes(network: PreTrainedModel) -> bool:
    return network.config._attn_implementation == NAME


def run_nodes(
    network: PreTrainedModel,
    tree: PrefixTree,
    nodes: Nodes,
    wanted: Nodes,
    kv_cache: KVCache | None = None,
    block_size: int | None = None,
) -> Tensor:
    """Encode `nodes`, and return the logits at those of them that are `wanted`.

    Without `kv_cache`, the nodes must be the whole tree. With it, their keys and values are added
    to it, and those of their other ancestors are read from it.
    """
    device = network.device
    tokens, slots = torch.as_tensor(np.stack([tree.tokens[nodes], nodes]), device=device)
    blocks = plan_blocks(tree, nodes, block_size or QUERIES_PER_BLOCK[device.type], device)
    kept = torch.as_tensor(np.searchsorted(nodes, wanted), device=device)
    return run_on_device(network, Ancestry.of(tree, device), slots, tokens, blocks, kv_cache, kept)


def run_on_device(
    network: PreTrainedModel,
    ancestry: Ancestry,
    nodes: Tensor,
    tokens: Tensor,
    blocks: Sequence[Block],
    kv_cache: KVCache | None,
    kept: Tensor | int = 0,  # the rows whose logits are wanted. 0 is all.
) -> Tensor:
    """Do the same with everything on the device already, so that the host waits for nothing."""
    return network(
        input_ids=tokens[None],
        position_ids=ancestry.depths[nodes][None],
        attention_mask=tokens.new_empty(1, 1, 0, 0, dtype=torch.float),  # 4D, so none is built
        logits_to_keep=kept,
        use_cache=False,
        tree_attention=_TreeAttention(ancestry, nodes, blocks, kv_cache),
    ).logits[0]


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


class _TreeAttention:
    """Attention for one forward pass. The blocks' masks serve every layer."""

    def __init__(
        self, ancestry: Ancestry, nodes: Tensor, blocks: Sequence[Block], kv_cache: KVCache | None
    ) -> None:
        self.ancestry, self.nodes, self.blocks, self.kv_cache = ancestry, nodes, blocks, kv_cache
        self.sizes = [block.queries for block in blocks]
        self.masks: dict[int | None, list[Tensor]] = {}

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, window: int | None, **sdpa: Any
    ) -> Tensor:
        # Under autocast the rotation leaves queries and keys in a wider type than values.
        query, key = query.to(value.dtype), key.to(value.dtype)
        if self.kv_cache is not None:
            if layer not in self.kv_cache:
                shape = 2, key.shape[1], len(self.ancestry.ends), key.shape[3]
                self.kv_cache[layer] = key.new_zeros(shape)
            self.kv_cache[layer].index_copy_(2, self.nodes, torch.cat([key, value]))
            key, value = self.kv_cache[layer].split(1)
        key_heads, folds = key.shape[1], query.shape[1] // key.shape[1]
        if window not in self.masks:
            self.masks[window] = [
                _additive(self.ancestry.visible(nodes[:, None], block.keys, window), folds, query)
                for nodes, block in zip(self.nodes.split(self.sizes), self.blocks, strict=True)
            ]
        outputs = []
        parts = zip(query.split(self.sizes, dim=2), self.blocks, self.masks[window], strict=True)
        for queries, block, mask in parts:
            # Heads that share a key head become more queries of it, so no key is repeated.
            folded = queries.reshape(1, key_heads, -1, query.shape[3])
            output = _attend_in_blocks(folded, _at(key, block), _at(value, block), mask, **sdpa)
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


def _attend_in_blocks(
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


def _rope_types(parameters: dict[str, Any]) -> set[str]:
    """Gemma 3 has a rotary embedding for each kind of layer, and the others have one in all."""
    each = [parameters, *(value for value in parameters.values() if isinstance(value, dict))]
    return {rope["rope_type"] for rope in each if "rope_type" in rope}


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    tree_attention: _TreeAttention | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if tree_attention is None:  # an ordinary call of the model
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)
    sdpa = {"scale": options["scaling"], "dropout_p": options["dropout"]}
    window = options.get("sliding_window")
    return tree_attention(module.layer_idx, query, key, value, window, **sdpa), None


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
