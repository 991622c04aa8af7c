"""Read the data in τ-bench's Python files without running them."""

import ast
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError


def task_list(source: bytes, file: Path) -> list[Any]:
    """The list that a file of tasks assigns, with each `Task(...)` and `Action(...)` as a dict."""
    statements = _parse(source, file).body
    match [node for node in statements if not isinstance(node, ast.Import | ast.ImportFrom)]:
        case [ast.Assign(targets=[ast.Name()], value=ast.List(tasks))]:
            return [_value(task, f"{file}, task {index}") for index, task in enumerate(tasks)]
    raise UserError(f"{file} should hold only imports and one assignment of a list of tasks.")


def tool_schema(source: bytes, file: Path) -> Any:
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
