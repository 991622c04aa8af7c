"""Inference on a CPU with 8-bit weights and activations, through torch's oneDNN kernels.

Each token and each output has a scale of its own, so no result depends on its batch. A language
model has a few activations far larger than the rest, which would leave those no bits. So inputs and
weights are both turned by a Hadamard matrix first. That spreads an outlier, and keeps the result.
"""

import math

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer
from scipy.linalg import hadamard
from torch import Tensor, nn
from transformers import PreTrainedModel

ROTATED_TOGETHER = 64
ZERO = 128  # of an activation, which the kernel takes unsigned
NUMBERS_AT_ONCE = 2**18  # so that rounding works within the processor's cache


def to_eight_bits(network: PreTrainedModel) -> PreTrainedModel:
    """Replace each linear layer, with any adapter merged in. The rest becomes float32."""
    if isinstance(network, PeftModel):
        network = network.get_base_model()
    _replace_layers(network, _Rounder())
    return network.float()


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
        self.rotations: dict[int, Tensor] = {}
        self.last: tuple[Tensor, Tensor, Tensor] | None = None

    def __call__(self, activations: Tensor) -> tuple[Tensor, Tensor]:
        if self.last is None or self.last[0] is not activations:
            rows = activations.flatten(0, -2)
            self.last = activations, *self.rounded(rows, 127)
        return self.last[1:]

    def rounded(self, rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
        """Return the rotated rows as whole numbers around ZERO, and the scale of each."""
        size = math.gcd(rows.shape[1], ROTATED_TOGETHER)
        if size not in self.rotations:
            self.rotations[size] = torch.tensor(hadamard(size) / math.sqrt(size)).float()
        whole, scales = torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows), 1)
        step = max(NUMBERS_AT_ONCE // rows.shape[1], 1)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            turned = rows[part].float().reshape(-1, size) @ self.rotations[size]
            turned = turned.view(-1, rows.shape[1])
            scales[part] = turned.abs().amax(1, keepdim=True).clamp_(min=1e-20) / largest
            whole[part] = turned.div_(scales[part]).add_(ZERO + 0.5)
        return whole, scales


class EightBitLinear(nn.Module):
    def __init__(self, layer: nn.Linear, rounder: _Rounder) -> None:
        super().__init__()
        self.rounder, self.bias = rounder, layer.bias
        whole, scales = rounder.rounded(layer.weight.detach(), largest_weight())
        signed = whole.sub_(ZERO).view(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(signed, None)
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(scales), dtype=torch.long)

    def forward(self, activations: Tensor) -> Tensor:
        shape = (*activations.shape[:-1], len(self.scales))
        if not activations.numel():
            return activations.new_empty(shape)
        whole, scales = self.rounder(activations)
        weights, plain_floats = (self.packed, self.scales, self.zeros), (1.0, 0, torch.float32)
        out = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, ZERO, *weights, None, *plain_floats, "none", [], ""
        ).mul_(scales)
        return (out if self.bias is None else out.add_(self.bias)).view(shape)


def largest_weight() -> int:
    """Without VNNI, the kernel adds pairs of products in 16 bits, which 8-bit weights overflow."""
    has = torch.cpu.get_capabilities()
    return 127 if has.get("avx512_vnni") or has.get("avx_vnni") else 63
