"""How methods and numbers are written, wherever they appear."""

import math
from collections.abc import Iterable

from whentoask.planning.benchmark import Look
from whentoask.studies import registry

# Policies without a model come last, and are grey.
_WITHOUT_MODEL = {
    "do_nothing": Look("Do nothing", "#BBBBBB", 1000),
    "never_ask": Look("Never ask", "#BBBBBB", 1010),
    "ask_once": Look("Ask once", "#555555", 1020),
    "always_ask": Look("Always ask", "#555555", 1030),
    "random_ask": Look("Ask at random", "#555555", 1040),
    "rule": Look("Rule, no model", "#555555", 1050),
    "oracle": Look("Ask when needed", "#000000", 1060),
    "optimal": Look("Reward-optimal", "#000000", 1070),
}
LOOKS = dict(sorted((registry.LOOKS | _WITHOUT_MODEL).items(), key=lambda pair: pair[1].rank))
METHODS = {name: look.label for name, look in LOOKS.items()}
TRIVIAL = ("never_ask", "ask_once", "always_ask", "random_ask", "rule", "oracle", "optimal")
# What a method must beat: policies that decide without a model, and without the item's label.
BARS_TO_CLEAR = (
    "do_nothing",
    "never_ask",
    "direct",
    "no_clarifier",
    "ask_once",
    "always_ask",
    "random_ask",
    "rule",
)
VERDICTS = ("reproduced", "supported", "contradicted", "inconclusive", "not run")
SOURCES = {
    "verified": "checked against the authors' own material",
    "summary": "from a summary of the paper",
    "third_party": "from third-party notes on the paper",
    "ours": "our own claim",
}
NOTHING = "\N{EN DASH}"


def number(value: float) -> str:
    return NOTHING if math.isnan(value) else f"{value:z.2f}"


def with_interval(value: float, low: float, high: float) -> str:
    return NOTHING if math.isnan(value) else f"{number(value)} [{number(low)}, {number(high)}]"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
