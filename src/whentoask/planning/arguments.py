"""The arguments of a job. Each has a value, which the step gets, and an identity, which is hashed.

For most arguments the two are the same. For a file they are its path and its checksum, and for a
model all that is needed to run it and only what shapes its output.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from pydantic import BaseModel

from whentoask.core.plugin_files import digest_of, load, resolve
from whentoask.core.step import Component
from whentoask.models.source import PRECISION, Device, Endpoint
from whentoask.planning.config import ModelEntry

if TYPE_CHECKING:
    from whentoask.planning.jobs import Job


@dataclass(frozen=True)
class KeyedArgument:
    """An argument that the step and the key see differently, such as a file and its checksum."""

    value: Any
    identity: Any = None  # None for what cannot change a result
    needs: tuple[Path, ...] = ()  # the files that must exist first


class ServerLaunch(NamedTuple):
    """How a job starts a server for itself."""

    command: tuple[str, ...]  # in which {folder}, {model}, {port} and {gpus} are still to be filled
    folder: str  # of the weights
    memory_gb: float
    startup_minutes: float
    on_gpu: bool
    environment: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class EndpointArgument(KeyedArgument):
    """An endpoint, with the server that the job starts for it if nobody else serves it."""

    value: Endpoint
    server: ServerLaunch | None = None


@dataclass(frozen=True)
class ModelArgument:
    """A configured model after some training jobs. The step gets it as a `ModelSource`."""

    name: str  # in the config
    entry: ModelEntry
    folder: KeyedArgument | None  # of the weights, or of just the tokenizer beside an endpoint
    device: Device
    decoding: int | None
    reply_tokens: int | None
    tuned: tuple["Job", ...] = ()  # oldest first
    precision: str | None = None  # of inference. None is the device's own.
    training_precision: str | None = None  # set only for a trainer, and where it is not the usual
    tokens_per_pass: int | None = None
    sampler: EndpointArgument | None = None  # a vLLM server that generates for this local model
    endpoint: EndpointArgument | None = None
    response_cache: KeyedArgument | None = None
    sees: bool = False  # whether this local model is shown images
    image_cache: KeyedArgument | None = None
    wrapper: KeyedArgument | None = None  # a user's prompting method, which stands before the model

    @property
    def is_endpoint(self) -> bool:
        return self.endpoint is not None

    @property
    def served(self) -> EndpointArgument | None:
        """The endpoint that generates for this model, if there is one."""
        return self.endpoint or self.sampler

    @property
    def remote(self) -> Endpoint | None:
        """The model's endpoint, if that is a server which others run."""
        if not self.endpoint or self.endpoint.server or self.endpoint.value.python:
            return None
        return self.endpoint.value

    def for_trainer(
        self, *, runs_inference: bool, samples_rollouts: bool, scores_snapshots: bool
    ) -> Self:
        """Return the model without what a trainer ignores, so that a change retrains nothing.

        Every trainer has caps of its own on a reply. `precision` is of inference alone, `decoding`
        matters to whatever generates, and only rollouts are worth a server.
        """
        wanted = self.entry.training_precision
        generates = runs_inference or samples_rollouts or scores_snapshots
        return replace(
            self,
            training_precision=wanted if wanted != PRECISION[self.device] else None,
            reply_tokens=None,
            precision=self.precision if runs_inference else None,
            decoding=self.decoding if generates else None,
            sampler=self.sampler if samples_rollouts else None,
        )

    def source_fields(self) -> dict[str, Any]:
        """Return the fields of the `ModelSource`. One that is not set is in no key."""
        fields: dict[str, Any] = {
            "thinking": self.entry.thinking,
            "plain": self.entry.plain,
            "decoding": self.decoding,
            "folder": self.folder,
            "reply_tokens": self.reply_tokens,
        }
        if self.endpoint:
            fields |= {"endpoint": self.endpoint, "response_cache": self.response_cache}
        else:
            fields |= {
                "sampler": self.sampler,
                "precision": self.precision,
                "training_precision": self.training_precision,
                "tuned": [job.output() for job in self.tuned],
                "device": KeyedArgument(self.device, PRECISION[self.device]),
                "share_prefixes": KeyedArgument(self.entry.share_prefixes),
                "tokens_per_pass": KeyedArgument(self.tokens_per_pass),
                "vision": self.entry.vision if self.sees else None,
                "image_cache": self.image_cache,
            }
        fields["wrapper"] = self.wrapper
        return {name: value for name, value in fields.items() if value is not None}


def function_argument(reference: str) -> KeyedArgument:
    """Return a user's function as an argument, which keys know by its name and its files."""
    resolve(reference)  # so that a mistake in it shows before any job starts
    place, _, name = reference.rpartition(":")
    module = load(Path(place)).__name__ if place.endswith(".py") else place
    return KeyedArgument(reference, f"{name}+{digest_of(module)}")


def key_of(recipe: Any) -> str:
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:12]


def identity_of(arguments: Any) -> Any:
    """Return the arguments as a key sees them."""
    return _resolve(arguments, lambda given: given.identity, lambda component: component.identity)


def values_of(arguments: dict[str, Any]) -> tuple[dict[str, Any], list[Path]]:
    """Return the arguments as plain data for the step, and the files that must exist first."""
    needs: list[Path] = []

    def value_of(given: KeyedArgument) -> Any:
        needs.extend(given.needs)
        return given.value.model_dump() if isinstance(given, EndpointArgument) else given.value

    values = _resolve(arguments, value_of, lambda component: component.packed)
    return values, list(dict.fromkeys(needs))


def _resolve(
    argument: Any, see: Callable[[KeyedArgument], Any], pack: Callable[[Component], Any]
) -> Any:
    if isinstance(argument, KeyedArgument):
        return see(argument)
    if isinstance(argument, ModelArgument):
        return _resolve(argument.source_fields(), see, pack)
    if isinstance(argument, Component):
        return pack(argument)
    if isinstance(argument, BaseModel):
        return argument.model_dump(mode="json")
    if isinstance(argument, dict):
        return {name: _resolve(value, see, pack) for name, value in argument.items()}
    if isinstance(argument, list | tuple):
        return [_resolve(value, see, pack) for value in argument]
    return argument
