"""An episode's database, how a tool is called on it, and the tools that both domains have."""

import ast
import hashlib
import json
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any

Record = dict[str, Any]
RecordsById = dict[str, Record]  # by id, in the file's order, on which the tools' outputs depend

# Takes the database, then the agent's arguments by name. Its annotations say what the schema asks
# for; as in the original, arguments are neither checked against them nor converted.
Tool = Callable[..., object]

# Far beyond any sensible argument, and well short of what `json` could not write back.
MAX_NESTING = 50
MAX_INTEGER_BITS = 1024


class Table(Mapping[str, Record]):
    """Look a record up only to read it, since other episodes share it. To change it, `edit` it."""

    def __init__(self, originals: RecordsById) -> None:
        self._originals = originals
        self._own: RecordsById = {}

    def __getitem__(self, key: str) -> Record:
        return self._own[key] if key in self._own else self._originals[key]

    def __iter__(self) -> Iterator[str]:
        return iter(ChainMap(self._own, self._originals))

    def __len__(self) -> int:
        return len(ChainMap(self._own, self._originals))

    def edit(self, key: str) -> Record:
        if key not in self._own:
            self._own[key] = deepcopy(self._originals[key])
        return self._own[key]

    def put(self, key: str, record: Record) -> None:
        self._own[key] = record

    def changes(self) -> RecordsById:
        """The records that are new, or that differ from the originals."""
        return {
            key: record
            for key, record in self._own.items()
            if _canonical(record) != _canonical(self._originals.get(key))
        }


class Database(dict[str, Table]):
    """One episode's tables, by name."""

    def __init__(self, originals: Mapping[str, RecordsById]) -> None:
        super().__init__({name: Table(records) for name, records in originals.items()})

    def changes(self) -> dict[str, RecordsById]:
        return {name: rows for name, table in self.items() if (rows := table.changes())}

    def hash(self) -> str:
        """Covers only the changes, so it compares states that began from the same files."""
        return hashlib.sha256(_canonical(self.changes()).encode()).hexdigest()


def _canonical(value: object) -> str:
    """Blind to the order of keys but, unlike `==`, not to the difference between 1 and 1.0."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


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


def calculate(db: Database, expression: str) -> str:
    return str(round(evaluate(expression), 2))


def get_user_details(db: Database, user_id: str) -> Record:
    return find(db["users"], user_id, "user")


def think(db: Database, thought: str) -> str:
    return ""


def transfer_to_human_agents(db: Database, summary: str) -> str:
    return "Transfer successful"


TOOLS = by_name(calculate, get_user_details, think, transfer_to_human_agents)


def find(records: Table | Record, key: str, kind: str) -> Record:
    if key not in records:
        raise ToolError(f"{kind} not found")
    return records[key]


def edit(table: Table, key: str, kind: str) -> Record:
    find(table, key, kind)
    return table.edit(key)


def payment_method(db: Database, purchase: Record, method_id: str) -> Record:
    """A payment method of whoever owns this order or reservation, ready to be changed."""
    owner = db["users"].edit(purchase["user_id"])
    return find(owner["payment_methods"], method_id, "payment method")


def is_gift_card(method: Record) -> bool:
    return method["source"] == "gift_card"


# The calculator, which walks a syntax tree where the original calls `eval`.

CHARACTERS = frozenset("0123456789+-*/(). ")
MAX_LENGTH = 1000
MAX_DEPTH = 200  # operations inside one another: a sum is as deep as it is long
MAX_POWER_BITS = 2048  # the result must fit a float, which ends at 2**1024

_OPERATIONS: dict[type[ast.AST], Callable[..., float]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}


def evaluate(expression: str) -> float:
    """The value of the expression, or a `ToolError` that says why it has none."""
    if not CHARACTERS.issuperset(expression):
        raise ToolError("invalid characters in expression")
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"expression is longer than {MAX_LENGTH} characters")
    try:
        return float(_value(ast.parse(expression.strip(), mode="eval").body))
    except SyntaxError as error:
        raise ToolError(error.msg) from None
    except (MemoryError, RecursionError):  # how the parser reports its own limits
        raise ToolError("expression is nested too deeply") from None
    except ZeroDivisionError:
        raise ToolError("division by zero") from None
    except OverflowError:
        raise ToolError("result is too large") from None


def _value(node: ast.expr, depth: int = 0) -> float:
    if depth > MAX_DEPTH:
        raise ToolError("expression is nested too deeply")
    match node:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.UnaryOp(sign, operand):
            return _OPERATIONS[type(sign)](_value(operand, depth + 1))
        case ast.BinOp(left, operation, right):
            return _apply(operation, _value(left, depth + 1), _value(right, depth + 1))
    raise ToolError("invalid syntax")


def _apply(operation: ast.operator, left: float, right: float) -> float:
    # Floats overflow at once, but a power of integers would be worked out to its last digit.
    exact_power = isinstance(operation, ast.Pow) and isinstance(right, int) and right > 0
    if exact_power and isinstance(left, int) and (left.bit_length() - 1) * right > MAX_POWER_BITS:
        raise OverflowError
    result = _OPERATIONS[type(operation)](left, right)
    if isinstance(result, complex):
        raise ToolError("result is not a real number")
    return result
