"""Turn a loop over tensors into a kernel for the CPU, which numba compiles at its first use."""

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


def share_threads() -> None:
    """Have the kernels run on torch's own threads if they can, and on as many."""
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # which numba overwrites when it starts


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
        if tuple(types) not in known:
            _compile(compiled, arguments)
            known.add(tuple(types))
        compiled(*arguments)

    return run


def _compile(compiled: Any, arguments: list[Any]) -> None:
    share_threads()
    folder = compiled.stats.cache_path  # in which two processes at once could mix up their entries
    with FileLock(f"{folder}/lock") if folder else nullcontext():
        compiled.compile(tuple(map(numba.typeof, arguments)))
