"""Run a transformers model over a prefix tree: each node attends to its ancestors alone.

The nodes go through the model as one row without padding, with their depths as positions. Only
attention mixes tokens, so only attention is replaced, through transformers' own registry.
"""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from whentoask.models.tree import Nodes, PrefixTree

NAME = "prefix_tree"
# In these, tokens meet only in plain attention. Tests hold each equal to the stock path.
ARCHITECTURES = {"llama", "mistral", "qwen2", "qwen3", "smollm3"}
ARCHITECTURES |= {"gemma3_text", "granite", "olmo2", "phi", "phi3"}
# With these, a token's rotation depends on the longest sequence that it is batched with.
LENGTH_DEPENDENT_ROPE = {"dynamic", "longrope"}
# A block of queries reads only the keys that it can see. Small blocks skip more arithmetic, which
# is what a CPU lacks; large ones launch fewer kernels, which is what a GPU waits for.
QUERIES_PER_BLOCK = {"cpu": 256, "cuda": 1024}

Memory = dict[int, Tensor]  # layer -> keys and values, (2, heads, nodes, head size)

log = logging.getLogger(__name__)


def enable_sharing(network: PreTrainedModel) -> None:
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


def _rope_types(parameters: dict[str, Any]) -> set[str]:
    """Gemma 3 has a rotary embedding for each kind of layer, and the others have one in all."""
    each = [parameters, *(value for value in parameters.values() if isinstance(value, dict))]
    return {rope["rope_type"] for rope in each if "rope_type" in rope}


def shares_prefixes(network: PreTrainedModel) -> bool:
    return network.config._attn_implementation == NAME


def run_nodes(
    network: PreTrainedModel,
    tree: PrefixTree,
    nodes: Nodes,
    wanted: Nodes,
    memory: Memory | None = None,
    block_size: int | None = None,
) -> Tensor:
    """Encode `nodes`, and return the logits at those of them that are `wanted`.

    Without `memory`, the nodes must be the whole tree. With it, their keys and values are added
    to it, and those of their other ancestors are read from it.
    """
    device = network.device
    block_size = block_size or QUERIES_PER_BLOCK[device.type]
    return network(
        input_ids=torch.as_tensor(tree.tokens[nodes], device=device)[None],
        position_ids=torch.as_tensor(tree.depths[nodes], device=device)[None],
        attention_mask=torch.empty(1, 1, 0, 0, device=device),  # 4D, so that none is built
        logits_to_keep=torch.as_tensor(np.searchsorted(nodes, wanted), device=device),
        use_cache=False,
        tree_attention=_TreeAttention(tree, nodes, memory, block_size, device),
    ).logits[0]


class _TreeAttention:
    """Attention for one forward pass. The blocks and their masks serve every layer."""

    def __init__(
        self,
        tree: PrefixTree,
        nodes: Nodes,
        memory: Memory | None,
        block_size: int,
        device: torch.device,
    ) -> None:
        self.tree, self.nodes, self.memory = tree, nodes, memory
        self.block_size, self.device = block_size, device
        self.slots = torch.as_tensor(nodes, device=device)
        self.blocks: dict[int | None, list[tuple[slice | Tensor, Tensor]]] = {}

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, window: int | None, **sdpa: Any
    ) -> Tensor:
        _, heads, _, head_size = query.shape
        key_heads = key.shape[1]
        # Under autocast the rotation leaves queries and keys in a wider type than values.
        query, key = query.to(value.dtype), key.to(value.dtype)
        if self.memory is not None:
            if layer not in self.memory:
                self.memory[layer] = key.new_zeros(2, key_heads, len(self.tree), head_size)
            self.memory[layer][:, :, self.slots] = torch.cat([key, value])
            key, value = self.memory[layer].split(1)
        if window not in self.blocks:
            self.blocks[window] = list(self._plan(window, heads // key_heads, query.dtype))

        outputs = []
        queries = query.split(self.block_size, dim=2)
        for block, (seen, mask) in zip(queries, self.blocks[window], strict=True):
            # Heads that share a key head become more queries of it, so no key is repeated.
            folded = block.reshape(1, key_heads, -1, head_size)
            output = scaled_dot_product_attention(
                folded, _at(key, seen), _at(value, seen), attn_mask=mask, **sdpa
            )
            outputs.append(output.reshape(block.shape).transpose(1, 2))
        return torch.cat(outputs, dim=1)  # (1, nodes, heads, head size)

    def _plan(
        self, window: int | None, folds: int, dtype: torch.dtype
    ) -> Iterator[tuple[slice | Tensor, Tensor]]:
        """Return the keys that each block of queries reads, and its additive mask over them."""
        ends = torch.as_tensor(self.tree.ends, device=self.device)
        depths = torch.as_tensor(self.tree.depths, device=self.device)
        for start in range(0, len(self.nodes), self.block_size):
            block = slice(start, start + self.block_size)
            seen = self.tree.seen_from(self.nodes[block])
            first, last = int(seen[0]), int(seen[-1])
            # A slice copies nothing, which is worth reading a few keys that are masked anyway.
            dense = last - first < 1.25 * len(seen)
            keys = torch.as_tensor(
                np.arange(first, last + 1) if dense else seen, device=self.device
            )
            queries = self.slots[block, None]
            visible = (keys <= queries) & (queries < ends[keys])
            if window is not None:
                visible &= depths[queries] - depths[keys] < window
            mask = torch.where(visible, 0.0, -torch.inf).to(dtype).repeat(folds, 1)
            yield slice(first, last + 1) if dense else keys, mask


def _at(states: Tensor, nodes: slice | Tensor) -> Tensor:
    """Select nodes. With a tensor, `index_select` is much faster than indexing."""
    return states[:, :, nodes] if isinstance(nodes, slice) else states.index_select(2, nodes)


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
