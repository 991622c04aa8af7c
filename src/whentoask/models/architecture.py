"""A model's shape, and the memory that follows from it. Planning reads this without torch."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import JsonValue, PositiveInt, ValidationError

from whentoask.core.schema import Settings

CPU_TOKENS_PER_PASS = 1024  # matrix products are at full speed well below this
CPU_BYTES_PER_CACHE = 1.6e9
GPU_SHARE_FOR_ACTIVATIONS = 0.2
GPU_SHARE_FOR_CACHES = 0.3
MOST_PASSES_PER_CACHE = 32  # so that a lower `tokens_per_pass` also makes the cache smaller
BYTES_PER_NUMBER = {"cpu": 4, "cuda": 2}


class Architecture(Settings):
    """The language model's part of a config.json, under the names that it has there."""

    model_type: str
    num_hidden_layers: PositiveInt
    hidden_size: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None  # None is one for each attention head
    head_dim: PositiveInt | None = None
    intermediate_size: PositiveInt | None = None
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

    def cache_bytes_per_token(self, device: str) -> int:
        """Return the size of one token's keys and values, over all layers."""
        heads = self.num_key_value_heads or self.num_attention_heads
        width = self.head_dim or self.hidden_size // self.num_attention_heads
        return 2 * self.num_hidden_layers * heads * width * BYTES_PER_NUMBER[device]

    def activation_bytes_per_token(self, device: str) -> int:
        """Return what layers with adapters keep of one token for the backward pass."""
        inner = self.intermediate_size or 4 * self.hidden_size
        numbers = self.num_hidden_layers * (18 * self.hidden_size + 5 * inner)
        return numbers * BYTES_PER_NUMBER[device]


def default_tokens_per_pass(shape: Architecture | None, card_bytes: float | None) -> int:
    """Return how many tokens' activations a pass may keep. A CPU has no `card_bytes`."""
    if not (shape and card_bytes):
        return CPU_TOKENS_PER_PASS
    return int(GPU_SHARE_FOR_ACTIVATIONS * card_bytes / shape.activation_bytes_per_token("cuda"))


def tokens_per_cache(
    shape: Architecture | None, tokens_per_pass: int, card_bytes: float | None, models: int = 1
) -> int:
    """Return how many tokens one key-value cache may hold, in a process with so many models.

    Each model keeps its last cache, and the one at work copies from that into a second.
    """
    most = MOST_PASSES_PER_CACHE * tokens_per_pass
    if not shape:
        return most
    room = GPU_SHARE_FOR_CACHES * card_bytes / (models + 1) if card_bytes else CPU_BYTES_PER_CACHE
    return min(most, int(room / shape.cache_bytes_per_token("cuda" if card_bytes else "cpu")))
