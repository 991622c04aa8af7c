"""This process's GPU: its size, what it holds, its CUDA graphs, and recovery when it is full."""

import gc
import logging
import os
import re
from collections.abc import Callable
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from whentoask.core.errors import UserError
from whentoask.models.architecture import CONTEXT_BYTES, GPU_MEMORY_VARIABLE, Headroom
from whentoask.models.counters import count_out_of_memory

_held: WeakKeyDictionary[object, float] = WeakKeyDictionary()

# Outside torch's allocator, a full GPU is an AcceleratorError of CUDA, or a plain RuntimeError of
# cuBLAS, cuDNN or Triton. Their other errors, such as an illegal address, are not to be retried.
FAILED_ALLOCATION = re.compile(r"out of memory|_ALLOC(ATION)?_FAILED")

log = logging.getLogger(__name__)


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
    """Return the GPU's memory in bytes."""
    return min(_real_size(), 1e9 * float(os.environ.get(GPU_MEMORY_VARIABLE, "inf")))


def hold(owner: object, size: float) -> None:
    """Count these bytes as taken, for as long as their owner lives."""
    _held[owner] = size


def room(device: str) -> Headroom | None:
    """Return what is left for KV caches and activations, or None on a CPU."""
    return None if device == "cpu" else Headroom.on(size(), sum(_held.values()))


def as_graph(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record the work's kernels, and return a function that launches them all at once.

    Each launch reads the same input tensors, and overwrites the result of the last.
    """
    work()  # so that no kernel is compiled or loaded during the recording
    graph = torch.cuda.CUDAGraph()
    # Or two graphs would share a workspace of cuBLAS, which the first to go would free.
    clear_workspaces = torch._C._cuda_clearCublasWorkspaces
    clear_workspaces()
    try:
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            result = work()
    finally:
        clear_workspaces()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def _real_size() -> int:
    return torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or bool(FAILED_ALLOCATION.search(str(error)))


def fits_in_memory(work: Callable[[], object]) -> bool:
    """Do the work, and return False if the GPU ran out of memory."""
    try:
        work()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
    else:
        return True
    # Only here, since the exception's traceback holds the attempt's tensors until it is handled.
    count_out_of_memory()
    gc.collect()
    torch.cuda.empty_cache()
    return False


def halved(tokens: int) -> int:
    """Return the next token budget to try."""
    if tokens <= 1:
        raise UserError(
            "The GPU ran out of memory even with one sequence in a pass. Check that nothing else "
            "is using the card, or use a larger card or a smaller model."
        )
    log.warning("The GPU ran out of memory. Going on with %d tokens in a pass.", tokens // 2)
    return tokens // 2
