"""Each of a CPU's kernels against the formula in float64, with autograd for its gradient."""

import itertools
import math
import os
import subprocess
import sys
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.functional import rms_norm, silu

from whentoask.models.local import elementwise, likelihood, loops

TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 2**-8}  # the second is one rounding
each_type = pytest.mark.parametrize("dtype", TOLERANCE)


def drawn(dtype, *shapes, spread=1):
    draw = torch.Generator().manual_seed(0)
    return [(spread * torch.randn(shape, generator=draw)).to(dtype) for shape in shapes]


def assert_close(found, expected, dtype):
    near_zero = 2e-6 * expected.abs().max().item()
    torch.testing.assert_close(found.double(), expected, rtol=TOLERANCE[dtype], atol=near_zero)


def assert_same_with_gradients(ours, formula, inputs):
    dtype = inputs[0].dtype
    wide = [one.double().requires_grad_() for one in inputs]
    with torch.no_grad():
        plain = ours(*inputs)
    found, expected = ours(*(one.requires_grad_() for one in inputs)), formula(*wide)
    assert torch.equal(plain, found)
    assert_close(found, expected, dtype)
    passed = drawn(dtype, found.shape)[0].flip(-1)
    gradients = torch.autograd.grad(found, inputs, passed)
    for pair in zip(gradients, torch.autograd.grad(expected, wide, passed.double()), strict=True):
        assert_close(*pair, dtype)


@each_type
@pytest.mark.parametrize("shape", [(5, 203), (3, 4, 8)])
def test_the_norm(dtype, shape):
    rows, weight = drawn(dtype, shape, shape[-1:], spread=30)
    rows[0] = 0
    norm = SimpleNamespace(weight=weight, variance_epsilon=1e-5)
    assert_same_with_gradients(
        lambda rows: elementwise.normed(rows, norm),
        lambda rows: rms_norm(rows, shape[-1:], weight.double(), 1e-5),
        [rows],
    )


@each_type
@pytest.mark.parametrize("spread", [1, 100])
@pytest.mark.parametrize("width", [3, 203])
def test_the_gate(dtype, spread, width):
    inputs = drawn(dtype, (7, width), (7, width), spread=spread)
    assert_same_with_gradients(elementwise.gated, lambda gate, up: silu(gate) * up, inputs)


@each_type
def test_the_rotation(dtype):
    heads, angles = drawn(dtype, (5, 3, 70), (5, 35))
    cos, sin = angles.cos().repeat(1, 2), angles.sin().repeat(1, 2)

    def formula(heads):
        turned = torch.complex(*heads.chunk(2, 2)) * torch.complex(
            cos[:, None, :35].double(), sin[:, None, :35].double()
        )
        return torch.cat([turned.real, turned.imag], 2)

    assert_same_with_gradients(lambda heads: elementwise.rotated(heads, cos, sin), formula, [heads])


@each_type
@pytest.mark.parametrize(("spread", "offset"), [(1, 0), (300, 0), (1, -900)])
def test_the_softmax(dtype, spread, offset):
    scores, passed, noise = drawn(dtype, (2, 5, 3, 150), (30, 150), (5, 40), spread=spread)
    scores += offset
    mask = torch.where(noise > 0, -math.inf, 0).to(dtype)
    whole_mask = torch.cat([torch.zeros(5, 110), mask], 1)[:, None]
    expected = (scores.double() / 4 + whole_mask).softmax(3)
    loops.softmax(scores, mask, 1 / 4)
    assert_close(scores, expected, dtype)
    assert not (scores * whole_mask.isinf()).any()

    weights = scores.view(30, 150).double()
    expected = weights * (passed - (passed * weights).sum(1, keepdim=True)) / 4
    loops.softmax_backward(passed, scores.view(30, 150), 1 / 4)
    torch.testing.assert_close(passed.double(), expected, rtol=2**-8, atol=1e-6 * spread)


@each_type
@pytest.mark.parametrize("window", [3, 999])
def test_attention_reads_only_the_slots_of_each_path(dtype, window):
    query, key, value = drawn(dtype, (6, 2, 3, 8), (90, 2, 8), (90, 2, 8))
    slots = np.random.default_rng(0).permutation(200)[:90]
    states = torch.full((2, 2, 200, 8), math.nan, dtype=dtype)
    loops.write(key, value, torch.tensor(slots), states)
    ends, output = np.cumsum([0, 1, 2, 3, 4, 5, 75]), torch.empty_like(query)
    loops.attend(8)(query, states, slots, ends, window, 0.3, output)
    for token in range(6):
        seen = slice(max(ends[token], ends[token + 1] - window), ends[token + 1])
        scores = torch.einsum("hfd,khd->hfk", query[token].double(), key[seen].double())
        expected = torch.einsum("hfk,khd->hfd", (0.3 * scores).softmax(2), value[seen].double())
        assert_close(output[token], expected, dtype)


def test_bfloat16_is_rounded_as_torch_rounds_it():
    numbers = torch.cat([torch.arange(2**16).int() << 16 | low for low in (0, 0x7FFF, 0x8000)])
    numbers = numbers.view(torch.float32)
    numbers = numbers[numbers.abs() > 1e-30]
    rows = torch.ones(len(numbers), 1, dtype=torch.bfloat16)
    loops.scale_rows(rows, numbers)
    assert torch.equal(rows[:, 0], numbers.bfloat16())


@each_type
def test_a_diverged_number_stays_visible(dtype):
    rows, scores = drawn(dtype, (2, 70), (1, 2, 1, 70))
    rows[0, 9] = scores[0, 0, 0, 9] = math.nan
    loops.softmax(scores, torch.zeros(2, 0, dtype=dtype), 1.0)
    assert scores.isnan().all(3).flatten().tolist() == [True, False]
    assert torch.equal(elementwise.gated(rows, torch.ones_like(rows)).isnan(), rows.isnan())


@each_type
def test_the_likeliest_token_is_the_first_of_equals(dtype):
    (logits,) = drawn(dtype, (4, 1003), spread=9)
    logits[1, [70, 900]], logits[2, -1], logits[3] = 50, 50, logits[3] - 200
    tokens, totals = torch.empty(4, dtype=torch.long), torch.empty(4)
    loops.argmax_and_logsumexp(logits, tokens, totals)
    assert tokens.tolist() == logits.argmax(1).tolist()
    assert_close(totals, logits.double().logsumexp(1), torch.float32)


@each_type
def test_log_probabilities_of_targets_that_share_rows(dtype):
    (logits,) = drawn(dtype, (4, 203), spread=2)
    logits[0, 7] = 11  # so likely that its gradient is a small difference
    rows, targets = torch.tensor([[0, 2, 2, 2, 3], [7, 0, 202, 0, 5]])
    wide, passed = logits.double().requires_grad_(), torch.tensor([1, -2, 3, 0.5, 1])
    found = likelihood._Logprobs.apply(logits.requires_grad_(), rows, targets)
    expected = wide.log_softmax(1)[rows, targets]
    assert_close(found, expected, torch.float32)
    torch.autograd.backward([found, expected], [passed, passed.double()])
    assert_close(logits.grad, wide.grad, dtype)


@each_type
@pytest.mark.parametrize(("width", "stages"), [(192, 6), (40, 3), (7, 0)])
def test_rounded_rows_are_a_rotation_that_spreads_an_outlier(dtype, width, stages):
    rows = torch.cat([3 * torch.eye(width), torch.zeros(1, width)]).to(dtype)
    whole, scales = torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows))
    loops.round_rows(rows, stages, 127, 128, whole, scales)
    turned = (whole.double() - 128) * scales[:, None]
    assert_close(turned @ turned.T, (rows @ rows.T).double(), torch.float32)
    assert turned.count_nonzero(1).tolist() == [2**stages] * width + [0]
    assert set(whole.unique().tolist()) <= {1, 128, 255}


@each_type
def test_a_slot_that_comes_twice_gets_both_gradients(dtype):
    (added,), slots, totals = (
        drawn(dtype, (2, 4, 70)),
        torch.tensor([5, 0, 5, 2]),
        torch.ones(2, 6, 70),
    )
    expected = totals.double().index_add(1, slots, added.double())
    loops.add_at(totals, slots, added)
    assert_close(totals, expected, torch.float32)


def print_every_result():
    for dtype, width in itertools.product(TOLERANCE, [40, 203]):
        x, y, weight, query, states = drawn(
            dtype, (50, width), (50, width), (width,), (2, 2, 3, 64), (2, 2, width, 64)
        )
        a, b, c, d, e, f, g = (x.clone() for _ in range(7))
        loops.norm(x, weight, 1e-5, a)
        loops.norm_backward(y, x, weight, 1e-5, b)
        loops.gate(x, y, c)
        loops.gate_backward(a, x, y, d, e)
        loops.softmax(f.view(5, 5, 2, width), y[:5], 0.3)
        loops.softmax_backward(g, f, 0.3)
        loops.rotate(states[0], states[1, 0, :2], states[1, 1, :2], 1, h := states[0].clone())
        ends, output = np.array([0, 9, width]), query.clone()
        loops.attend(64)(query, states, np.arange(width), ends, 999, 0.3, output)
        loops.argmax_and_logsumexp(x, torch.empty(50).long(), totals := torch.empty(50))
        loops.round_rows(x, 0 if width % 2 else 3, 127, 0, x.byte(), scales := torch.empty(50))
        chosen = torch.arange(40)
        loops.logprobs_backward(scales, x, totals, chosen, chosen, i := x.clone())
        for result in (a, b, c, d, e, f, g, h, i, output, totals, scales):
            print(zlib.crc32(result.view(torch.uint8).numpy()))


@pytest.mark.slow
def test_a_kernel_gives_the_same_bytes_when_it_comes_from_the_cache(tmp_path):
    """Otherwise the first job on a machine could be neither repeated nor resumed exactly."""
    program = f"import runpy; runpy.run_path({__file__!r})['print_every_result']()"
    printed = [
        subprocess.check_output(
            [sys.executable, "-c", program],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "OMP_NUM_THREADS": threads},
        ).split()
        for threads in "12"
    ]
    assert list(tmp_path.rglob("*.nbc"))
    assert len(printed[0]) == 48 and printed[0] == printed[1]


def test_a_rotary_embedding_of_another_width_is_refused():
    with pytest.raises(ValueError, match="not as wide"):
        elementwise.rotated(*drawn(torch.float32, (2, 3, 12), (2, 4), (2, 4)))


def test_a_gpus_jobs_import_no_numba():
    program = "import sys; sys.modules['numba'] = None; import whentoask.training.grpo"
    subprocess.run([sys.executable, "-c", program], check=True)


THREADS = """
import numba, torch
from concurrent.futures import ThreadPoolExecutor
from whentoask.models.local import loops

def counts(_):
    loops.scale_rows(torch.ones(500, 500), torch.ones(500))
    return f"{torch.get_num_threads()},{numba.get_num_threads()}"

print(counts(0), *set(ThreadPoolExecutor(2).map(counts, range(200))))
torch.set_num_threads(3)
print(counts(0))
"""


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_the_kernels_keep_to_torchs_number_of_threads_whoever_calls(layer):
    variables = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "4", "NUMBA_THREADING_LAYER": layer}
    printed = subprocess.check_output([sys.executable, "-c", THREADS], env=os.environ | variables)
    assert printed.split() == [b"1,1", b"1,1", b"3,3"]
