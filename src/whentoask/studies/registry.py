"""The studies that the workflow knows, in the order of the paper, and the plug-ins of a run."""

import re
from collections.abc import Iterator
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

from whentoask.core import plugin_files
from whentoask.core.errors import UserError
from whentoask.planning.benchmark import (
    DECLARATION,
    Declaration,
    ItemRows,
    Method,
    PlotStyle,
    SimulatedUser,
)
from whentoask.planning.config import Config, ModelEntry
from whentoask.studies import apa, bace, colorgrid, controls, infogain, matrix, own, pacific
from whentoask.studies.study import METHODS, SHIPPED_METHODS

STUDIES = {
    module.STUDY.name: module.STUDY
    for module in (pacific, bace, apa, colorgrid, infogain, matrix, controls, own)
}
# Of every method, and of every row that a benchmark adds to theirs.
SHIPPED_STYLES: dict[str, PlotStyle] = {
    name: method.style for name, method in SHIPPED_METHODS.items()
} | {name: look for study in STUDIES.values() for name, look in study.benchmark.styles.items()}

GROUP = "whentoask.plugins"
TRIVIAL = re.compile(r"(never|always|random)_ask|ask_once|do_nothing|rule|shortcut|oracle|optimal")


def install(config: Config) -> list[Method]:
    """Replace any earlier plug-ins by this config's. Return the methods that its files define."""
    from_files = [one for path in config.plugins for one in _of(plugin_files.load(path))]
    installed = [one for entry in entry_points(group=GROUP) for one in _of(entry.load())]
    methods, rows = dict(SHIPPED_METHODS), {}
    taken = {*methods, *SHIPPED_STYLES, *own.BENCHMARKS}
    for declared in [*from_files, *installed]:
        if declared.name in taken or TRIVIAL.fullmatch(declared.name):
            raise UserError(f"A plug-in is called `{declared.name}`, which is taken. Rename it.")
        taken.add(declared.name)
        if isinstance(declared, Method):
            methods[declared.name] = declared
        elif isinstance(declared, ItemRows):
            rows[declared.name] = declared.function
            datasets = config.studies["own"].setdefault("datasets", {})
            is_named = any(
                (source or {}).get("benchmark") == declared.name for source in datasets.values()
            )
            if declared in from_files and not is_named:
                datasets[declared.name] = {"benchmark": declared.name}
        elif isinstance(declared, SimulatedUser):
            config.models[declared.name] = ModelEntry(python=declared.function, studies=[])
    _replace(METHODS, methods)
    _replace(own.PLUGGED_IN, rows)
    return [declared for declared in from_files if isinstance(declared, Method)]


def _of(module: ModuleType) -> Iterator[Declaration]:
    """What a module's decorators declare, and any whole methods that it lists in `METHODS`."""
    defined = (thing for thing in vars(module).values() if callable(thing))
    declared = [
        vars(one)[DECLARATION] for one in defined if DECLARATION in getattr(one, "__dict__", ())
    ]
    if not (declared := declared + list(getattr(module, "METHODS", ()))):
        raise UserError(
            f"{module.__file__} declares no plug-in. Put a decorator of `whentoask.plugins`, "
            "such as `@plugins.reward`, above a function."
        )
    yield from declared


def _replace(table: dict[str, Any], entries: dict[str, Any]) -> None:
    table.clear()
    table.update(entries)
