"""A model's shape, and the budgets of GPU memory that follow from it. Nothing here needs torch.

Jobs keep to these budgets, and the plan adds them up. The weights and their training state come
first, and KV caches and activations get shares of the headroom that is left. test_footprint.py
holds all this to what the real code allocates.
"""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import JsonValue, PositiveInt, ValidationError

from whentoask.core.settings import Settings

BYTES_PER_NUMBER = {"cpu": 4, "cuda": 2}

# These have Llama's layer, with at most a norm of each head, or some layers without rotation.
LIKE_LLAMA = {"llama", "mistral", "qwen2", "qwen3", "smollm3"}

GPU_MEMORY_VARIABLE = "WHENTOASK_CARD_GB"  # with which a rehearsal caps a larger GPU's memory
FREE_SHARE = 0.1  # of a GPU, which no plan may use: the allocator's blocks have gaps
CONTEXT_BYTES = 0.8e9  # of CUDA itself, with its kernels and cuBLAS's workspace
# Of the headroom. They never meet, since KV caches are dropped before a training step.
ACTIVATION_SHARE, CACHE_SHARE = 0.4, 0.7

CPU_TOKENS_PER_PASS = 1024  # matmuls are at full speed well below this
GPU_TOKENS_PER_PASS = 4096  # of inference, which keeps no activations
FEWEST_TOKENS_PER_PASS = 64
CPU_BYTES_PER_CACHE = 1.6e9
MICRO_BATCHES_PER_CACHE = 32  # so that a lower `tokens_per_pass` also shrinks the KV cache

# Logits are as wide as the vocabulary, so only as many rows are computed as fit in these bytes.
LOGIT_BYTES = 1.1e9
BYTES_PER_SCORED_LOGIT, BYTES_PER_LEARNT_LOGIT, BYTES_PER_SAMPLED_LOGIT = 8, 20, 24


class Architecture(Settings):
    """The language model's part of a config.json, under the names that it has there."""

    model_type: str
    num_hidden_layers: PositiveInt
    hidden_size: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None  # None is one for each attention head
    head_dim: PositiveInt | None = None
    intermediate_size: PositiveInt | None = None
    vocab_size: PositiveInt | None = None
    # The rest only shapes a stand-in.
    max_position_embeddings: PositiveInt | None = None
    sliding_window: PositiveInt | None = None
    rope_parameters: dict[str, JsonValue] | None = None
    tie_word_embeddings: bool = False
    tokenizer: Literal["byte_level", "llama", "llama3", "qwen2"] = "byte_level"
    chat_template: str | None = None  # the name of one that TRL ships

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self | None:
        """Return None for a config without these keys, such as that of a state-space model."""
        text = config | (config.get("text_config") or {}) | {"model_type": config.get("model_type")}
        if text.get("use_sliding_window") is False:
            text["sliding_window"] = None
        try:
            return cls(**{key: text[key] for key in cls.model_fields if text.get(key) is not None})
        except ValidationError:
            return None

    @classmethod
    def from_folder(cls, folder: Path) -> Self | None:
        try:
            return cls.from_config(json.loads((folder / "config.json").read_bytes()))
        except (OSError, ValueError):
            return None

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def inner_size(self) -> int:
        return self.intermediate_size or 4 * self.hidden_size

    def adapter_parameters(self, rank: int) -> int:
        """Return the size of a LoRA adapter on every linear layer."""
        attention = 2 * (self.num_attention_heads + self.key_heads) * self.head_size
        sides = 7 * self.hidden_size + attention + 3 * self.inner_size
        return rank * self.num_hidden_layers * sides

    def cache_bytes_per_token(self, device: str) -> int:
        """Return the size of one token's keys and values, over all layers."""
        numbers = 2 * self.num_hidden_layers * self.key_heads * self.head_size
        return numbers * BYTES_PER_NUMBER[device]

    @property
    def transient_bytes_per_token(self) -> int:
        """The bytes that a token takes on a GPU while it is in a layer, without a gradient."""
        return (8 * self.hidden_size + 3 * self.inner_size) * BYTES_PER_NUMBER["cuda"]

    def activation_bytes_per_token(self, plain_lora: bool) -> int:
        """Return what a GPU keeps of one token for the backward pass.

        With `plain_lora`, which has no dropout and is not quantised, layers may be fused.
        """
        numbers = 18 * self.hidden_size + 5 * self.inner_size
        if plain_lora and self.model_type in LIKE_LLAMA:
            heads = 4 * self.num_attention_heads + 3 * self.key_heads
            numbers = 4 * self.hidden_size + heads * self.head_size + 3 * self.inner_size
        return self.num_hidden_layers * numbers * BYTES_PER_NUMBER["cuda"]


class Headroom(NamedTuple):
    """The memory that a GPU has left beside the weights and their training state."""

    size: float  # in bytes

    @classmethod
    def on(cls, gpu_bytes: float, resident_bytes: float) -> "Headroom":
        left = (1 - FREE_SHARE) * gpu_bytes - CONTEXT_BYTES - resident_bytes
        return cls(max(left, 0))

    @property
    def for_caches(self) -> float:
        """The bytes of KV cache that all of a process's models may keep between them."""
        return CACHE_SHARE * self.size


def default_tokens_per_pass(
    shape: Architecture | None, room: Headroom | None, learns: bool, plain_lora: bool
) -> int:
    """Return how many tokens' activations a micro-batch may keep. A CPU has no `room`."""
    if not (shape and room):
        return CPU_TOKENS_PER_PASS
    if not learns:
        return GPU_TOKENS_PER_PASS
    fitting = ACTIVATION_SHARE * room.size / shape.activation_bytes_per_token(plain_lora)
    return max(int(fitting), FEWEST_TOKENS_PER_PASS)


def tokens_per_cache(
    shape: Architecture | None, tokens_per_pass: int, room: Headroom | None
) -> int:
    """Return how many tokens a model's KV cache may hold."""
    most = MICRO_BATCHES_PER_CACHE * tokens_per_pass
    if not shape:
        return most
    size, device = (room.for_caches, "cuda") if room else (CPU_BYTES_PER_CACHE, "cpu")
    return max(min(most, int(size / shape.cache_bytes_per_token(device))), 1)


def rows_of_logits(vocabulary: int, bytes_per_logit: int) -> int:
    return max(int(LOGIT_BYTES / bytes_per_logit / vocabulary), 1)
