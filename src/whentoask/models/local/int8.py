"""Inference on a CPU with 8-bit weights and activations, through torch's oneDNN kernels.

Each token and each output has a scale of its own, so no result depends on its batch. A language
model has a few activations far larger than the rest, which would leave those no bits. So inputs and
weights are both turned by a Hadamard matrix first. That spreads an outlier, and keeps the result.
"""

import math

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from transformers import PreTrainedModel

from whentoask.models.local.cpu import has_bfloat16, loops

ROTATED_TOGETHER = 64
ZERO = 128  # of an activation, which the kernel takes unsigned


def to_eight_bits(network: PreTrainedModel) -> PreTrainedModel:
    """Replace each linear layer, with any adapter merged in. The rest gets the fastest floats."""
    if isinstance(network, PeftModel):
        network = network.get_base_model()
    _replace_layers(network, _Rounder())
    for weights in network.parameters():  # and no buffer, since rotary frequencies need 32 bits
        weights.data = weights.data.to(torch.bfloat16 if has_bfloat16() else torch.float32)
    return network


def _replace_layers(parent: nn.Module, rounder: "_Rounder") -> None:
    for name, layer in parent.named_children():
        if isinstance(layer, LoraLayer):
            layer.float().merge()  # one layer at a time, so the model is never whole in float32
            layer = layer.get_base_layer()
        if isinstance(layer, nn.Linear):
            setattr(parent, name, EightBitLinear(layer, rounder))
        else:
            _replace_layers(layer, rounder)


class _Rounder:
    """Rounds activations. It keeps the last, since several layers in a row take the same ones."""

    def __init__(self) -> None:
        self.last: tuple[Tensor, Tensor, Tensor] | None = None

    def __call__(self, activations: Tensor) -> tuple[Tensor, Tensor]:
        if self.last is None or self.last[0] is not activations:
            self.last = activations, *_rounded(activations.flatten(0, -2), 127, ZERO)
        return self.last[1:]


def _rounded(rows: Tensor, largest: int, zero: int = 0) -> tuple[Tensor, Tensor]:
    """Return the rotated rows as bytes, and the scale of each."""
    stages = math.gcd(rows.shape[1], ROTATED_TOGETHER).bit_length() - 1
    whole, scales = torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows))
    loops().round_rows(rows.contiguous(), stages, largest, zero, whole, scales)
    return whole, scales


class EightBitLinear(nn.Module):
    def __init__(self, layer: nn.Linear, rounder: _Rounder) -> None:
        super().__init__()
        self.rounder, self.bias = rounder, None if layer.bias is None else layer.bias.detach()
        whole, scales = _rounded(layer.weight.detach().float(), largest_weight())
        self.packed = torch.ops.onednn.qlinear_prepack(whole.view(torch.int8), None)
        self.scales, self.zeros = scales, torch.zeros(len(scales), dtype=torch.long)

    def forward(self, activations: Tensor) -> Tensor:
        shape = (*activations.shape[:-1], len(self.scales))
        if not activations.numel():
            return activations.new_empty(shape)
        whole, scales = self.rounder(activations)
        weights, plain_floats = (self.packed, self.scales, self.zeros), (1.0, 0, activations.dtype)
        out = torch.ops.onednn.qlinear_pointwise.default(
            whole, 1.0, ZERO, *weights, None, *plain_floats, "none", [], ""
        )
        loops().scale_rows(out, scales)
        return (out if self.bias is None else out.add_(self.bias)).view(shape)


def largest_weight() -> int:
    """Without VNNI, the kernel adds pairs of products in 16 bits, which 8-bit weights overflow."""
    has = torch.cpu.get_capabilities()
    return 127 if has.get("avx512_vnni") or has.get("avx_vnni") else 63
