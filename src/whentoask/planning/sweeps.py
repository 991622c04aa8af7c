"""A list in a study's settings, where one value belongs, makes a sweep over its values."""

import copy
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import product
from math import prod
from operator import getitem
from typing import Any

from pydantic import ValidationError

from whentoask.core.errors import UserError

MOST_POINTS = 100
# These say what is tested, so a variant could not be compared with the main setting.
FIXED = ("game", "contexts", "episodes", "variants", "sweeps", "ablations", "reply_use", "judge")


def read_sweep(values: Mapping[str, Any], read: Callable[[Any], Any]) -> tuple[Any, dict[str, Any]]:
    """Return the settings with each list's first value, and every other combination by its name."""
    try:
        return read(values), {}
    except ValidationError as error:
        axes = {
            problem["loc"]: list(dict.fromkeys(problem["input"]))
            for problem in error.errors()
            if _lists_values(problem["input"])
            and problem["type"].endswith(("_type", "literal_error"))
            and problem["type"] not in ("model_type", "dict_type")
        }
        if not axes:
            raise
    if (count := prod(map(len, axes.values()))) > MOST_POINTS:
        raise UserError(f"These lists make a sweep of {count} points. The most is {MOST_POINTS}.")
    for place in (place for place in axes if place[0] in FIXED):
        raise UserError(f"`{place[0]}` cannot be swept. Run each value under a --name of its own.")
    points = {}
    for chosen in product(*axes.values()):
        point = dict(zip(axes, chosen, strict=True))
        settings: Any = copy.deepcopy(values)
        for (*within, key), value in point.items():
            reduce(getitem, within, settings)[key] = value
        name = ",".join(f"{'.'.join(map(str, place))}={value}" for place, value in point.items())
        points[name] = read(settings)
    return points.pop(next(iter(points))), points


def _lists_values(given: Any) -> bool:
    return (
        bool(given)
        and isinstance(given, list)
        and not any(isinstance(v, dict | list) for v in given)
    )
