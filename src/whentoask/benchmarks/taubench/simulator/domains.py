"""Read a domain's tasks, tool schemas and tables, without running τ-bench's Python files.

Tasks and schemas come in two forms, told apart by suffix: the original's `.py` files, or JSON.
"""

import ast
import json
import tarfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError

from whentoask.benchmarks.taubench.simulator import airline, retail
from whentoask.benchmarks.taubench.simulator.tools import RecordsById, Tool
from whentoask.core.errors import UserError, invalid, unknown

Shape = TypeVar("Shape")

TOOLS = {"airline": airline.TOOLS, "retail": retail.TOOLS}
TABLES: dict[str, Mapping[str, tuple[str, ...]]] = {
    "airline": airline.TABLES,
    "retail": retail.TABLES,
}


@dataclass(frozen=True)
class Domain:
    """Read it once: any number of episodes can share it, and none changes it."""

    name: str
    tools: Mapping[str, Tool] = field(repr=False)
    tables: Mapping[str, RecordsById] = field(repr=False)


@dataclass(frozen=True)
class Action:
    name: str
    kwargs: dict[str, JsonValue]


class DomainTask(BaseModel):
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


def read_domain(name: str, files: Mapping[str, Path]) -> Domain:
    """Read a domain. `files` gives the JSON file of each of its tables."""
    needed = _tables_of(name)
    if missing := [table for table in needed if table not in files]:
        raise UserError(f"The {name} domain needs a file for each of: {', '.join(missing)}.")
    tables = {table: read_table(files[table], fields) for table, fields in needed.items()}
    return Domain(name, TOOLS[name], tables)


def read_folder(folder: Path, name: str) -> tuple[Domain, list[DomainTask]]:
    """A domain and its test tasks, from `<name>/<table>.json` and `<name>/tasks_test.json`."""
    files = {table: folder / name / f"{table}.json" for table in _tables_of(name)}
    return read_domain(name, files), read_tasks(folder / name / "tasks_test.json")


def read_tasks(file: Path) -> list[DomainTask]:
    source = _contents(file)
    tasks = _task_list(source, file) if file.suffix == ".py" else _json(source, file)
    return checked(tasks, list[DomainTask], file, "tasks")


def read_tool_schemas(files: Iterable[Path]) -> list[dict[str, Any]]:
    """Read the tools' schemas, in OpenAI's format and in the order given.

    A Python file has one schema, a JSON file a list of them, and a tar file such files.
    """
    schemas: list[dict[str, Any]] = []
    for file, source in (content for given in files for content in _unpacked(given)):
        written = [_tool_schema(source, file)] if file.suffix == ".py" else _json(source, file)
        checked(written, list[_Schema], file, "tools")
        schemas += written  # as they were written, since even the order of keys reaches the prompt
    return schemas


def read_table(file: Path, fields: Iterable[str]) -> RecordsById:
    """A missing field is refused now, or else it would pass for the agent's mistake in a call."""
    records = checked(_json(_contents(file), file), RecordsById, file)
    for name in fields:
        for key, record in records.items():
            if name not in record:
                raise UserError(f"{file} is not valid: record '{key}' has no '{name}'.")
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


def _tables_of(name: str) -> Mapping[str, tuple[str, ...]]:
    if name not in TABLES:
        raise UserError(unknown("domain", name, TABLES))
    return TABLES[name]


def _task_list(source: bytes, file: Path) -> list[Any]:
    """The list that a file of tasks assigns, with each `Task(...)` and `Action(...)` as a dict."""
    statements = _parse(source, file).body
    match [node for node in statements if not isinstance(node, ast.Import | ast.ImportFrom)]:
        case [ast.Assign(targets=[ast.Name()], value=ast.List(tasks))]:
            return [_value(task, f"{file}, task {index}") for index, task in enumerate(tasks)]
    raise UserError(f"{file} should hold only imports and one assignment of a list of tasks.")


def _tool_schema(source: bytes, file: Path) -> Any:
    """The literal that the `get_info` function in a tool's file returns."""
    functions = [
        node
        for node in ast.walk(_parse(source, file))
        if isinstance(node, ast.FunctionDef) and node.name == "get_info"
    ]
    match functions:
        case [ast.FunctionDef(body=[*_, ast.Return(ast.expr() as schema)])]:
            return _value(schema, f"{file}, get_info")
    raise UserError(f"{file} should have one function get_info, which returns the tool's schema.")


def _parse(source: bytes, file: Path) -> ast.Module:
    try:
        return ast.parse(source, filename=file.name)
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        raise UserError(f"{file} is not valid Python: {error}") from None


def _value(node: ast.expr, place: str) -> Any:
    match node:
        case ast.List(items):
            return [_value(item, place) for item in items]
        case ast.Call(ast.Name("Task" | "Action"), [], fields) if all(f.arg for f in fields):
            return {field.arg: _value(field.value, place) for field in fields}
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise UserError(f"{place}: the value on line {node.lineno} is not a literal.") from None
