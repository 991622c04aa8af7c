"""Holm's adjustment, in the form that gives each claim of a family a level for its interval."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from whentoask.analysis import LEVEL

Test = TypeVar("Test")


def holm_level(undecided: int) -> float:
    return 1 - (1 - LEVEL) / max(undecided, 1)


def holm_levels(tests: Iterable[Test], decides: Callable[[Test, float], bool]) -> dict[Test, float]:
    """Return the level at which each test is decided, or else the last at which it was tried.

    Those that are left share the error rate. Each that is decided leaves more of it to the others.
    """
    left, levels = list(tests), dict[Test, float]()
    while left:
        level = holm_level(len(left))
        levels |= dict.fromkeys(left, level)
        if left == (left := [test for test in left if not decides(test, level)]):
            break
    return levels
