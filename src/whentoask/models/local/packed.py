"""Linear layers on a CPU, with their weights in the order in which oneDNN reads them.

torch would reorder them for every product, which takes most of a decoding step's time.
"""

import torch
from torch import Tensor, nn

from whentoask.models.local.cpu import has_bfloat16

USUAL_ROWS = 256  # for which oneDNN chooses the layout


def can_pack(weight: Tensor) -> bool:
    """Return whether oneDNN has kernels for these weights on this processor."""
    suits = weight.is_cpu and (weight.dtype == torch.float32 or has_bfloat16())
    return suits and bool(torch.cpu.get_capabilities().get("avx2"))


def pack(network: nn.Module) -> None:
    """Replace the linear layers, one at a time."""
    for name, layer in network.named_children():
        if type(layer) is nn.Linear and can_pack(layer.weight):
            setattr(network, name, PackedLinear(layer.weight, layer.bias))
        elif not (name.startswith("lora_") or getattr(layer, "lora_variant", None)):
            pack(layer)


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.bias, self.out_features = bias, len(weight)
        self.packed = torch.ops.mkldnn._reorder_linear_weight(
            weight.detach().contiguous(), USUAL_ROWS
        )

    def forward(self, rows: Tensor) -> Tensor:
        if not rows.numel():
            return rows.new_empty(*rows.shape[:-1], self.out_features)
        return torch.ops.mkldnn._linear_pointwise.default(
            rows, self.packed, self.bias, "none", [], ""
        )

    def added_to(self, other: Tensor, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.binary(rows, other, self.packed, self.bias, "add")
