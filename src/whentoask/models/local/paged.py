"""Paged attention in Triton, which reads each sequence's keys where they lie in a GPU's KV cache.

Only a GPU imports this, since Triton comes with torch's CUDA builds alone.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

NO_WINDOW = 2**30
BYTES_AT_ONCE = 16_384  # of keys, which then fit the shared memory of any card
FEWEST_ROWS = 16  # that a product on tensor cores takes


def attend(
    query: Tensor,
    states: Tensor,
    tiles: Tensor,
    paths: Tensor,
    tile_size: int,
    window: int | None,
    scale: float,
) -> Tensor:
    """Each of the `tiles` has up to `tile_size` neighbouring queries of one sequence.

    Its four numbers are its first query, the number of its queries, where its path starts in
    `paths`, and that path's length up to its last query.
    """
    query = query.contiguous()
    _, heads, folds, size = query.shape
    rows, width = (
        max(triton.next_power_of_2(count), FEWEST_ROWS) for count in (tile_size * folds, size)
    )
    step = min(max(BYTES_AT_ONCE // (width * query.itemsize), FEWEST_ROWS), 64)
    output = torch.empty_like(query)
    numbers = scale, window or NO_WINDOW, states.shape[2], heads, folds, size
    _attend[len(tiles), heads](
        query, states, output, tiles, paths, *numbers, rows, width, step, num_stages=2
    )
    return output


@triton.jit(do_not_specialize=["slots"], do_not_specialize_on_alignment=["tiles", "paths"])
def _attend(
    query: tl.tensor,
    states: tl.tensor,
    output: tl.tensor,
    tiles: tl.tensor,
    paths: tl.tensor,
    scale: tl.tensor,
    window: tl.tensor,
    slots: tl.tensor,
    heads: tl.constexpr,
    folds: tl.constexpr,
    size: tl.constexpr,
    rows: tl.constexpr,
    width: tl.constexpr,
    step: tl.constexpr,
) -> None:
    """One tile's queries for one key head, whose softmax is summed over `step` keys at once."""
    tile, head = tiles + 4 * tl.program_id(0), tl.program_id(1).to(tl.int64)
    first, count, path = tl.load(tile), tl.load(tile + 1), paths + tl.load(tile + 2)
    length = tl.load(tile + 3).to(tl.int32)
    start = length - count.to(tl.int32)
    row, column = tl.arange(0, rows)[:, None], tl.arange(0, width)[None, :]
    token = row // folds
    place = (((first + token) * heads + head) * folds + row % folds) * size + column
    is_real = (token < count) & (column < size)
    queries = tl.load(query + place, mask=is_real, other=0.0)
    keys, values = states + head * slots * size, states + (heads + head) * slots * size

    top = tl.full([rows, 1], -1e30, tl.float32)
    total, result = tl.zeros([rows, 1], tl.float32), tl.zeros([rows, width], tl.float32)
    for offset in range(tl.maximum(start + 1 - window, 0), length, step):
        position = offset + tl.arange(0, step)
        # Past the end, the last slot is read again: any other might hold no number.
        slot = tl.load(path + tl.minimum(position, length - 1))[:, None] * size + column
        read = tl.load(keys + slot, mask=column < size, other=0.0)
        scores = tl.dot(queries, tl.trans(read), input_precision="ieee")
        back = start + token - position[None, :]
        scores = tl.where((back >= 0) & (back < window), scores * scale, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1)[:, None])
        weights, fading = tl.exp(scores - higher), tl.exp(top - higher)
        total, top = total * fading + tl.sum(weights, 1)[:, None], higher
        read = tl.load(values + slot, mask=column < size, other=0.0)
        result = result * fading + tl.dot(weights.to(read.dtype), read, input_precision="ieee")
    tl.store(output + place, (result / total).to(queries.dtype), mask=is_real)
