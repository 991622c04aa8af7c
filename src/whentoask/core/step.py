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
    """The folders of one job, which its step function takes as its first argument.

    `out` is what `output_dir` is to a TRL trainer, except that it appears under the job's key only
    once the step has returned. Checkpoints and other partial work go in `scratch`.
    """

    out: Path
    scratch: Path  # survives a kill, so that the same job can resume; deleted on success
    rehearsal: bool = False  # whether it has only a few items, on which a model may always fail
    stand_ins: bool = False  # whether its models have random weights, and so write only noise


@dataclass(frozen=True)
class Step:
    """One kind of work, such as SFT or scoring. A job is a step with its arguments.

    The step's function takes a `Workspace` and those arguments, writes files, and returns
    `Statistics`. A job's outputs are cached under its key, which is a hash of the step's name, its
    version and the arguments.
    """

    name: str  # starts with its stage: prepare, train, predict or score
    version: int
    function: str  # "module:function", which planning never imports, since it may need torch
    recorder: str | None = None  # "module:Class" of the `Recorder` of what its model writes

    def __str__(self) -> str:
        return _versioned(self.name, self.version, self.function.rpartition(":")[0])

    @property
    def stage(self) -> str:
        return self.name.partition(".")[0]


class Component(Settings):
    """An argument of a step that has methods as well as settings, such as an environment.

    Its fields are its options. It is sent to the job's process as JSON and built again there, and
    the job's key holds its `name`, its `version` and each option that is not at its default.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1

    @property
    def identity(self) -> dict[str, Any]:
        """This object's part of a key. A new option at its default changes no key."""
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
