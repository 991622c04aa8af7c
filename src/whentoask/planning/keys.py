"""Where a key spells a step's arguments otherwise than the step's function does.

A key that changes makes users compute again what they have stored. So when an argument is renamed
or added and the output stays the same, the step gets a row in this table, and the science stays
free of it. keys.lock fails a test if any shipped key changes.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Arguments = dict[str, Any]


class Spelling(NamedTuple):
    renamed: Mapping[str, str] = {}  # an argument's name in the key, by its name in the function
    omitted_at: Mapping[str, Any] = {}  # arguments that the key leaves out while they have a value
    other: Callable[[str, Arguments], tuple[str, Arguments]] = lambda step, given: (step, given)


SPELLINGS: dict[str, Spelling] = {}


def as_keyed(step: str, arguments: Arguments) -> tuple[str, Arguments]:
    """Return the step's "name@version" and its arguments' identities, as the key holds them."""
    spelling = SPELLINGS.get(step.partition("@")[0], Spelling())
    kept = {
        spelling.renamed.get(name, name): value
        for name, value in arguments.items()
        if (name, value) not in spelling.omitted_at.items()
    }
    return spelling.other(step, kept)
