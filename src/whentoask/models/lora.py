"""PEFT's LoRA layer, with the update added inside its matrix product.

PEFT computes the update at the layer's full width, scales it, and adds it: three passes over
memory, and on a GPU two casts besides. Here only the narrow factor is scaled.
"""

from typing import Any

from peft import PeftModel
from peft.tuners.lora import Linear
from torch import Tensor, nn


def fuse_adapters(network: PeftModel) -> PeftModel:
    for module in network.modules():
        # Quantised layers have classes of their own, and keep them.
        if type(module) is Linear and not module.lora_variant:
            dropout = any(isinstance(part, nn.Dropout) for part in module.lora_dropout.values())
            if not dropout and not any(module.lora_bias.values()):
                module.__class__ = _FusedLinear
    return network


class _FusedLinear(Linear):
    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.disable_adapters or self.merged:
            return super().forward(x, *args, **kwargs)
        rows = x.flatten(0, -2)
        out = self.base_layer(rows)
        for name in self.active_adapters:
            down, up = (side[name].weight.to(out.dtype) for side in (self.lora_A, self.lora_B))
            out.addmm_(rows @ down.T * self.scaling[name], up.T)
        return out.unflatten(0, x.shape[:-1])
