"""How fast this machine multiplies matrices at best, and how much of that a task does."""

import re
import time
from contextlib import redirect_stdout
from functools import cache

import torch
from torch import nn

from whentoask.models.architecture import Architecture
from whentoask.models.counters import ENCODED, LEARNT, WRITTEN
from whentoask.models.local import cpu
from whentoask.models.local.int8 import to_eight_bits
from whentoask.models.local.packed import pack

SIZE = {"cpu": 2048, "cuda": 8192}
# By torch's names for its operations. The first that matches counts.
KINDS = {
    "attention": "bmm|::_softmax|index_select|_InBlocks|loops::(softmax|attend|write|add_at)",
    "products": "::(add)?mm|linear_pointwise",
    "elementwise": "aten::|loops::",
}


@torch.no_grad()
def peak(device, precision):
    """Return the operations a second of the best of many large matmuls."""
    if device == "cpu":
        cpu.prepare()
    size = SIZE[device]
    dtype = torch.float32 if precision == "int8" else getattr(torch, precision)
    layer = nn.Sequential(nn.Linear(size, size, bias=False, device=device, dtype=dtype))
    if precision == "int8":  # which rounds its input only the first time
        layer = to_eight_bits(layer)
    elif device == "cpu":
        pack(layer)
    rows, times = torch.randn(size, size, device=device, dtype=dtype), []
    for _ in range(20):
        start = time.perf_counter()
        layer(rows)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def operations(model, counts):
    """Return the operations of the linear layers, for a job's counts of tokens.

    With frozen weights, the backward pass costs as much as the forward one. Attention, adapters and
    activations that are computed a second time are not counted. Nor are the output layer and most
    of the last layer, except for tokens that are written.
    """
    shape = Architecture.from_folder(model)
    queries = shape.hidden_size * shape.num_attention_heads * shape.head_size
    before = queries + 2 * shape.hidden_size * shape.key_heads * shape.head_size
    after = queries + 3 * shape.hidden_size * shape.inner_size  # the attention
    passes = counts.get(ENCODED, 0) + 2 * counts.get(LEARNT, 0)
    read = passes * (shape.num_hidden_layers * (before + after) - after)
    return 2 * (read + counts.get(WRITTEN, 0) * (after + shape.hidden_size * shape.vocab_size))


def _name_the_loops():
    """Let torch's profiler see numba's kernels, for the rest of this process."""
    loops, named = cpu.loops(), torch.profiler.record_function
    attend = loops.attend
    for name, kernel in vars(loops).items():
        if hasattr(kernel, "__wrapped__"):
            setattr(loops, name, named(f"loops::{name}")(kernel))
    loops.attend = cache(lambda size: named("loops::attend")(attend(size)))


def where_time_goes(side, work):
    """Return the share of the time that torch's profiler finds in each kind of operation."""
    with redirect_stdout(None):
        run = side(work)
        _name_the_loops()
        with torch.profiler.profile() as profile:
            start = time.perf_counter()
            run()
            seconds = time.perf_counter() - start
    shares = dict.fromkeys(KINDS, 0.0)
    for event in profile.key_averages():
        if kind := next((kind for kind in KINDS if re.search(KINDS[kind], event.key)), None):
            shares[kind] += event.self_cpu_time_total / 1e6 / seconds
    return shares | {"python": 1 - sum(shares.values())}
