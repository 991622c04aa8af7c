"""This process's CPU: what it can do, and the settings under which it is fastest."""

import ctypes
import importlib.util
import logging
import platform
import warnings
from functools import cache, partial
from types import ModuleType
from typing import Any

import torch

from whentoask.core.errors import UserError, install

ROUNDING = 1e-3  # float32 stays far below this in the trial, and bfloat16 goes far above it
MALLOC_OPTIONS = {-1: -1, -3: 2**25}  # no M_TRIM_THRESHOLD, and the highest M_MMAP_THRESHOLD
PRODUCTS = ("mm", "mm.out", "addmm", "addmm.out", "addmm_", "bmm", "bmm.out")  # torch's operators

log = logging.getLogger(__name__)


def prepare() -> None:
    _use_fastest_matmul()
    _keep_freed_memory()
    loops()


@cache
def loops() -> ModuleType:
    """Return loops.py. It is imported only here, so that a GPU's jobs need no numba."""
    if not importlib.util.find_spec("numba"):
        raise UserError(f"Running a model on a CPU needs numba. {install('train')}")
    return importlib.import_module("whentoask.models.local.loops")


def has_bfloat16() -> bool:
    """Return whether this processor multiplies matrices in bfloat16."""
    has = torch.cpu.get_capabilities()
    return any("bf16" in name and has[name] for name in has)


def prepare_for(precision: str) -> None:
    """Refuse a precision that this processor cannot run, and stand in for one that it lacks."""
    if precision == "int8" and not torch.cpu.get_capabilities().get("avx2"):
        raise UserError("`precision: int8` needs an x86 processor with AVX2. Leave it out here.")
    if precision == "bfloat16" and not has_bfloat16():
        log.warning("This processor lacks bfloat16, so that is slower than float32.")
        widen_products()


@cache  # which also keeps the library, and so its kernels
def widen_products() -> torch.library.Library:
    """Have this process multiply matrices of bfloat16 in float32, and round each result.

    That is what a processor with bfloat16 computes. Without it, torch's own kernels are 8 to 35
    times slower than float32's.
    """
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # that a kernel is replaced
        for name in PRODUCTS:
            own = torch.library.get_kernel(f"aten::{name}", "CPU")
            library.impl(name, partial(_widened, name, own), "CPU", with_keyset=True)
    return library


def _widened(name: str, own: Any, keys: Any, *factors: torch.Tensor, **options: Any) -> Any:
    if any(factor.dtype != torch.bfloat16 for factor in factors):
        return own.call_boxed(keys, *factors, **options)
    out = factors[0] if name.endswith("_") else options.pop("out", None)
    multiply = getattr(torch, name.removesuffix(".out").removesuffix("_"))
    product = multiply(*(factor.float() for factor in factors), **options)
    return product.bfloat16() if out is None else out.resize_(product.shape).copy_(product)


@cache
def _use_fastest_matmul() -> None:
    """On AMD's processors, have oneDNN do the matmuls.

    torch hands them to MKL, which leaves AVX-512 unused there. oneDNN uses it, and is twice as
    fast.
    """
    has = torch.cpu.get_capabilities()
    if not ("AMD" in has.get("cpu_name", "") and has.get("avx512_bf16")):
        return
    # The only way to reach oneDNN is to allow it bfloat16. It keeps float32 unless the processor
    # has AMX, which a trial confirms.
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, matmul.fp32_precision = matmul.fp32_precision, "bf16"
    trial = torch.randn(256, 256, generator=torch.Generator().manual_seed(0))
    if (trial @ trial - trial.double() @ trial.double()).abs().max() > ROUNDING:
        matmul.fp32_precision = before


def _keep_freed_memory() -> None:
    """Stop glibc from handing each layer's tensors back, for the next layer to fault them in."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)
