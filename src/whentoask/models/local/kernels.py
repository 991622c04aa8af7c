"""Choose the kernel of attention for a forward pass, and run that pass.

A GPU's kernels depend on its card, its driver and the builds of torch and Triton. So each is tried
once in a process, and is used only if it gives what plain products give.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from whentoask.core.step import Statistics
from whentoask.models.local.attention import Inputs, SharedAttention, shares_prefixes
from whentoask.models.local.cache import KVCache
from whentoask.models.local.gpu import as_graph, is_out_of_memory
from whentoask.models.local.tree import Nodes, PrefixTree, Segment

QUERIES_PER_TILE = 64  # of paged attention in 16 bits, with each head that shares their keys
ROWS_TOGETHER = 32  # a long pass on a CPU has a multiple of this
TRIED_ON = PrefixTree([(1,) * 70, (1,) * 40 + (2,) * 9, (3,)])
TOLERANCE = 0.03  # of a trial's relative error, which bfloat16 keeps below 0.01

log = logging.getLogger(__name__)


def encode(
    network: PreTrainedModel,
    segments: Sequence[Segment],
    wanted: Nodes,
    kv_cache: KVCache | None = None,
) -> Tensor:
    """Encode the segments' tokens, and return the logits at those of them that are `wanted`.

    Without a cache, the segments must be those of a whole tree.
    """
    device, tile_size = network.device, None
    if kv_cache is not None and has_paged_attention(device):
        config, width = network.config, next(network.parameters()).itemsize // 2
        folds = config.num_attention_heads // config.num_key_value_heads
        tile_size = max(QUERIES_PER_TILE // folds // width, 1)
    if kv_cache is None and device.type == "cpu":
        segments = _padded(segments)
    inputs = Inputs.of(segments, tile_size).to(device)
    kept, flash = torch.as_tensor(wanted, device=device), not tile_size and has_flash(device)
    return SharedAttention(segments, inputs, kv_cache, tile_size, kept, flash).logits(network)


def _padded(tree: Sequence[Segment]) -> Sequence[Segment]:
    """Add a sequence that nothing reads. At some lengths, oneDNN has only half of its speed."""
    size = sum(len(segment.tokens) for segment in tree)
    added = -size % ROWS_TOGETHER if size > 8 * ROWS_TOGETHER else 0
    return [*tree, Segment([0] * added, np.arange(size, size + added))] if added else tree


def kernels_in_use(network: PreTrainedModel) -> Statistics:
    """Return what a GPU job's manifest records of them."""
    if (device := network.device).type != "cuda" or not shares_prefixes(network):
        return {}
    return {"flash_attention": has_flash(device), "paged_attention": has_paged_attention(device)}


@cache
def has_flash(device: torch.device) -> bool:
    trial = partial(flash_trial, device, torch.bfloat16)
    return device.type == "cuda" and passes(trial, "FlashAttention")


@cache
def has_paged_attention(device: torch.device) -> bool:
    name = "Paged attention, for which Triton needs a C compiler and Python's headers,"
    return device.type == "cuda" and passes(partial(paged_trial, device, torch.bfloat16), name)


def passes(trial: Callable[[], Sequence[tuple[Tensor, Tensor]]], name: str) -> bool:
    """Return whether each of the trial's results is the expected one, and warn if not."""
    try:
        with torch.autocast("cuda", enabled=False):  # which a trainer may have switched on
            errors = [(found - expected).norm() / expected.norm() for found, expected in trial()]
        if (worst := torch.stack(errors).max()) <= TOLERANCE:
            return True
        reason = f"its results are off by {worst:.0%}"
    except Exception as error:  # of an import, a compiler or the driver
        if is_out_of_memory(error):
            raise
        reason = f"{type(error).__name__}: {error}"
    log.warning("%s does not work here, so a slower path is taken (%.300s).", name, reason)
    return False


@torch.enable_grad()
def flash_trial(device: torch.device, dtype: torch.dtype) -> list[tuple[Tensor, Tensor]]:
    """Return pairs of FlashAttention's results and the plain ones, gradients too."""

    def results(flash: bool, window: int | None) -> list[Tensor]:
        parts = [part.requires_grad_() for part in _drawn(device, dtype)]
        query, key, value = parts if flash else [part.float() for part in parts]
        output = _attention(device, None, flash)(0, query, key, value, window, 0.1)
        return [output, *torch.autograd.grad(output.square().sum(), parts)]

    both = (
        zip(results(True, window), results(False, window), strict=True) for window in (None, 24)
    )
    return [pair for pairs in both for pair in pairs]


@torch.no_grad()
def paged_trial(device: torch.device, dtype: torch.dtype) -> list[tuple[Tensor, Tensor]]:
    """Do the same for paged attention, in a graph, with the tiles of a step and of a prompt."""
    parts, pairs = _drawn(device, dtype), []
    for tile_size, window in [(1, None), (QUERIES_PER_TILE // 2, 24)]:
        paged, plain = (
            partial(_attention(device, size), 0, window=window, scale=0.1)
            for size in (tile_size, None)
        )
        found = as_graph(partial(paged, *parts))().clone()
        pairs.append((found, plain(*(part.float() for part in parts))))
    return pairs


def _attention(device: torch.device, tile_size: int | None, flash: bool = False) -> SharedAttention:
    inputs = Inputs.of(TRIED_ON.segments, tile_size).to(device)
    return SharedAttention(TRIED_ON.segments, inputs, None, tile_size, flash=flash)


def _drawn(device: torch.device, dtype: torch.dtype) -> list[Tensor]:
    """Return queries, keys and values, and leave torch's own generator as it is."""
    draw = torch.Generator(device).manual_seed(0)
    shapes = [(len(TRIED_ON), heads, 64) for heads in (4, 2, 2)]
    return [torch.randn(shape, generator=draw, device=device, dtype=dtype) for shape in shapes]
