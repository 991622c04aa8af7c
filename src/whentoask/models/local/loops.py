"""A CPU's kernels for what lies between the matrix products. Each goes through memory once.

numba knows no bfloat16, so such a tensor arrives as its 16 bits, for `wide` and `store`. Whatever a
kernel calls must be in this file, since numba's cache notices changes to no other. A kernel must
not reshape its output, since numba may then drop the writes to it as dead code.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import prange
from numba.extending import overload

from whentoask.models.local.jit import helper, kernel

ZERO, ONE = np.float32(0), np.float32(1)
POWER_OF_TWO = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in range(6, -1, -1))


def wide(number: Any) -> Any:
    """Return an array's number in float32."""


def store(array: Any, at: Any, number: Any) -> None:
    """Write a float32 into an array, rounded as torch would round it."""


@overload(wide, jit_options={"forceinline": True})
def _compiled_wide(number):  # type: ignore[no-untyped-def]
    if number == numba.uint16:
        return lambda number: np.uint32(np.uint32(number) << np.uint32(16)).view(np.float32)
    return lambda number: np.float32(number)


@overload(store, jit_options={"forceinline": True})
def _compiled_store(array, at, number):  # type: ignore[no-untyped-def]
    def whole(array, at, number):  # type: ignore[no-untyped-def]
        array[at] = number

    def rounded(array, at, number):  # type: ignore[no-untyped-def]
        bits = np.float32(number).view(np.uint32)
        array[at] = np.uint32(bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) >> 16

    return rounded if array.dtype == numba.uint16 else whole


@helper
def exp(number: Any) -> Any:
    """The C library's takes one number at a time. Below 2 ** -100 this one gives 0."""
    power = min(number * np.float32(math.log2(math.e)), np.float32(126))
    whole = np.rint(max(power, np.float32(-100)))
    a, b, c, d, e, f, g = POWER_OF_TWO
    x = power - whole
    scale = np.int32(np.int32(whole + np.float32(127)) << 23).view(np.float32)
    result = ((((((a * x + b) * x + c) * x + d) * x + e) * x + f) * x + g) * scale
    return np.float32(0) if power < -100 else result


@helper
def largest(numbers: Any) -> Any:
    """Compare them as integers, since LLVM compares floats one at a time."""
    found = np.int32(-(2**31))
    for at in range(len(numbers)):
        found = max(found, _in_order(np.float32(wide(numbers[at])).view(np.int32)))
    return np.int32(_in_order(found)).view(np.float32)


@helper
def _in_order(bits: Any) -> Any:
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@helper
def _norm_scale(row: Any, epsilon: float) -> Any:
    total = ZERO
    for at in range(len(row)):
        total += wide(row[at]) * wide(row[at])
    return np.float32(1 / np.sqrt(total / len(row) + epsilon))


@kernel
def norm(rows: Any, weight: Any, epsilon: float, out: Any) -> None:
    for row in prange(len(rows)):
        scale = _norm_scale(rows[row], epsilon)
        for at in range(len(weight)):
            store(out[row], at, wide(rows[row, at]) * scale * wide(weight[at]))


@kernel
def norm_backward(gradient: Any, rows: Any, weight: Any, epsilon: float, out: Any) -> None:
    for row in prange(len(rows)):
        scale, along = _norm_scale(rows[row], epsilon), ZERO
        for at in range(len(weight)):
            along += wide(gradient[row, at]) * wide(weight[at]) * wide(rows[row, at])
        share = along * scale * scale / np.float32(len(weight))
        for at in range(len(weight)):
            own = wide(gradient[row, at]) * wide(weight[at])
            store(out[row], at, scale * (own - share * wide(rows[row, at])))


@kernel
def gate(gates: Any, ups: Any, out: Any) -> None:
    for row in prange(len(out)):
        for at in range(out.shape[1]):
            x = wide(gates[row, at])
            store(out[row], at, x * wide(ups[row, at]) / (ONE + exp(-x)))


@kernel
def gate_backward(gradient: Any, gates: Any, ups: Any, of_gates: Any, of_ups: Any) -> None:
    for row in prange(len(gates)):
        for at in range(gates.shape[1]):
            x = wide(gates[row, at])
            sigmoid = ONE / (ONE + exp(-x))
            passed = wide(gradient[row, at]) * sigmoid
            store(of_gates[row], at, passed * wide(ups[row, at]) * (ONE + x * (ONE - sigmoid)))
            store(of_ups[row], at, passed * x)


@kernel
def rotate(heads: Any, cos: Any, sin: Any, direction: int, out: Any) -> None:
    half = heads.shape[2] // 2
    for row in prange(len(heads)):
        for head in range(heads.shape[1]):
            first, second = heads[row, head, :half], heads[row, head, half:]
            new_first, new_second = out[row, head, :half], out[row, head, half:]
            for at in range(half):
                along, across = wide(cos[row, at]), wide(sin[row, at]) * np.float32(direction)
                x, y = wide(first[at]), wide(second[at])
                store(new_first, at, x * along - y * across)
                store(new_second, at, y * along + x * across)


@helper
def _exponentiate(scores: Any) -> Any:
    """Do a softmax but for its division, and return the factor that is then missing."""
    top, total = largest(scores), ZERO
    for at in range(len(scores)):
        scores[at] = weight = exp(scores[at] - top)
        total += weight
    return ONE / total


@kernel
def softmax(scores: Any, mask: Any, scale: float) -> None:
    """In place. The scores are (heads, tokens, folds, keys), and the mask is for the last keys."""
    heads, tokens, folds, keys = scores.shape
    for both in prange(heads * tokens):
        head, token = divmod(np.int64(both), tokens)
        row = np.empty(keys, np.float32)
        last = row[keys - mask.shape[1] :]
        for fold in range(folds):
            given = scores[head, token, fold]
            for at in range(keys):
                row[at] = wide(given[at]) * np.float32(scale)
            for at in range(len(last)):
                last[at] += wide(mask[token, at])
            factor = _exponentiate(row)
            for at in range(keys):
                store(given, at, row[at] * factor)


@kernel
def softmax_backward(gradient: Any, weights: Any, scale: float) -> None:
    for row in prange(len(weights)):
        along = ZERO
        for at in range(weights.shape[1]):
            along += wide(gradient[row, at]) * wide(weights[row, at])
        for at in range(weights.shape[1]):
            change = (wide(gradient[row, at]) - along) * np.float32(scale)
            store(gradient[row], at, change * wide(weights[row, at]))


@cache
def attend(size: int) -> Callable[..., None]:
    """Return paged attention for steps of one token, for heads of this size.

    Each of the first tokens has a path, which lies in `paths` between two neighbouring `ends`.
    """

    @kernel
    def steps(
        query: Any, states: Any, paths: Any, ends: Any, window: int, scale: float, out: Any
    ) -> None:
        tokens, (_, heads, folds, _) = len(ends) - 1, query.shape
        for both in prange(heads * tokens):
            head, token = divmod(np.int64(both), tokens)
            own = paths[max(ends[token], ends[token + 1] - window) : ends[token + 1]]
            fours = np.full(((len(own) + 3) // 4, 4), own[0], np.uint64)  # which are read together
            fours.reshape(-1)[: len(own)] = own
            keys, values = states[0, head], states[1, head]
            scores, vector = np.zeros(fours.shape, np.float32), np.empty(size, np.float32)
            flat = scores.reshape(-1)
            for fold in range(folds):
                for at in range(size):
                    vector[at] = wide(query[token, head, fold, at]) * np.float32(scale)
                for n in range(len(fours)):
                    a, b, c, d = fours[n, 0], fours[n, 1], fours[n, 2], fours[n, 3]
                    p = q = r = s = ZERO
                    for at in range(size):
                        p += vector[at] * wide(keys[a, at])
                        q += vector[at] * wide(keys[b, at])
                        r += vector[at] * wide(keys[c, at])
                        s += vector[at] * wide(keys[d, at])
                    scores[n, 0], scores[n, 1], scores[n, 2], scores[n, 3] = p, q, r, s
                factor = _exponentiate(flat[: len(own)])
                flat[len(own) :] = vector[:] = 0
                for n in range(len(fours)):
                    a, b, c, d = fours[n, 0], fours[n, 1], fours[n, 2], fours[n, 3]
                    p, q, r, s = scores[n, 0], scores[n, 1], scores[n, 2], scores[n, 3]
                    for at in range(size):
                        some = p * wide(values[a, at]) + q * wide(values[b, at])
                        vector[at] += some + r * wide(values[c, at]) + s * wide(values[d, at])
                for at in range(size):
                    store(out[token, head, fold], at, vector[at] * factor)

    return steps


@kernel
def write(keys: Any, values: Any, slots: Any, states: Any) -> None:
    """Put the keys and values, which are by token, into their slots of a KV cache."""
    for head in prange(keys.shape[1]):
        for token in range(len(slots)):
            key, value = states[0, head, slots[token]], states[1, head, slots[token]]
            for at in range(len(key)):
                store(key, at, wide(keys[token, head, at]))
                store(value, at, wide(values[token, head, at]))


@kernel
def add_at(totals: Any, slots: Any, added: Any) -> None:
    """Both are (heads, slots, head size). A slot may come more than once."""
    for head in prange(len(added)):
        for row in range(len(slots)):
            slot = np.uint64(slots[row])
            for at in range(added.shape[2]):
                totals[head, slot, at] += wide(added[head, row, at])


@kernel
def argmax_and_logsumexp(logits: Any, tokens: Any, totals: Any) -> None:
    for row in prange(len(logits)):
        top, total, first = largest(logits[row]), ZERO, np.int32(logits.shape[1] - 1)
        for at in range(logits.shape[1]):
            total += exp(wide(logits[row, at]) - top)
        for at in range(logits.shape[1]):
            first = min(first, np.int32(at if wide(logits[row, at]) == top else 2**31 - 1))
        tokens[row], totals[row] = first, top + np.log(total)


@kernel
def logprobs_backward(
    gradient: Any, logits: Any, totals: Any, rows: Any, targets: Any, out: Any
) -> None:
    """Each of the `targets` has a row of the logits, and a gradient of its log-probability."""
    for row in prange(len(logits)):
        found, passed, total = np.empty(logits.shape[1], np.float32), ZERO, totals[row]
        for one in range(len(rows)):
            passed += gradient[one] if rows[one] == row else ZERO
        for at in range(len(found)):
            found[at] = -passed * exp(wide(logits[row, at]) - total)
        for one in range(len(rows)):
            if rows[one] == row:
                found[targets[one]] += gradient[one]
        for at in range(len(found)):
            store(out[row], at, found[at])


@kernel
def round_rows(rows: Any, stages: int, most: int, zero: int, whole: Any, scales: Any) -> None:
    """Rotate each row, and write it as whole numbers, up to `most` away from `zero`, and a scale.

    The rotation is a Walsh-Hadamard transform of so many stages, each of which mixes pairs.
    """
    width = rows.shape[1]
    for row in prange(len(rows)):
        both = np.empty((2, width), np.float32)
        for at in range(width):
            both[0, at] = wide(rows[row, at])
        for stage in range(stages):
            _mix_halves(both[stage % 2], both[1 - stage % 2])
        turned, bits = both[stages % 2], np.int32(0)
        for at in range(width):
            bits = max(bits, np.float32(abs(turned[at])).view(np.int32))
        factor = np.float32(most / np.maximum(np.int32(bits).view(np.float32), 1e-20))
        scales[row] = 2 ** (-stages / 2) / factor
        for at in range(width):
            whole[row, at] = np.int32(np.rint(turned[at] * factor)) + zero


@helper
def _mix_halves(row: Any, out: Any) -> None:
    first, second = row[: len(row) // 2], row[len(row) // 2 :]
    for at in range(len(first)):
        x, y = first[at], second[at]
        out[np.uint64(2 * at)], out[np.uint64(2 * at + 1)] = x + y, x - y


@kernel
def scale_rows(rows: Any, scales: Any) -> None:
    for row in prange(len(rows)):
        scale = scales[row]
        for at in range(rows.shape[1]):
            store(rows[row], at, wide(rows[row, at]) * scale)
