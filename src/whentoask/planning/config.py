"""A run's configuration: the scale's file, then the user's overrides, checked as a whole.

A list in a study's settings, where one value belongs, makes a sweep over its values.
"""

import copy
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from math import prod
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from whentoask.core.errors import UserError, invalid, unknown
from whentoask.core.layout import CONFIG, located
from whentoask.core.settings import Settings, read_yaml
from whentoask.models.architecture import Architecture
from whentoask.models.source import Device, Endpoint, Precision, TrainingPrecision

SCALES = ("demo", "laptop", "reference", "gpu", "paper")
ON_TWO_CORES = ("laptop", "reference")  # the second is the first, with its own file laid over it

# `git_blob` is what `git hash-object` prints, for files whose SHA-256 nobody has published.
COMMIT = r"^[0-9a-f]{40}$"
Checksum = Annotated[str, Field(pattern=r"^(sha256:[0-9a-f]{64}|git_blob:[0-9a-f]{40})$")]
Word = Annotated[str, Field(coerce_numbers_to_str=True)]  # of a command

MOST_POINTS = 100
# These say what is tested, so a variant could not be compared with the main setting.
FIXED = ("game", "contexts", "episodes", "variants", "sweeps", "ablations", "reply_use", "judge")


class Repacked(Settings):
    """Another form of a file, which a `--data` folder may hold in its place."""

    name: str
    checksum: Checksum


class DataFile(Settings):
    url: str
    bytes: PositiveInt | None = None
    checksum: Checksum
    repacked: Repacked | None = None
    # For many small files: a list of their SHA-256s and paths below `url`, in config/. They are
    # packed into one tar file, and `checksum` is the list's.
    members: str | None = None


class Weights(Settings):
    """A model's weights, on the Hub or in a folder."""

    repo: str | None = None
    revision: str | None = Field(None, pattern=COMMIT)  # a commit, which cannot move
    path: Path | None = None
    parameters: PositiveFloat | None = None  # for estimates, until the weights are here

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.repo and self.path:
            raise ValueError("give `repo` or `path`, not both")
        if self.repo and not self.revision:
            raise ValueError(
                "`repo` needs a `revision`: the 40 characters of a commit on the Hub. They are "
                f"listed at https://huggingface.co/{self.repo}/commits"
            )
        return self


class GivenWeights(Weights):
    @model_validator(mode="after")
    def _has_weights(self) -> Self:
        if not (self.repo or self.path):
            raise ValueError("give `repo` and `revision`, or `path`")
        return self


class ServerOptions(Settings):
    """Of a server that a job starts, on GPUs of its own."""

    memory_gb: PositiveFloat  # on GPUs, for the weights and their KV cache
    command: list[Word] | None = Field(None, min_length=1)  # None is vLLM's or llama.cpp's
    arguments: list[Word] = Field(default_factory=list)
    startup_minutes: PositiveFloat = 20


class Server(ServerOptions, GivenWeights):
    """How a job serves an endpoint's model for itself, if the endpoint has no address."""

    on_gpu: bool = True  # where the config has `device: cuda`


class Adapter(GivenWeights):
    """A PEFT adapter. A bare text is its folder."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_folder(cls, values: Any) -> Any:
        return {"path": values} if isinstance(values, str) else values


class ModelEntry(Weights):
    """Weights, or an endpoint, for which they supply the tokenizer."""

    adapter: Adapter | None = None
    studies: Literal["all"] | list[str] | None = None  # that it joins, besides those that name it
    python: str | None = Field(None, pattern=r"^.+:[\w.]+$")
    endpoint: Endpoint | None = None
    server: Server | None = None
    thinking: bool = False
    reply_tokens: PositiveInt | None = None  # the least cap on its replies, in place of the usual
    plain: bool = False  # a base model, which continues text and has no chat template
    vision: dict[str, JsonValue] | None = None  # if it sees images: its processor's options, or {}
    share_prefixes: bool = True
    precision: Precision | None = None  # of inference
    training_precision: TrainingPrecision | None = None
    vllm: ServerOptions | None = None  # of a server that generates for this local model
    architecture: Architecture | None = None  # for estimates and stand-ins, until it is fetched

    @property
    def weights(self) -> tuple:
        """What makes it this model, wherever it runs."""
        return (
            self.repo,
            self.revision,
            self.path,
            self.adapter,
            self.endpoint and (self.endpoint.model, self.endpoint.weights),
            self.server and (self.server.repo, self.server.revision, self.server.path),
            self.thinking,
            self.plain,
            self.vision,
            self.precision,
            self.training_precision,
        )

    def suits(self, shows_images: bool) -> bool:
        sees = self.vision is not None
        return sees if shows_images else not sees or self.endpoint is not None

    @model_validator(mode="before")
    @classmethod
    def _python_is_an_endpoint(cls, values: Any) -> Any:
        """Like one, it can be asked and not trained."""
        if isinstance(values, dict) and isinstance(values.get("python"), str):
            name = values["python"].rpartition(":")[2]
            return values | {"endpoint": {"model": name, "python": values["python"]}}
        return values

    @field_validator("studies", mode="before")
    @classmethod
    def _one_study_is_a_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) and given != "all" else given

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if not (self.repo or self.path or self.endpoint):
            base = " of the model that it adapts" if self.adapter else ""
            raise ValueError(f"give `repo` and `revision`, `path`, or `endpoint`{base}")
        for key in ("adapter", "precision", "training_precision", "vllm"):
            if getattr(self, key) and (self.endpoint or self.vision is not None):
                raise ValueError(f"`{key}` is only for a local model of text")
        if self.precision and self.vllm:
            raise ValueError("give `precision` or `vllm`, not both")
        reached = self.endpoint and (self.endpoint.url or self.endpoint.url_variable or self.python)
        if self.endpoint and not (reached or self.server):
            raise ValueError("give `url` or `url_variable` in `endpoint`, or a `server` beside it")
        if self.server and not self.endpoint:
            raise ValueError("a `server` needs an `endpoint` with the name of its `model`")
        return self


class Config(Settings):
    device: Device
    tokens_per_pass: PositiveInt | None = None
    large_model_tokens: PositiveInt | None = None  # the usual `reply_tokens` of a large local model
    seeds: list[NonNegativeInt] = Field(min_length=1)
    plugins: list[Path] = Field(default_factory=list)
    models: dict[str, ModelEntry]
    data: dict[str, DataFile]
    studies: dict[str, dict[str, Any]]  # each study checks its own

    @model_validator(mode="after")
    def _seeds_differ(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("`seeds` names a seed twice")
        return self


def load_config(scale: str, overrides: Sequence[Path] = (), shipped: Sequence[str] = ()) -> Config:
    """Read a scale's config. Over it go these `shipped` ones, and then the user's files in turn."""
    if scale not in SCALES:
        raise UserError(unknown("scale", scale, SCALES))
    values = {name: read_yaml(CONFIG / f"{name}.yaml") for name in ("models", "data")}
    for name in (*ON_TWO_CORES[: scale == "reference"], scale, *shipped):
        values = _merge(values, read_yaml(CONFIG / f"{name}.yaml"))
    ours = set(values["models"])
    changes = {file: read_yaml(file) for file in overrides}
    values = _overridden(values, [changes[file] for file in overrides])
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        raise invalid(config_named(scale, overrides), error) from None
    beside = next(
        (file.parent for file in reversed(overrides) if "plugins" in changes[file]), Path()
    )
    config.plugins[:] = [
        beside / path if (beside / path).exists() else located(path) for path in config.plugins
    ]
    # A model that the user has added, and has given no part, is there to be compared.
    for name in config.models.keys() - ours - set(_strings_in(config.studies)):
        if config.models[name].studies is None:
            config.models[name] = config.models[name].model_copy(update={"studies": "all"})
    return config


def config_named(scale: str, overrides: Sequence[Path]) -> str:
    """Return what a message about a mistake calls this config."""
    return " with ".join(map(str, overrides)) or f"The {scale} config"


def _strings_in(value: Any) -> Iterator[str]:
    """Yield all that may name a model. Methods do not, though checkpoints take their names."""
    if isinstance(value, dict):
        kept = (key for key in value if not re.search("methods|^transfer$", str(key)))
        yield from _strings_in([value[key] for key in kept])
    elif isinstance(value, list):
        for inner in value:
            yield from _strings_in(inner)
    elif isinstance(value, str):
        yield value


def _overridden(values: dict[str, Any], files: list[dict[str, Any]]) -> Any:
    """Merge a user's configs. A scale's `most_seeds` give way to the user's seeds and caps."""
    merged = reduce(_merge, files, values)
    changes: dict[str, Any] = reduce(_merge, files, {})
    for study, settings in values["studies"].items():
        theirs = _within(changes, "studies", study, "most_seeds") or {}
        if "most_seeds" in settings and _within(merged, "studies", study, "most_seeds"):
            shipped = {} if "seeds" in changes else settings["most_seeds"]
            # The first match counts, so the user's come first.
            merged["studies"][study] = merged["studies"][study] | {
                "most_seeds": theirs | shipped | theirs
            }
    return merged


def _within(value: Any, *keys: str) -> dict | None:
    """The mapping under these keys, if there is one. The schema refuses anything else later."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else None


def _merge(base: Any, change: Any) -> Any:
    """Mappings merge key by key. Anything else, a list too, is replaced."""
    if isinstance(base, dict) and isinstance(change, dict):
        return base | {key: _merge(base.get(key), value) for key, value in change.items()}
    return change


def read_sweep(values: Mapping[str, Any], read: Callable[[Any], Any]) -> tuple[Any, dict[str, Any]]:
    """Return the settings with each list's first value, and every other combination by its name."""
    try:
        return read(values), {}
    except ValidationError as error:
        axes = {
            problem["loc"]: list(dict.fromkeys(problem["input"]))
            for problem in error.errors()
            if _is_a_list_of_scalars(problem["input"])
            and problem["type"].endswith(("_type", "literal_error"))
            and problem["type"] not in ("model_type", "dict_type")
        }
        if not axes:
            raise
    if (count := prod(map(len, axes.values()))) > MOST_POINTS:
        raise UserError(f"These lists make a sweep of {count} points. The most is {MOST_POINTS}.")
    if fixed := next((place[0] for place in axes if place[0] in FIXED), None):
        raise UserError(f"`{fixed}` cannot be swept. Run each value under a --name of its own.")
    points = {}
    for chosen in product(*axes.values()):
        point = dict(zip(axes, chosen, strict=True))
        settings: Any = copy.deepcopy(values)
        for (*within, key), value in point.items():
            reduce(getitem, within, settings)[key] = value
        name = ",".join(f"{'.'.join(map(str, place))}={value}" for place, value in point.items())
        points[name] = read(settings)
    return points.pop(next(iter(points))), points


def _is_a_list_of_scalars(given: object) -> bool:
    if not given or not isinstance(given, list):
        return False
    return not any(isinstance(value, dict | list) for value in given)
