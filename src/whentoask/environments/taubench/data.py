"""Read τ-bench's tasks, tool schemas and tables.

Tasks and schemas come in two forms, told apart by suffix: the original's `.py` files, or JSON.
"""

import json
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError

from whentoask.core.errors import UserError, invalid
from whentoask.environments.taubench.database import Records
from whentoask.environments.taubench.literals import task_list, tool_schema

Shape = TypeVar("Shape")


@dataclass(frozen=True)
class Action:
    name: str
    kwargs: dict[str, JsonValue]


class Task(BaseModel):
    """A τ-bench task. Its id is its position in the file."""

    user_id: str
    instruction: str  # for the user alone: the agent has to find it out
    actions: list[Action]  # calls that lead to the right state
    outputs: list[str]  # what the user must be told


class _Function(BaseModel):
    name: str
    description: str
    parameters: dict[str, JsonValue]


class _Schema(BaseModel):
    type: Literal["function"]
    function: _Function


def read_tasks(file: Path) -> list[Task]:
    source = _contents(file)
    tasks = task_list(source, file) if file.suffix == ".py" else _json(source, file)
    return checked(tasks, list[Task], file, "tasks")


def read_tool_schemas(files: Iterable[Path]) -> list[dict[str, Any]]:
    """Read the tools' schemas, in OpenAI's format and in the order given.

    A Python file has one schema, a JSON file a list of them, and a tar file such files.
    """
    schemas: list[dict[str, Any]] = []
    for file, source in (content for given in files for content in _unpacked(given)):
        found = [tool_schema(source, file)] if file.suffix == ".py" else _json(source, file)
        checked(found, list[_Schema], file, "tools")
        schemas += found  # as they were written, since even the order of keys reaches the prompt
    return schemas


def read_table(file: Path, fields: Iterable[str]) -> Records:
    """A missing field is refused now, or else it would pass for the agent's mistake in a call."""
    records = checked(_json(_contents(file), file), Records, file)
    for field in fields:
        for key, record in records.items():
            if field not in record:
                raise UserError(f"{file} is not valid: record '{key}' has no '{field}'.")
    return records


def checked(value: object, shape: type[Shape], source: object, within: str = "") -> Shape:
    try:
        return TypeAdapter(shape).validate_python(value)
    except ValidationError as error:
        raise invalid(source, error, within) from None


def _unpacked(file: Path) -> list[tuple[Path, bytes]]:
    if file.suffix != ".tar":
        return [(file, _contents(file))]
    with tarfile.open(file) as archive:
        members = ((member.name, archive.extractfile(member)) for member in archive)
        return [(file / name, content.read()) for name, content in members if content]


def _contents(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from None


def _json(source: bytes, file: Path) -> Any:
    try:
        return json.loads(source)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not valid JSON: {error}") from None
