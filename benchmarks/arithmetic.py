"""How fast this machine multiplies matrices at best, and how much of that a task does."""

import re
import time
from contextlib import contextmanager, redirect_stdout

import torch
from torch import nn

from whentoask.models.local.int8 import EightBitLinear, to_eight_bits
from whentoask.models.local.loading import use_fastest_matmul

SIZE = {"cpu": 2048, "cuda": 8192}
# By torch's names for its operations. The first that matches counts.
KINDS = {
    "attention": "attention|bmm|::_softmax",
    "products": "::(add)?mm|qlinear",
    "elementwise": "aten::",
}


@torch.no_grad()
def peak(device, precision):
    """Return the operations a second of the best of many large matmuls."""
    use_fastest_matmul()
    size = SIZE[device]
    dtype = torch.float32 if precision == "int8" else getattr(torch, precision)
    layer = nn.Linear(size, size, bias=False, device=device, dtype=dtype)
    if precision == "int8":  # which rounds its input only the first time
        layer = to_eight_bits(nn.Sequential(layer))
    rows, times = torch.randn(size, size, device=device, dtype=dtype), []
    for _ in range(20):
        start = time.perf_counter()
        layer(rows)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


@contextmanager
def counting():
    """Yield a list of the operations of each linear layer that runs.

    With frozen weights, the backward pass costs as much as the forward one. Attention, adapters and
    activations that are computed a second time are not counted.
    """
    operations = []

    def count(layer, inputs, output):
        recomputed = torch._C._current_graph_task_id() >= 0
        if isinstance(layer, nn.Linear | EightBitLinear) and not recomputed:
            operations.append(2 * output.numel() * inputs[0].shape[-1] * (1 + output.requires_grad))

    with nn.modules.module.register_module_forward_hook(count):
        yield operations


def where_time_goes(side, work):
    """Return the share of the time that torch's profiler finds in each kind of operation."""
    with redirect_stdout(None):
        run = side(work)
        with torch.profiler.profile() as profile:
            start = time.perf_counter()
            run()
            seconds = time.perf_counter() - start
    shares = dict.fromkeys(KINDS, 0.0)
    for event in profile.key_averages():
        if kind := next((kind for kind in KINDS if re.search(KINDS[kind], event.key)), None):
            shares[kind] += event.self_cpu_time_total / 1e6 / seconds
    return shares | {"python": 1 - sum(shares.values())}
