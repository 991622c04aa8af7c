"""The audit: what shortcuts, fitted on a benchmark's training split, make of its test splits."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from whentoask.core.step import Component, Statistics, Step, Workspace
from whentoask.planning.arguments import KeyedArgument

AUDIT = Step("prepare.audit", 2, f"{__name__}:audit")
FILE = "audit.parquet"


class Labelled(NamedTuple):
    item: str
    group: str
    text: str  # what the decision is about
    should_ask: bool


class Auditable(Component):
    @abstractmethod
    def labelled(self, file: Path) -> Iterable[Labelled]:
        """The items of a prepared split, under the ids that they have in the outcomes."""


class Audit(NamedTuple):
    reader: Auditable
    training: KeyedArgument
    tests: Mapping[str, KeyedArgument]  # by data set


def audit(workspace: Workspace, parts: list[tuple[Auditable, Path, dict[str, Path]]]) -> Statistics:
    """Write each shortcut's decision on each test item. The best is chosen in training too."""
    import pandas as pd

    from whentoask.analysis.shortcuts import fit_shortcuts
    from whentoask.core.outcomes import write_table

    tables = []
    statistics: Statistics = {}
    for reader, training, tests in parts:
        shortcuts = fit_shortcuts(pd.DataFrame(reader.labelled(training)))
        best = max(shortcuts, key=lambda name: shortcuts[name].macro_f1)
        for dataset, file in tests.items():
            rows = pd.DataFrame(reader.labelled(file)).assign(dataset=dataset)
            for name, (fitted, _) in shortcuts.items():
                scores = fitted.score(list(rows["text"]))
                columns = {"ask_score": scores, "asked": scores > 0, "best": name == best}
                tables.append(rows.drop(columns="text").assign(shortcut=name, **columns))
                statistics.setdefault(f"{name} on {dataset}", fitted.rule)
    decisions = pd.concat(tables).drop_duplicates(["dataset", "item", "shortcut"])
    write_table(workspace.out / FILE, decisions)
    return statistics
