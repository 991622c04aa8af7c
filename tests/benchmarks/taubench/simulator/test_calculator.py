"""The agent's calculator agrees with Python on arithmetic, and refuses all else at once."""

import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whentoask.benchmarks.taubench.simulator.tools import ToolError, evaluate

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (" 1 + 2 * 3 ", 7),
        ("-3**2", -9),
        ("2**3**2", 512),
        ("2**-1", 0.5),
        ("-7 // 2", -4),
        (".25 * 8.", 2),
        ("10**400 // 10**399", 10),
        ("(-1)**(10**30) + 0**(10**30)", 1),
        ("+".join(["1"] * 200), 200),
    ],
)
def test_known_values(expression, value):
    assert evaluate(expression) == value


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("abs(1)", "^invalid characters in expression$"),
        ("1\n", "^invalid characters in expression$"),
        ("", "syntax"),
        ("2(3)", "syntax"),
        ("...", "syntax"),
        ("1 // 0", "division by zero"),
        ("(-1)**.5", "not a real number"),
        ("9**9**9**9", "too large"),
        ("(((9**99)**99)**99)**99", "too large"),
        ("9.**999", "too large"),
        ("*".join(["3**2048"] * 125), "too large"),
        ("1" * 10**5, "longer than 1000"),
        ("-" * 999 + "1", "nested"),
        ("(" * 499 + "1" + ")" * 499, "nested"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals_are_quick(expression, complaint):
    start = time.process_time()
    with pytest.raises(ToolError, match=complaint):
        evaluate(expression)
    assert time.process_time() - start < 0.5


def combined(parts):
    operators = st.sampled_from(["+", "-", "*", "/", "//", " * -"])
    chain = st.tuples(parts, operators, parts).map("".join)
    return chain | chain.map("({})".format) | chain.map("({})**2".format)


numbers = st.integers(0, 999).map(str) | st.integers(0, 99999).map(lambda cents: str(cents / 100))


@seeded
@given(st.recursive(numbers, combined, max_leaves=6))
def test_it_agrees_with_python(expression):
    try:
        expected = float(eval(expression))
    except ZeroDivisionError:
        with pytest.raises(ToolError, match="division by zero"):
            evaluate(expression)
    else:
        assert evaluate(expression) == expected


@seeded
@given(st.lists(st.sampled_from(["**", "999", *"019+-*/(). "])).map("".join))
def test_anything_else_is_a_number_or_a_refusal(expression):
    with suppress(ToolError):
        assert isinstance(evaluate(expression), float)
