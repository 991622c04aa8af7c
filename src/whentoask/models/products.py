"""Choose the library that multiplies float32 matrices on a CPU.

torch hands them to MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses it, and is
twice as fast there.
"""

from functools import cache

import torch

ROUNDING = 1e-3  # float32 stays far below this in the trial, and bfloat16 goes far above it


@cache
def use_fastest_products() -> None:
    has = torch.cpu.get_capabilities()
    if not ("AMD" in has.get("cpu_name", "") and has.get("avx512_bf16")):
        return
    # The only way to reach oneDNN is to allow it bfloat16. It keeps float32 unless the processor
    # has AMX, which a trial confirms.
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, products.fp32_precision = products.fp32_precision, "bf16"
    trial = torch.randn(256, 256, generator=torch.Generator().manual_seed(0))
    if (trial @ trial - trial.double() @ trial.double()).abs().max() > ROUNDING:
        products.fp32_precision = before
