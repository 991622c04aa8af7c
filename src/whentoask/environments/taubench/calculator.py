"""Python's arithmetic without `eval`, within limits that keep every expression quick."""

import ast
import operator
from collections.abc import Callable

from whentoask.environments.taubench.tools import ToolError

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
