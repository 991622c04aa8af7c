"""The GPU of this process: how large it is, how much of it is held, and its graphs."""

import os
from collections.abc import Callable
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from whentoask.core.errors import UserError
from whentoask.models.memory import CARD_LIMIT, CONTEXT_BYTES, Room

_held: WeakKeyDictionary[object, float] = WeakKeyDictionary()


def prepare() -> None:
    if not torch.cuda.is_available():
        raise UserError(
            "The config says `device: cuda`, but torch sees no GPU. Run this on a GPU node "
            "with a CUDA build of torch, or set `device: cpu`."
        )
    # cuDNN plans anew for every shape, and here no two calls have the same one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if size() < _real_size():
        torch.cuda.set_per_process_memory_fraction((size() - CONTEXT_BYTES) / _real_size())


def size() -> float:
    """Return the card's memory in bytes."""
    return min(_real_size(), 1e9 * float(os.environ.get(CARD_LIMIT, "inf")))


def hold(owner: object, size: float) -> None:
    """Count these bytes as taken, for as long as their owner lives."""
    _held[owner] = size


def room(device: str) -> Room | None:
    """Return what is left for caches and activations, or None on a CPU."""
    return None if device == "cpu" else Room.on(size(), sum(_held.values()))


def as_graph(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record the work's kernels, and return a function that launches them all at once.

    Each launch reads the same input tensors, and overwrites the result of the last.
    """
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def _real_size() -> int:
    return torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
