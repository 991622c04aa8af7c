"""Attention over segments, in which each token sees its own sequence's earlier tokens alone.

The segments go through the model as one row without padding, each token with its own position. Only
attention mixes tokens, so only attention is replaced, through transformers' own registry.
"""

import logging
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from whentoask.models.local.blocks import MaskedBlock, masked_blocks
from whentoask.models.local.cache import KVCache
from whentoask.models.local.cpu import loops
from whentoask.models.local.flash import FlashBlock, flash_blocks, suits_flash
from whentoask.models.local.tree import Segment

NAME = "prefix_tree"
# In these, tokens meet only in plain attention. Tests hold each equal to the stock path.
ARCHITECTURES = {"llama", "mistral", "qwen2", "qwen3", "smollm3"}
ARCHITECTURES |= {"gemma3_text", "granite", "olmo2", "phi", "phi3"}
# With these, a token's rotation depends on the longest sequence that it is batched with.
LENGTH_DEPENDENT_ROPE = {"dynamic", "longrope"}

log = logging.getLogger(__name__)


def enable_sharing(network: PreTrainedModel) -> None:
    """Switch the network to this attention, or warn that its architecture is not supported."""
    config = network.config
    rope = _rope_types(getattr(config, "rope_parameters", None) or {})
    is_plain = config.model_type in ARCHITECTURES and not config.attention_dropout
    if is_plain and not rope & LENGTH_DEPENDENT_ROPE:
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


class Inputs(NamedTuple):
    """A forward pass as arrays, which may go to the device as one."""

    tokens: Any
    positions: Any
    slots: Any  # to which each token's key and value are written
    tiles: Any  # these two as paged attention takes them, or else empty
    paths: Any

    @classmethod
    def of(cls, segments: Sequence[Segment], tile_size: int | None) -> "Inputs":
        tiles, paths, first, offset = [], [np.arange(0)], 0, 0
        if tile_size:
            for tokens, path in segments:
                for start in range(0, len(tokens), tile_size):
                    count = min(tile_size, len(tokens) - start)
                    tiles += [first + start, count, offset, len(path) - len(tokens) + start + count]
                first, offset = first + len(tokens), offset + len(path)
                paths.append(path)
        return cls(
            np.array([token for segment in segments for token in segment.tokens]),
            np.concatenate([np.arange(segment.start, len(segment.path)) for segment in segments]),
            np.concatenate([segment.path[segment.start :] for segment in segments]),
            np.array(tiles, dtype=np.int64),
            np.concatenate(paths),
        )

    def to(self, device: torch.device) -> "Inputs":
        joined = torch.as_tensor(np.concatenate(self), device=device)
        return Inputs(*joined.split(list(map(len, self))))


class SharedAttention:
    """Attention for one forward pass. Given a `tile_size` it is paged, and reads only `inputs`."""

    def __init__(
        self,
        segments: Sequence[Segment],
        inputs: Inputs,
        cache: KVCache | None,
        tile_size: int | None,
        wanted: Tensor | None = None,  # the rows whose logits are wanted, if not all
        flash: bool = False,  # whether FlashAttention may be used
    ) -> None:
        self.inputs, self.cache = inputs, cache
        self.tile_size, self.wanted, self.flash = tile_size, wanted, flash
        self._blocks: dict[int | None, list[_Reader]] = {}  # by window, for every layer
        # On a CPU, the first segments of one token each read their keys where they lie.
        is_paged = cache is not None and inputs.tokens.is_cpu
        steps = list(takewhile(lambda one: len(one.tokens) == 1, segments if is_paged else ()))
        paths = [np.arange(0), *(step.path for step in steps)]
        self._steps, self._others = len(steps), segments[len(steps) :]
        self._paths, self._ends = np.concatenate(paths), np.cumsum(list(map(len, paths)))

    def logits(self, network: PreTrainedModel) -> Tensor:
        tokens = self.inputs.tokens
        return network(
            input_ids=tokens[None],
            position_ids=self.inputs.positions[None],
            attention_mask=tokens.new_empty(1, 1, 0, 0, dtype=torch.float),  # 4D, so none is built
            logits_to_keep=0 if self.wanted is None else self.wanted,
            use_cache=False,
            shared_attention=self,
        ).logits[0]

    def __call__(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        window: int | None,
        scale: float,
    ) -> Tensor:
        """All three are (tokens, heads, head size), and so is the result."""
        query = query.view(len(query), key.shape[1], -1, key.shape[2])
        states = self._states(layer, key, value)
        if self.tile_size:
            from whentoask.models.local.paged import attend

            tiles, paths = self.inputs.tiles.view(-1, 4), self.inputs.paths
            return attend(query, states, tiles, paths, self.tile_size, window, scale).flatten(1, 2)
        if not self._steps:
            return self._in_blocks(query, states, window, scale).flatten(1, 2)
        query, steps = query.contiguous(), self._steps
        output, reach = torch.empty_like(query), window or len(self._paths)
        loops().attend(key.shape[2])(query, states, self._paths, self._ends, reach, scale, output)
        if steps < len(query):
            output[steps:] = self._in_blocks(query[steps:], states, window, scale)
        return output.flatten(1, 2)

    def _states(self, layer: int, key: Tensor, value: Tensor) -> Tensor:
        """Return all the keys and values that the segments' paths lead to."""
        if self.cache is not None and key.is_cpu:
            states = self.cache.layer(layer, key)
            loops().write(key.contiguous(), value.contiguous(), self.inputs.slots, states)
            return states
        states = torch.stack([key.transpose(0, 1), value.transpose(0, 1)])
        if self.cache is None:
            return states
        return self.cache.layer(layer, key).index_copy_(2, self.inputs.slots, states)

    def _in_blocks(self, query: Tensor, states: Tensor, window: int | None, scale: float) -> Tensor:
        if window not in self._blocks:
            self._blocks[window] = [
                _Reader.of(block, states) for block in self._plan(query, window)
            ]
        with torch.autocast("cpu" if query.is_cpu else "cuda", enabled=False):
            return _InBlocks.apply(query, states, self._blocks[window], scale)

    def _plan(self, query: Tensor, window: int | None) -> Sequence[MaskedBlock | FlashBlock]:
        if self.flash and suits_flash(query):
            return flash_blocks(self._others, window, query.device)
        return masked_blocks(self._others, window, query.dtype, query.device)


class _Reader(NamedTuple):
    """A block, and where its keys and values are among the rows of all heads' states."""

    block: MaskedBlock | FlashBlock
    rows: Tensor

    @classmethod
    def of(cls, block: MaskedBlock | FlashBlock, states: Tensor) -> "_Reader":
        starts = states.shape[2] * torch.arange(2 * states.shape[1], device=states.device)
        return cls(block, (starts[:, None] + block.keys).flatten())

    def read(self, states: Tensor) -> Tensor:
        rows = states.flatten(0, 2).index_select(0, self.rows)
        return rows.view(*states.shape[:2], -1, states.shape[3])

    def add(self, read: Tensor, totals: Tensor) -> None:
        """Add the gradient of what was read to that of all states."""
        if totals.is_cpu:
            loops().add_at(totals.flatten(0, 1), self.block.keys, read.flatten(0, 1))
        else:
            totals.flatten(0, 2).index_add_(0, self.rows, read.flatten(0, 2).float())


class _InBlocks(torch.autograd.Function):
    """Autograd would keep each block's copy of its keys, and give each a whole gradient."""

    @staticmethod
    def forward(
        context: Any, query: Tensor, states: Tensor, readers: list[_Reader], scale: float
    ) -> Tensor:
        outputs, kept, context.counts = [], [], []
        context.readers, context.scale = readers, scale
        for reader, part in zip(readers, _split(query, readers), strict=True):
            output, needed = reader.block.forward(part, reader.read(states), scale)
            outputs.append(output)
            if any(context.needs_input_grad):
                kept += needed
                context.counts.append(len(needed))
        context.save_for_backward(query, states, *kept)
        return _joined(outputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (query, states, *kept), readers = context.saved_tensors, context.readers
        of_query, of_states = [], torch.zeros_like(states, dtype=torch.float32)
        parts = _split(gradient, readers), _split(query, readers)
        for reader, count, *inputs in zip(readers, context.counts, *parts, strict=True):
            needed, kept = kept[:count], kept[count:]
            own, read = reader.block.backward(*inputs, reader.read(states), context.scale, *needed)
            of_query.append(own)
            reader.add(read, of_states)
        return _joined(of_query), of_states, None, None


def _split(rows: Tensor, readers: Sequence[_Reader]) -> Sequence[Tensor]:
    return rows.split([reader.block.size for reader in readers])


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0].contiguous()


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
    shared_attention: SharedAttention | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if shared_attention is None:  # an ordinary call of the model
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)
    # Under autocast the rotation leaves queries and keys in a wider type than values.
    query, key, value = (part[0].transpose(0, 1).to(value.dtype) for part in (query, key, value))
    window, scale = options.get("sliding_window"), options["scaling"]
    return shared_attention(module.layer_idx, query, key, value, window, scale)[None], None


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
