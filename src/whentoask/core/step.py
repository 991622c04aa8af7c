"""Steps, which are the units of work, and the named parts that a step can be handed.

A key holds the name and the version of each, and no source text. So code may move freely, and
whoever changes what it computes must raise its version. steps.lock makes a test fail until then.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pydantic import model_validator

from whentoask.core.plugin_files import digest_of, reference_to, resolve
from whentoask.core.settings import Settings

Statistics = dict[str, float | str | bool]  # goes into the manifest, so never benchmark text


@dataclass(frozen=True)
class Workspace:
    out: Path  # becomes the job's keyed folder once the step returns
    scratch: Path  # survives a kill, so that the same job can resume; deleted on success
    rehearsal: bool = False  # whether it has only a few items, on which a model may always fail
    stand_ins: bool = False  # whether its models are random, so that all they write is noise


@dataclass(frozen=True)
class Step:
    """A function that takes a `Workspace` and arguments, writes files and returns statistics."""

    name: str  # starts with its stage: prepare, train, predict or score
    version: int
    function: str  # "module:function", which planning never imports, since it may need torch

    def __str__(self) -> str:
        return _versioned(self.name, self.version, self.function.rpartition(":")[0])

    @property
    def stage(self) -> str:
        return self.name.partition(".")[0]


class Component(Settings):
    """An object with behaviour, such as an environment, that can be an argument of a step."""

    name: ClassVar[str]
    version: ClassVar[int] = 1

    @property
    def identity(self) -> dict[str, Any]:
        """What a key holds of it. Adding an option with a default changes no key."""
        options = self.model_dump(mode="json", exclude_defaults=True)
        return {"is": _versioned(self.name, self.version, type(self).__module__), **options}

    @property
    def packed(self) -> dict[str, Any]:
        """Plain data from which another process builds the same object."""
        return {"class": reference_to(type(self)), **self.model_dump(mode="json")}

    @model_validator(mode="wrap")
    @classmethod
    def _unpack(cls, values: Any, validate: Callable[[Any], Any]) -> Any:
        if isinstance(values, dict) and "class" in values:
            options = dict(values)
            return resolve(options.pop("class"))(**options)
        return validate(values)


def _versioned(name: str, version: int, module: str) -> str:
    """A plug-in has no versions to keep, so any edit of its files counts as one."""
    return "+".join(filter(None, [f"{name}@{version}", digest_of(module)]))
