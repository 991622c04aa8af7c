"""A model's shape, and the memory that follows from it. Planning reads this without torch."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import JsonValue, PositiveInt, ValidationError

from whentoask.core.schema import Settings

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
    def passing_bytes_per_token(self) -> int:
        """What a token takes on a GPU while it goes through a layer, without a gradient."""
        return (8 * self.hidden_size + 3 * self.inner_size) * BYTES_PER_NUMBER["cuda"]

    def activation_bytes_per_token(self, device: str) -> int:
        """Return what layers with adapters keep of one token for the backward pass."""
        numbers = self.num_hidden_layers * (18 * self.hidden_size + 5 * self.inner_size)
        return numbers * BYTES_PER_NUMBER[device]
