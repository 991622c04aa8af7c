"""Turn a loop over tensors into a kernel for the CPU, which numba compiles at its first use."""

import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import wraps
from typing import Any

import numba
import torch
from filelock import FileLock
from numba.extending import register_jitable
from torch import Tensor

# Sums may be split over a vector's lanes. With any more freedom, such as "nsz", a kernel that was
# just compiled would round otherwise than one from numba's cache, which is optimised once more.
OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
ONLY_PRANGE = dict.fromkeys(
    ["comprehension", "inplace_binop", "numpy", "reduction", "setitem", "stencil", "fusion"], False
)

helper = register_jitable(forceinline=True, **OPTIONS)
numba.njit("void()")(lambda: None)  # which loads the compiler now, for all forked jobs at once
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # torch's own, if it can

_one_at_a_time = threading.Lock()  # or numba's last resort, the work queue, ends the process
_caller = threading.local()  # since each of Python's threads has its own number of numba's


def kernel(loop: Callable[..., None]) -> Callable[..., None]:
    """The kernel takes contiguous tensors in the place of arrays, and runs `prange` in parallel."""
    compiled = numba.njit(loop, parallel=dict(ONLY_PRANGE), **OPTIONS)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles it
        compiled.enable_caching()
    known: set[tuple[torch.dtype, ...]] = set()

    @wraps(loop)
    def run(*given: Any) -> None:
        arguments, types = list(given), []
        for at, one in enumerate(given):
            if isinstance(one, Tensor):
                types.append(dtype := one.dtype)
                arguments[at] = (one.view(torch.uint16) if dtype is torch.bfloat16 else one).numpy()
        with _one_at_a_time:
            _follow_torchs_threads()
            if tuple(types) not in known:
                _compile(compiled, arguments)
                known.add(tuple(types))
            compiled(*arguments)

    return run


def _follow_torchs_threads() -> None:
    if (threads := torch.get_num_threads()) != getattr(_caller, "threads", None):
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        torch.set_num_threads(threads)  # which numba overwrites when it starts
        _caller.threads = threads


def _compile(compiled: Any, arguments: list[Any]) -> None:
    folder = compiled.stats.cache_path  # in which two processes at once could mix up their entries
    with FileLock(f"{folder}/lock", mode=0o666) if folder else nullcontext():
        compiled.compile(tuple(map(numba.typeof, arguments)))
