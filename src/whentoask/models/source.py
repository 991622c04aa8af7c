"""Where a job finds its model."""

from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt

from whentoask.schema import Settings

Device = Literal["cpu", "cuda"]
PRECISION = {"cpu": "float32", "cuda": "bfloat16"}


class Endpoint(Settings):
    """An OpenAI-compatible server."""

    url: str = Field(pattern=r"^https?://[^@?]+$")  # no room for a key, which would reach the logs
    model: str  # the name by which the server knows it
    key_variable: str | None = None  # the environment variable that holds the API key
    concurrency: PositiveInt = 8
    retries: int = Field(6, ge=0)
    timeout: PositiveFloat = 300
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)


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
