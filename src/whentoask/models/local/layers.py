"""A decoder layer that gives the stock results in fewer passes over memory."""

from functools import cache, partial
from typing import Any

from torch import Tensor, nn
from transformers import GradientCheckpointingLayer, PreTrainedModel

from whentoask.models.architecture import LIKE_LLAMA
from whentoask.models.local.attention import SharedAttention, shares_prefixes
from whentoask.models.local.elementwise import gated, normed, rotated
from whentoask.models.local.lora import project


def can_fuse(network: PreTrainedModel) -> bool:
    config = network.config
    return (
        shares_prefixes(network) and config.model_type in LIKE_LLAMA and config.hidden_act == "silu"
    )


def fuse_layers(network: PreTrainedModel) -> None:
    """Fuse the decoder layers, if they are like Llama's. Their weights must have one type."""
    if can_fuse(network):
        for layer in network.modules():
            if isinstance(layer, GradientCheckpointingLayer):
                layer.__class__ = _fused(layer.__class__)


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
            for part in project(inputs, partial(normed, norm=self.input_layernorm), rows)
        )
        if hasattr(attention, "q_norm"):
            query, key = normed(query, attention.q_norm), normed(key, attention.k_norm)
        if getattr(attention, "use_rope", True):
            query, key = (rotated(part, cos[0], sin[0]) for part in (query, key))
        has_one_window = attention.config.model_type == "mistral"
        window = getattr(attention.config if has_one_window else attention, "sliding_window", None)
        return shared(attention.layer_idx, query, key, value, window, attention.scaling).flatten(1)

    def _finish(self, rows: Tensor, attended: Tensor) -> Tensor:
        mlp = self.mlp
        rows = rows + self.self_attn.o_proj(attended)
        norm = partial(normed, norm=self.post_attention_layernorm)
        inner = project((mlp.gate_proj, mlp.up_proj), norm, rows)
        return rows + project((mlp.down_proj,), gated, *inner)[0]
