"""Run a transformers model over a prefix tree: each node attends to its ancestors alone.

The nodes go through the model as one row without padding, with their depths as positions. Only
attention mixes tokens, so only attention is replaced, through transformers' own registry.
"""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from whentoask.models.masked import QUERIES_PER_BLOCK, Ancestry, Block, MaskedAttention, plan_blocks
from whentoask.models.tree import Nodes, PrefixTree

NAME = "prefix_tree"
# In these, tokens meet only in plain attention. Tests hold each equal to the stock path.
ARCHITECTURES = {"llama", "mistral", "qwen2", "qwen3", "smollm3"}
ARCHITECTURES |= {"gemma3_text", "granite", "olmo2", "phi", "phi3"}
# With these, a token's rotation depends on the longest sequence that it is batched with.
LENGTH_DEPENDENT_ROPE = {"dynamic", "longrope"}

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
    tokens, slots = torch.as_tensor(np.stack([tree.tokens[nodes], nodes]), device=device)
    blocks = plan_blocks(tree, nodes, block_size or QUERIES_PER_BLOCK[device.type], device)
    kept = torch.as_tensor(np.searchsorted(nodes, wanted), device=device)
    return run_on_device(network, Ancestry.of(tree, device), slots, tokens, blocks, memory, kept)


def run_on_device(
    network: PreTrainedModel,
    ancestry: Ancestry,
    nodes: Tensor,
    tokens: Tensor,
    blocks: Sequence[Block],
    memory: Memory | None,
    kept: Tensor | int = 0,  # the rows whose logits are wanted. 0 is all.
) -> Tensor:
    """Do the same with everything on the device already, so that the host waits for nothing."""
    return network(
        input_ids=tokens[None],
        position_ids=ancestry.depths[nodes][None],
        attention_mask=tokens.new_empty(1, 1, 0, 0, dtype=torch.float),  # 4D, so none is built
        logits_to_keep=kept,
        use_cache=False,
        tree_attention=_TreeAttention(ancestry, nodes, blocks, memory),
    ).logits[0]


class _TreeAttention:
    def __init__(
        self, ancestry: Ancestry, nodes: Tensor, blocks: Sequence[Block], memory: Memory | None
    ) -> None:
        self.nodes, self.memory, self.tree_size = nodes, memory, len(ancestry.ends)
        self.kernel = MaskedAttention(ancestry, nodes, blocks)

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, window: int | None, **sdpa: Any
    ) -> Tensor:
        # Under autocast the rotation leaves queries and keys in a wider type than values.
        query, key = query.to(value.dtype), key.to(value.dtype)
        if self.memory is not None:
            if layer not in self.memory:
                self.memory[layer] = key.new_zeros(2, key.shape[1], self.tree_size, key.shape[3])
            self.memory[layer].index_copy_(2, self.nodes, torch.cat([key, value]))
            key, value = self.memory[layer].split(1)
        return self.kernel(query, key, value, window, **sdpa)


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
