"""How results are stored. Each format carries a version, and none holds benchmark text."""

import operator
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError

from whentoask.core.errors import UserError, invalid
from whentoask.core.step import Statistics

FORMAT = 1  # of every stored file but the manifest

Labels = dict[str, str | int]  # model, method, variant, seed and dataset, where they apply


class NewerFormatError(UserError):
    """A file that a later release wrote. It must not be taken for a damaged one."""


class Versioned(BaseModel):
    format: int = FORMAT


class Arm(BaseModel):
    """One model, as one method and seed have made it."""

    model: str
    method: str
    variant: str  # a sweep point or ablation; empty for the main setting
    seed: int

    @property
    def labels(self) -> dict[str, Any]:
        return self.model_dump(include=set(Arm.model_fields))

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def threshold_key(arm: Arm, dataset: str) -> str:
    """The name under which the statistics of a study's scoring have an arm's threshold."""
    return f"threshold of {arm.model}, {arm.method}, seed {arm.seed}, on {dataset}"


class FileRecord(BaseModel):
    bytes: int
    sha256: str


class Checksums(Versioned):
    """The size and hash of each file that a step or a command wrote."""

    files: dict[str, FileRecord]


class Manifest(Versioned):
    """How one keyed folder came to be."""

    format: int = 2
    key: str
    step: str  # "name@version". Format 1 has "module:function".
    arguments: dict[str, Any]  # as the key saw them: inputs stand as checksums and upstream keys
    code: dict[str, str] | None = None  # only in format 1: the hash of each module's source
    adopted_from: str | None = None  # the key that it had in format 1
    commit: str | None  # ends in "-dirty" if tracked files had changes
    packages: dict[str, str]
    device: str
    threads: int
    seconds: float  # of the attempt that finished
    startup_seconds: float | None = None  # of those, the ones before its first item or update
    peak_memory_mb: int
    peak_gpu_memory_mb: int | None
    statistics: Statistics
    outputs: dict[str, FileRecord] = {}  # by path in the folder. Format 1 has none.


class Run(BaseModel):
    folder: str  # relative to results/<scale>/
    stage: str
    labels: Labels
    manifest: str  # the name of its copy in manifests/


class PluggedIn(BaseModel):
    """What the report needs to know of a user's method, so that it never loads the user's code."""

    label: str
    colour: str
    rank: float
    starts_from: str | None


class Index(Versioned):
    """The runs behind one study's outcomes. The report reads this, and never computes a key."""

    study: str
    scale: str
    settings: dict[str, Any]
    as_shipped: bool  # whether those are the scale's own settings
    runs: list[Run]
    rehearsal: bool = Field(False, exclude_if=operator.not_)
    root: str = Field("", exclude_if=operator.not_)  # the path from the experiment to runs/
    origin: str = Field("", exclude_if=operator.not_)  # stands for the config file, if any
    plugins: dict[str, PluggedIn] = Field({}, exclude_if=operator.not_)
    missing: list[str] = Field([], exclude_if=operator.not_)  # keys of the plan's pieces not yet in
    merged: bool = Field(False, exclude_if=operator.not_)  # and so scored by several jobs
    # Each claim's test as it was when these results were first seen.
    first_tests: dict[str, dict[str, Any]] = Field({}, exclude_if=operator.not_)


Stored = TypeVar("Stored", bound=Versioned)


def read_stored(path: Path, kind: type[Stored]) -> Stored:
    try:
        content = path.read_bytes()
        newest = kind.model_fields["format"].default
        check_format(path, Versioned.model_validate_json(content).format, newest)
        return kind.model_validate_json(content)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        raise invalid(path, error) from None


def check_format(path: Path, version: int, newest: int = FORMAT) -> None:
    if version > newest:
        raise NewerFormatError(
            f"{path} has format {version}, but this whentoask reads {newest}. Upgrade."
        )
