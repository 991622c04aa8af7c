"""LoRA layers that give PEFT's results in fewer passes over memory."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.lora import Linear
from torch import Tensor, nn

from whentoask.models.local.packed import PackedLinear, can_pack

MOST_BYTES_COPIED = 1e9  # twice over, for a tenth of the products' time


def fuse_adapters(network: PeftModel) -> PeftModel:
    for module in network.modules():
        # Quantised layers have classes of their own, and keep them.
        if type(module) is Linear and not module.lora_variant and not module.fan_in_fan_out:
            dropout = any(isinstance(part, nn.Dropout) for part in module.lora_dropout.values())
            is_frozen = not any(part.requires_grad for part in module.base_layer.parameters())
            if is_frozen and not dropout and not any(module.lora_bias.values()):
                module.__class__ = _FusedLinear
    return network


def pack_bases(network: nn.Module) -> None:
    """Give a small model's fused adapters packed copies of their bases, for training on a CPU.

    The model can then no longer be copied.
    """
    layers = [layer for layer in network.modules() if type(layer) is _FusedLinear]
    if sum(layer.base_layer.weight.nbytes for layer in layers) <= MOST_BYTES_COPIED:
        for layer in layers:
            if can_pack(weight := layer.base_layer.weight):
                layer.packed = PackedLinear(weight, layer.base_layer.bias), PackedLinear(weight.T)


class _FusedLinear(Linear):
    """A LoRA layer that adds its update inside a product.

    PEFT computes the update at the layer's full width, scales it, and adds it. That goes through
    memory three times, and on a GPU takes two casts besides.
    """

    packed: tuple[PackedLinear, PackedLinear] | None = None  # the base's weights, and transposed

    @property
    def is_on(self) -> bool:
        return not (self.disable_adapters or self.merged) and len(self.active_adapters) == 1

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if not self.is_on:
            return super().forward(x, *args, **kwargs)
        return project([self], _as_given, x.flatten(0, -2))[0].unflatten(0, x.shape[:-1])

    def base_forward(self, rows: Tensor) -> Tensor:
        if self.packed:  # which autocast passes over
            return self.packed[0](rows.to(self.base_layer.weight.dtype))
        return self.base_layer(rows)

    def add_base_backward(self, of_rows: Tensor, gradient: Tensor) -> Tensor:
        if self.packed:
            return self.packed[1].added_to(of_rows, gradient)
        return of_rows.addmm_(gradient, self.base_layer.weight.to(of_rows.dtype))


def project(layers: Sequence[Any], make: Callable[..., Tensor], *parts: Tensor) -> Sequence[Tensor]:
    """Return the outputs of linear layers that take the same rows, which are `make(*parts)`.

    A CPU's backward pass makes the rows again, since their parts are kept anyway.
    """
    rows = make(*parts)
    if not all(type(layer) is _FusedLinear and layer.is_on for layer in layers):
        return [layer(rows) for layer in layers]
    (name,) = layers[0].active_adapters
    downs, ups = (
        [getattr(one, side)[name].weight for one in layers] for side in ("lora_A", "lora_B")
    )
    again = (make, parts) if rows.is_cpu else (_as_given, (rows,))
    scales = [layer.scaling[name] for layer in layers]
    return _Adapted.apply(rows, again, layers, scales, *downs, *ups)


def _as_given(rows: Tensor) -> Tensor:
    return rows


class _Adapted(torch.autograd.Function):
    """Frozen layers with their adapters, whose first factors are one product."""

    @staticmethod
    def forward(
        context: Any,
        rows: Tensor,
        again: tuple[Callable[..., Tensor], Sequence[Tensor]],
        layers: Sequence[_FusedLinear],
        scales: list[float],
        *factors: Tensor,
    ) -> tuple[Tensor, ...]:
        outputs = [layer.base_forward(rows) for layer in layers]
        dtype, downs = outputs[0].dtype, factors[: len(layers)]
        down, ups = torch.cat(downs).to(dtype), [up.to(dtype) for up in factors[len(layers) :]]
        context.layers, context.scales, context.ranks = layers, scales, list(map(len, downs))
        lows = (rows.to(dtype) @ down.T).to(dtype).split(context.ranks, 1)
        for output, scale, low, up in zip(outputs, scales, lows, ups, strict=True):
            output.addmm_(low, up.T, alpha=scale)
        context.make, parts = again
        context.save_for_backward(down, *lows, *ups, *parts)
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (down, *saved), count = context.saved_tensors, len(gradients)
        lows, ups, parts = saved[:count], saved[count : 2 * count], saved[2 * count :]
        of_lows, of_ups = [], []
        for gradient, scale, low, up in zip(gradients, context.scales, lows, ups, strict=True):
            of_lows.append((gradient @ up).mul_(scale))
            of_ups.append((gradient.T @ low).mul_(scale))
        of_low, of_rows = torch.cat(of_lows, 1), None
        of_downs = (of_low.T @ context.make(*parts).to(down.dtype)).split(context.ranks)
        if context.needs_input_grad[0]:
            of_rows = of_low @ down
            for gradient, layer in zip(gradients, context.layers, strict=True):
                of_rows = layer.add_base_backward(of_rows, gradient)
        return of_rows, None, None, None, *of_downs, *of_ups
