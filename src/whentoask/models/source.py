"""The config of a model: where a job finds its weights or its server, and how to run it."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, field_validator

from whentoask.core.backoff import PATIENCE_MINUTES, RETRIES
from whentoask.core.settings import Settings

Device = Literal["cpu", "cuda"]
Precision = Literal["float32", "bfloat16", "int8", "nf4"]
TrainingPrecision = Literal["float32", "bfloat16"]
PRECISION = {"cpu": "float32", "cuda": "bfloat16"}
URL = r"^https?://[^@?]+$"  # no room for a key, which would reach the logs


class Price(Settings):
    """Dollars for a million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cached_input: float | None = Field(None, ge=0, allow_inf_nan=False)

    def of(self, read: float, written: float, cached: float = 0) -> float:
        """Return the dollars for these tokens. Those `cached` are among those `read`."""
        discount = 0 if self.cached_input is None else self.input - self.cached_input
        return (read * self.input - cached * discount + written * self.output) / 1e6


class Endpoint(Settings):
    """An OpenAI-compatible server."""

    url: str | None = None
    url_variable: str | None = None  # or, for a server of one's own, the variable that holds it
    model: str  # the name by which the server knows it
    python: str | None = None  # in place of a server, "file.py:name" of a function that replies
    weights: str | None = Field(None, coerce_numbers_to_str=True)  # a label, which is in each key
    aliases: tuple[str, ...] = ()  # names that its server reports for one and the same model
    key_variable: str | None = None  # the environment variable that holds the API key
    concurrency: PositiveInt = 8
    retries: int = Field(RETRIES, ge=0)  # after a failure
    patience_minutes: float = Field(PATIENCE_MINUTES, ge=0)  # with a server that says it is busy
    timeout: PositiveFloat = 300
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    # Room to think, for a model such as GPT-5 that takes no temperature and gives no logprobs.
    reasoning_tokens: PositiveInt | None = None
    scoring: Literal["echo", "token_by_token"] | None = None  # None is echo, but for a GGUF server
    tools_in_words: bool = False  # as for a local model, if the server cannot read its calls
    price: Price | None = None

    @field_validator("url")
    @classmethod
    def _is_plain(cls, url: str | None) -> str | None:
        if url is not None and not re.match(URL, url):
            raise ValueError("it must be an http or https URL, with no password or query in it")
        return url

    @property
    def lacks_price(self) -> bool:
        """Whether it may cost money that nothing counts."""
        return self.key_variable is not None and self.price is None

    @property
    def address(self) -> str | None:
        url = self.url or os.environ.get(self.url_variable or "", "")
        return url if re.match(URL, url) else None

    def digest_of(self, request: dict[str, Any]) -> str:
        """Return the name under which the response to a request is cached."""
        model = self.model_dump(include={"model", "extra_body", "weights"})
        model = {name: value for name, value in model.items() if value is not None}
        return hashlib.sha256(json.dumps(model | request, sort_keys=True).encode()).hexdigest()


class ModelSource(Settings):
    """All that is needed to load one model, as TRL's `ModelConfig` has for a training script.

    It is plain data, so that it can be an argument of a step, and `connect` opens it. The model is
    the `endpoint` if there is one. Otherwise it is the weights in `folder`, with any LoRA adapter
    or fully tuned weights from `tuned`.
    """

    folder: Path | None = None  # the weights and tokenizer; beside an endpoint, just the tokenizer
    tuned: tuple[Path, ...] = ()  # the outputs of training jobs, oldest first
    device: Device = "cpu"
    precision: Precision | None = None  # of inference. None is the device's own.
    training_precision: TrainingPrecision | None = None  # of a trainer's products, likewise
    thinking: bool = False  # the chat template's `enable_thinking`
    plain: bool = False  # whether it is a base model, which is prompted without a chat template
    reply_tokens: PositiveInt | None = None  # raises any `max_new_tokens` that is lower
    share_prefixes: bool = True  # whether a prefix that prompts have in common is encoded once
    tokens_per_pass: PositiveInt | None = None  # in a micro-batch. None suits the device.
    decoding: int = 1  # a version, which only keys read
    padded_to: PositiveInt | None = None  # tokens of every prompt, in a full-size rehearsal
    wrapper: str | None = None  # a prompting method of the user's, which stands before the model
    sampler: Endpoint | None = None  # a vLLM server that generates for this local model
    endpoint: Endpoint | None = None
    response_cache: Path | None = None
    scratch: Path | None = None  # the job's, in which an endpoint's filtered replies are counted
    vision: dict[str, JsonValue] | None = None  # the processor's options, if the model sees images
    image_cache: Path | None = None

    @property
    def trains_in(self) -> str:
        return self.training_precision or PRECISION[self.device]
