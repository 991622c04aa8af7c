"""A job is a step with its arguments. Its key, a hash of both, names the folder that it writes.

So a job has to run exactly when that folder is missing or damaged, whatever the timestamps say.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from whentoask.core.plugin_files import digest_of, load, resolve
from whentoask.core.step import Component, Step
from whentoask.core.stored import Labels
from whentoask.planning.keys import as_keyed
from whentoask.planning.workload import Usage, Workload

MANIFEST = "manifest.json"
SERVED = ("endpoint", "sampler")  # the keys of a model that may come with a server


@dataclass(frozen=True)
class KeyedArgument:
    """An argument that the step and the key see differently, such as a file and its checksum."""

    value: Any
    identity: Any = None  # None for what cannot change a result
    needs: tuple[Path, ...] = ()  # the files that must exist first


class Job:
    def __init__(
        self,
        results: Path,
        study: str,
        step: Step,
        name: str,
        arguments: dict[str, Any],
        labels: Labels,
    ) -> None:
        self.study, self.step, self.stage, self.labels = study, step, step.stage, labels
        self.needs: list[Path] = []
        self.workload: Workload = {}
        self.kind = step.name  # jobs of one kind need the same of a machine. The planner adds more.
        self.values = _resolve(arguments, self._value, lambda component: component.packed)
        keyed_step, self.identity = as_keyed(str(step), identity_of(arguments))
        self.key = key_of([keyed_step, self.identity])

        self.name = f"{name}-{self.key}"
        self.folder = results / "runs" / self.stage / study / self.name
        self.manifest = self.folder / MANIFEST
        self.log = results / "logs" / self.stage / study / f"{self.name}.log"
        # Outside the folder, which Snakemake clears when it starts a job again. Two studies may
        # have the same job, and run it at once.
        self.scratch = results / "checkpoints" / f"{self.name}-{study}"

    def __str__(self) -> str:
        model = f" ({self.labels['model']})" if "model" in self.labels else ""
        return f"{self.stage} {self.study}/{self.name}{model}"

    @property
    def models(self) -> dict[str, dict[str, Any]]:
        """The arguments that are a `ModelSource`."""
        values = self.values.items()
        return {
            role: source
            for role, source in values
            if isinstance(source, dict) and "thinking" in source
        }

    @property
    def servers(self) -> dict[str, dict[str, Any]]:
        """The servers that the job starts for itself, by the model that each serves."""
        endpoints = [source.get(key, {}) for source in self.models.values() for key in SERVED]
        return {
            endpoint["model"]: endpoint["server"] for endpoint in endpoints if "server" in endpoint
        }

    @property
    def only_calls(self) -> bool:
        """Whether it does nothing but wait for others' servers, so that queueing would be waste."""
        endpoints = [source.get("endpoint") for source in self.models.values()]
        remote = [endpoint and not endpoint["python"] for endpoint in endpoints]
        return bool(remote) and all(remote) and not self.servers

    def costs(self, **usage: Usage) -> Self:
        """Record roughly what the job asks of each model, by the argument that holds it."""
        self.workload |= usage
        return self

    def output(self, file: str = "") -> KeyedArgument:
        """Return one of this job's files, or its folder, as an argument for another job."""
        return KeyedArgument(str(self.folder / file), f"{self.key}/{file}", needs=(self.manifest,))

    def wait_for(self, other: "Job") -> None:
        """Start only once that job has finished. This changes no key."""
        self._value(other.output())

    def _value(self, given: KeyedArgument) -> Any:
        self.needs += [path for path in given.needs if path not in self.needs]
        return given.value


def function_argument(reference: str) -> KeyedArgument:
    """A user's function as an argument. A key knows it by its name and its files' content."""
    resolve(reference)  # so that a mistake in it shows before any job starts
    place, _, name = reference.rpartition(":")
    module = load(Path(place)).__name__ if place.endswith(".py") else place
    return KeyedArgument(reference, f"{name}+{digest_of(module)}")


def key_of(recipe: Any) -> str:
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:12]


def identity_of(arguments: Any) -> Any:
    """The arguments as a key sees them."""
    return _resolve(arguments, lambda given: given.identity, lambda component: component.identity)


def _resolve(
    argument: Any, see: Callable[[KeyedArgument], Any], pack: Callable[[Component], Any]
) -> Any:
    if isinstance(argument, KeyedArgument):
        return see(argument)
    if isinstance(argument, Component):
        return pack(argument)
    if isinstance(argument, BaseModel):
        return argument.model_dump(mode="json")
    if isinstance(argument, dict):
        return {name: _resolve(value, see, pack) for name, value in argument.items()}
    if isinstance(argument, list | tuple):
        return [_resolve(value, see, pack) for value in argument]
    return argument
