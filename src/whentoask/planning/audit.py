"""The audit: what shortcuts, fitted on a benchmark's training split, make of its test splits."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from whentoask.analysis.decisions import threshold_of
from whentoask.core.step import Component, Statistics, Step, Workspace
from whentoask.planning.arguments import KeyedArgument

AUDIT = Step("prepare.audit", 3, f"{__name__}:audit")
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
    development: KeyedArgument | None  # on which each shortcut gets a threshold


def audit(
    workspace: Workspace, parts: list[tuple[Auditable, Path, dict[str, Path], Path | None]]
) -> Statistics:
    """Write each shortcut's decision on each test item. The best is chosen in training too."""
    import pandas as pd

    from whentoask.analysis.shortcuts import fit_shortcuts
    from whentoask.core.outcomes import write_table

    tables = []
    statistics: Statistics = {}
    for reader, training, tests, development in parts:
        shortcuts = fit_shortcuts(pd.DataFrame(reader.labelled(training)))
        best = max(shortcuts, key=lambda name: shortcuts[name].macro_f1)
        tuning = list(reader.labelled(development)) if development else []
        texts, labels = [one.text for one in tuning], [one.should_ask for one in tuning]
        thresholds = {
            name: threshold_of(zip(fitted.score(texts), labels, strict=True)) if tuning else None
            for name, (fitted, _) in shortcuts.items()
        }
        for dataset, file in tests.items():
            rows = pd.DataFrame(reader.labelled(file)).assign(dataset=dataset)
            for name, (fitted, _) in shortcuts.items():
                scores = fitted.score(list(rows["text"]))
                columns = {"ask_score": scores, "asked": scores > 0, "best": name == best}
                columns["threshold"] = math.nan if thresholds[name] is None else thresholds[name]
                tables.append(rows.drop(columns="text").assign(shortcut=name, **columns))
                statistics.setdefault(f"{name} on {dataset}", fitted.rule)
    decisions = pd.concat(tables).drop_duplicates(["dataset", "item", "shortcut"])
    write_table(workspace.out / FILE, decisions)
    return statistics
