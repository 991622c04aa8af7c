"""The norm, the gate and the rotation of a fused layer: loops on a CPU, and torch's on a GPU."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu

from whentoask.models.local.cpu import loops


def normed(rows: Tensor, norm: Any) -> Tensor:
    """Return the result of an RMSNorm."""
    weight, learns = norm.weight, torch.is_grad_enabled()
    if learns and weight.requires_grad:
        return norm(rows)
    if rows.is_cpu and rows.ndim > 2:
        return normed(rows.flatten(0, -2), norm).view(rows.shape)
    if rows.is_cpu:
        return (_Norm.apply if learns else _norm)(rows, weight, norm.variance_epsilon)
    with torch.autocast("cuda", enabled=False):  # under which it would be widened
        return rms_norm(rows, weight.shape, weight, norm.variance_epsilon)


def gated(gate: Tensor, up: Tensor) -> Tensor:
    """Return the result of SwiGLU."""
    return (_Gate.apply if torch.is_grad_enabled() else _gate)(gate, up)


def rotated(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Return the heads with their rotary embedding."""
    if cos.shape[1] != heads.shape[2]:  # which a loop would not notice
        raise ValueError("The model's rotary embedding is not as wide as its heads.")
    return (_Rotation.apply if torch.is_grad_enabled() else _rotate)(heads, cos, sin)


def _norm(rows: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    loops().norm(rows, weight, epsilon, result := torch.empty_like(rows))
    return result


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        context.epsilon = epsilon
        context.save_for_backward(rows, weight)
        return _norm(rows, weight, epsilon)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        rows, weight = context.saved_tensors
        result = torch.empty_like(rows)
        loops().norm_backward(gradient.contiguous(), rows, weight, context.epsilon, result)
        return result, None, None


def _gate(gate: Tensor, up: Tensor) -> Tensor:
    if not gate.is_cpu:
        return silu(gate).mul_(up)
    loops().gate(gate, up, result := torch.empty_like(gate))
    return result


class _Gate(torch.autograd.Function):
    """Autograd would keep a third tensor of the widest kind."""

    @staticmethod
    def forward(context: Any, gate: Tensor, up: Tensor) -> Tensor:
        context.save_for_backward(gate, up)
        return _gate(gate, up)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = context.saved_tensors
        if not gate.is_cpu:
            of_gate = torch.ops.aten.silu_backward(gradient, gate).mul_(up)
            return of_gate, silu(gate).mul_(gradient)
        results = torch.empty_like(gate), torch.empty_like(up)
        loops().gate_backward(gradient.contiguous(), gate, up, *results)
        return results


def _rotate(heads: Tensor, cos: Tensor, sin: Tensor, direction: int = 1) -> Tensor:
    if heads.is_cpu:
        loops().rotate(
            heads.contiguous(), cos, sin, direction, result := heads.new_empty(heads.shape)
        )
        return result
    result, sin = heads * cos[:, None], sin[:, None, : sin.shape[1] // 2]
    (first, second), (new_first, new_second) = heads.chunk(2, 2), result.chunk(2, 2)
    new_first.addcmul_(second, sin, value=-direction)
    new_second.addcmul_(first, sin, value=direction)
    return result


class _Rotation(torch.autograd.Function):
    """Its gradient is the rotation back."""

    @staticmethod
    def forward(context: Any, heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        context.angles = cos, sin
        return _rotate(heads, cos, sin)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = context.angles
        return _rotate(gradient, cos, sin, -1), None, None
