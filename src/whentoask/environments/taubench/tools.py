"""How a tool is called, and what the agent reads when it fails."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from whentoask.environments.taubench.database import Database

# Takes the database, then the agent's arguments by name. Its annotations say what the schema asks
# for; as in the original, arguments are neither checked against them nor converted.
Tool = Callable[..., object]

# Far beyond any sensible argument, and well short of what `json` could not write back.
MAX_NESTING = 50
MAX_INTEGER_BITS = 1024


class ToolError(Exception):
    """A check has failed. The agent reads the message, and the episode goes on."""


class CrashError(Exception):
    """The original would crash here, which scores the episode 0."""


def by_name(*tools: Tool) -> dict[str, Tool]:
    return {tool.__name__: tool for tool in tools}


def call(tools: Mapping[str, Tool], db: Database, name: str, arguments: Mapping[str, Any]) -> str:
    """The text that the agent gets back. Whatever the arguments, only `CrashError` is raised."""
    if name not in tools:
        return f"Unknown action {name}"
    try:
        result = tools[name](db, **_copy(arguments))
        return result if isinstance(result, str) else json.dumps(result)
    except CrashError:
        raise
    except Exception as error:  # an unchecked argument can fail in any way
        return f"Error: {error}"


def _copy(value: Any, nesting: int = 0) -> Any:
    """Tools alter and store their arguments, which belong to a transcript or a task."""
    if nesting > MAX_NESTING:
        raise ToolError(f"arguments are nested more than {MAX_NESTING} deep")
    if isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
        raise ToolError("a number in the arguments is too large")
    if isinstance(value, Mapping):
        return {key: _copy(item, nesting + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy(item, nesting + 1) for item in value]
    return value
