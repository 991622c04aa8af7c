"""A GPU's two kernels of attention, on a CPU. As a script, this checks the paged one."""

import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from helpers.tiny import conversations
from whentoask.models.interface import Sampling
from whentoask.models.local import attention, engine, kernels
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource


@contextmanager
def stand_in_for_flash():
    """FlashAttention by its definition, with the arguments that torch's kernel takes."""
    calls = []

    def attend(query, key, value, starts, key_starts, *sizes, scale, **window):
        counts, lengths = starts.diff().tolist(), key_starts.diff().tolist()
        assert all(part.stride(-1) == 1 for part in (query, key, value, starts, key_starts))
        assert sizes[:4] == (max(counts), max(lengths), 0, True)
        outputs = []
        for parts in zip(
            query.split(counts), key.split(lengths), value.split(lengths), strict=True
        ):
            count, length = map(len, parts[:2])
            back = torch.arange(length - count, length)[:, None] - torch.arange(length)
            mask = (back >= 0) & (back <= window.get("window_size_left", length))
            heads = (part.transpose(0, 1) for part in parts)
            output = scaled_dot_product_attention(*heads, mask, scale=scale, enable_gqa=True)
            outputs.append(output.transpose(0, 1))
        return torch.cat(outputs)

    def forward(*arguments, **options):
        calls.append(len(arguments[0]))
        return attend(*arguments, **options), *torch.zeros(4, 1)

    @torch.enable_grad()
    def backward(gradient, query, key, value, output, sums, *batch, **options):
        inputs = [part.detach().requires_grad_() for part in (query, key, value)]
        return torch.autograd.grad(attend(*inputs, *batch, **options), inputs, gradient)

    stand_ins = {"_flash_attention_forward": forward, "_flash_attention_backward": backward}
    with (
        mock.patch.multiple(torch.ops.aten, **stand_ins),
        mock.patch.object(kernels, "has_flash", lambda _: True),
        mock.patch.object(attention, "suits_flash", lambda _: True),
    ):
        yield calls


class NoTransfers(TorchFunctionMode):
    """Refuses the calls that a CUDA graph cannot record, since they involve the host."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if "triton" not in sys._getframe(1).f_code.co_filename:
            waits = [
                "tolist",
                "item",
                "__bool__",
                "__int__",
                "nonzero",
                "cpu",
                "tensor",
                "as_tensor",
            ]
            assert function.__name__ not in waits, function
        return function(*arguments, **options or {})


def check(folder):
    def replies():
        model = LocalModel.load(ModelSource(folder=folder, tokens_per_pass=100))
        model.format.stops |= set(range(300, 380))  # so that replies end at different steps
        prompts = model.format.prompts([chat for chat, _ in conversations()[:6]])
        first = model.generate_tokens(prompts, Sampling(6, 0.8))
        longer = [(*prompt, *said.tokens, 9) for prompt, said in zip(prompts, first, strict=True)]
        return first + model.generate_tokens(longer, Sampling(3))

    replays = []

    def as_graph(work):
        def replay():
            with NoTransfers():
                replays.append(work)
                return work()

        return replay

    expected, paged = replies(), {"has_paged_attention": lambda _: True}
    with (
        mock.patch.multiple(kernels, **paged),
        mock.patch.multiple(engine, **paged, as_graph=as_graph, ROWS_OF_A_GRAPH=4),
    ):
        for fast, plain in zip(replies(), expected, strict=True):
            assert fast.tokens == plain.tokens
            np.testing.assert_allclose(fast.logprobs, plain.logprobs, atol=1e-4)
    assert len(replays) > len(set(replays))  # so a graph served several steps


if __name__ == "__main__":
    with mock.patch.object(
        kernels, "as_graph", lambda work: work
    ):  # the interpreter lacks bfloat16
        assert kernels.passes(lambda: kernels.paged_trial(torch.device("cpu"), torch.float32), "It")
    for folder in sys.argv[1:]:
        check(Path(folder))
