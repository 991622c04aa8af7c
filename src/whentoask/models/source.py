"""Where a job finds its model."""

import os
import re
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt

from whentoask.core.schema import Settings

Device = Literal["cpu", "cuda"]
PRECISION = {"cpu": "float32", "cuda": "bfloat16"}
URL = r"^https?://[^@?]+$"  # no room for a key, which would reach the logs


class Endpoint(Settings):
    """An OpenAI-compatible server."""

    url: str | None = Field(None, pattern=URL)
    url_variable: str | None = None  # or, for a server of one's own, the variable that holds it
    model: str  # the name by which the server knows it
    key_variable: str | None = None  # the environment variable that holds the API key
    concurrency: PositiveInt = 8
    retries: int = Field(6, ge=0)
    timeout: PositiveFloat = 300
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    # Room to think, for a model such as GPT-5 that takes no temperature and gives no logprobs.
    reasoning_tokens: PositiveInt | None = None

    @property
    def address(self) -> str | None:
        found = self.url or os.environ.get(self.url_variable or "", "")
        return found if re.match(URL, found) else None


class ModelSource(Settings):
    folder: Path | None = None  # the weights and tokenizer; beside an endpoint, just the tokenizer
    tuned: tuple[Path, ...] = ()  # the outputs of training jobs, oldest first
    device: Device = "cpu"
    thinking: bool = False
    plain: bool = False
    share_prefixes: bool = True
    tokens_per_pass: PositiveInt | None = None
    endpoint: Endpoint | None = None
    response_cache: Path | None = None
    vision: dict[str, JsonValue] | None = None  # the processor's options, if the model sees images
    image_cache: Path | None = None
