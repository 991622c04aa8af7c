"""Decoder layers and LoRA layers that give the stock results in fewer passes over memory."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.lora import Linear
from torch import Tensor, nn
from torch.nn.functional import rms_norm, silu
from transformers import GradientCheckpointingLayer, PreTrainedModel

from whentoask.models.architecture import LIKE_LLAMA
from whentoask.models.local.attention import SharedAttention


def fuse_layers(network: PreTrainedModel) -> None:
    """Fuse the decoder layers, if they are like Llama's. Their weights must have one type."""
    if network.config.model_type in LIKE_LLAMA and network.config.hidden_act == "silu":
        for layer in network.modules():
            if isinstance(layer, GradientCheckpointingLayer):
                layer.__class__ = _fused(layer.__class__)


def fuse_adapters(network: PeftModel) -> PeftModel:
    for module in network.modules():
        # Quantised layers have classes of their own, and keep them.
        if type(module) is Linear and not module.lora_variant and not module.fan_in_fan_out:
            dropout = any(isinstance(part, nn.Dropout) for part in module.lora_dropout.values())
            is_frozen = not any(part.requires_grad for part in module.base_layer.parameters())
            if is_frozen and not dropout and not any(module.lora_bias.values()):
                module.__class__ = _FusedLinear
    return network


@cache
def _fused(stock: Any) -> type:
    return type(stock.__name__, (_FusedLayer, stock), {})


class _FusedLayer(nn.Module):
    self_attn: Any
    mlp: Any
    input_layernorm: Any
    post_attention_layernorm: Any

    def forward(self, states: Tensor, **options: Any) -> Tensor:
        shared: SharedAttention | None = options.get("shared_attention")
        if shared is None:  # an ordinary call of the model
            return super().forward(states, **options)
        attention, rows = self.self_attn, states[0]
        attended = self._attend(rows, shared, *options["position_embeddings"])
        is_last = attention.layer_idx + 1 == attention.config.num_hidden_layers
        if is_last and (wanted := shared.wanted) is not None:  # nothing reads the other rows
            return rows.index_copy(0, wanted, self._finish(rows[wanted], attended[wanted]))[None]
        return self._finish(rows, attended)[None]

    def _attend(self, rows: Tensor, shared: SharedAttention, cos: Tensor, sin: Tensor) -> Tensor:
        attention = self.self_attn
        inputs = attention.q_proj, attention.k_proj, attention.v_proj
        query, key, value = (
            part.unflatten(1, (-1, attention.head_dim))
            for part in _project(_normed(rows, self.input_layernorm), inputs)
        )
        if hasattr(attention, "q_norm"):
            query, key = _normed(query, attention.q_norm), _normed(key, attention.k_norm)
        if getattr(attention, "use_rope", True):
            query, key = (_Rotation.apply(part, cos[0], sin[0]) for part in (query, key))
        has_one_window = attention.config.model_type == "mistral"
        window = getattr(attention.config if has_one_window else attention, "sliding_window", None)
        return shared(attention.layer_idx, query, key, value, window, attention.scaling).flatten(1)

    def _finish(self, rows: Tensor, attended: Tensor) -> Tensor:
        mlp = self.mlp
        rows = rows + self.self_attn.o_proj(attended)
        normed = _normed(rows, self.post_attention_layernorm)
        return rows + mlp.down_proj(_Gate.apply(*_project(normed, (mlp.gate_proj, mlp.up_proj))))


def _normed(rows: Tensor, norm: Any) -> Tensor:
    if torch.is_grad_enabled() and norm.weight.requires_grad:
        return norm(rows)
    if rows.is_cpu:
        return _Norm.apply(rows, norm.weight, norm.variance_epsilon)
    with torch.autocast("cuda", enabled=False):  # under which it would be widened
        return rms_norm(rows, norm.weight.shape, norm.weight, norm.variance_epsilon)


class _Norm(torch.autograd.Function):
    """RMSNorm with frozen weights, for which torch has one kernel on a GPU and many on a CPU."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        wide = rows.float()
        length = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
        scale = length.square_().div_(len(weight)).add_(epsilon).rsqrt_()
        context.save_for_backward(rows, weight, scale)
        return (wide * scale).to(rows.dtype).mul_(weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        rows, weight, scale = context.saved_tensors
        wide, result = rows.float(), (gradient * weight).float()
        along = (result * wide).mean(-1, keepdim=True).mul_(scale.square())
        return result.addcmul_(wide, along, value=-1).mul_(scale), None, None


class _Gate(torch.autograd.Function):
    """SwiGLU. Autograd would keep a third tensor of the widest kind."""

    @staticmethod
    def forward(context: Any, gate: Tensor, up: Tensor) -> Tensor:
        context.save_for_backward(gate, up)
        return silu(gate).mul_(up)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = context.saved_tensors
        of_gate = torch.ops.aten.silu_backward(gradient, gate).mul_(up)
        return of_gate, silu(gate).mul_(gradient)


class _Rotation(torch.autograd.Function):
    """The rotary embedding. Its gradient is the rotation back."""

    @staticmethod
    def forward(context: Any, heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        context.angles = cos, sin
        return _rotated(heads, cos, sin, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = context.angles
        return _rotated(gradient, cos, sin, -1), None, None


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor, direction: int) -> Tensor:
    rotated, sin = heads * cos[:, None], sin[:, None, : sin.shape[1] // 2]
    (first, second), (new_first, new_second) = heads.chunk(2, 2), rotated.chunk(2, 2)
    new_first.addcmul_(second, sin, value=-direction)
    new_second.addcmul_(first, sin, value=direction)
    return rotated


class _FusedLinear(Linear):
    """A LoRA layer that adds its update inside a product.

    PEFT computes the update at the layer's full width, scales it, and adds it. That goes through
    memory three times, and on a GPU takes two casts besides.
    """

    @property
    def is_on(self) -> bool:
        return not (self.disable_adapters or self.merged) and len(self.active_adapters) == 1

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if not self.is_on:
            return super().forward(x, *args, **kwargs)
        return _project(x.flatten(0, -2), [self])[0].unflatten(0, x.shape[:-1])


def _project(rows: Tensor, layers: Sequence[Any]) -> Sequence[Tensor]:
    """Return the outputs of linear layers that take the same rows."""
    if not all(type(layer) is _FusedLinear and layer.is_on for layer in layers):
        return [layer(rows) for layer in layers]
    (name,) = layers[0].active_adapters
    downs, ups = (
        [getattr(one, side)[name].weight for one in layers] for side in ("lora_A", "lora_B")
    )
    bases = [(layer.base_layer, layer.scaling[name]) for layer in layers]
    return _Adapted.apply(rows, bases, *downs, *ups)


class _Adapted(torch.autograd.Function):
    """Frozen layers with their adapters, whose first factors are one product."""

    @staticmethod
    def forward(
        context: Any, rows: Tensor, bases: list[tuple[Any, float]], *factors: Tensor
    ) -> tuple[Tensor, ...]:
        outputs = [base(rows) for base, _ in bases]
        dtype, downs = outputs[0].dtype, factors[: len(bases)]
        down, ups = torch.cat(downs).to(dtype), [up.to(dtype) for up in factors[len(bases) :]]
        rows = rows.to(dtype)
        context.bases, context.ranks = bases, list(map(len, downs))
        lows = (rows @ down.T).split(context.ranks, 1)
        for output, (_, scale), low, up in zip(outputs, bases, lows, ups, strict=True):
            output.addmm_(low, up.T, alpha=scale)
        context.save_for_backward(rows, down, *lows, *ups)
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (rows, down, *saved), bases = context.saved_tensors, context.bases
        lows, ups = saved[: len(bases)], saved[len(bases) :]
        of_lows, of_ups = [], []
        for gradient, (_, scale), low, up in zip(gradients, bases, lows, ups, strict=True):
            of_lows.append((gradient @ up).mul_(scale))
            of_ups.append((gradient.T @ low).mul_(scale))
        of_low, of_rows = torch.cat(of_lows, 1), None
        if context.needs_input_grad[0]:
            of_rows = of_low @ down
            for gradient, (base, _) in zip(gradients, bases, strict=True):
                of_rows.addmm_(gradient, base.weight.to(down.dtype))
        return of_rows, None, *(of_low.T @ rows).split(context.ranks), *of_ups
