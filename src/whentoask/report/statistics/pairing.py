"""Paired differences between two systems, whose items and labels must be the same for that.

An item is known by its id. Its label is its slice, such as `ambiguous`. An item of a list, such as
a user's file, also has a fingerprint of its text and answers, which may change under the same id.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from whentoask.analysis.intervals import ESTIMATE_COLUMNS, Bootstrap, Estimator
from whentoask.analysis.metrics import Metric
from whentoask.core.files import read_records
from whentoask.core.outcomes import read_outcomes, write_table
from whentoask.core.stored import Run
from whentoask.data.records import Item
from whentoask.planning.arguments import key_of
from whentoask.report.folder import ITEMS
from whentoask.report.statistics.outcome_table import ARM, on_shared_items
from whentoask.report.wording import TRIVIAL

KEY = ["dataset", "item"]
DIFFERENCE_COLUMNS = ["metric", "label", *ESTIMATE_COLUMNS]


def paired(first: pd.DataFrame, second: pd.DataFrame, metrics: Mapping) -> pd.DataFrame:
    """The `second` outcomes less the `first`, for each arm that has a counterpart there."""
    for column in ("model", "method"):  # one that only stands in for another is its counterpart
        only = [set(a[column]) - set(b[column]) for a, b in ((first, second), (second, first))]
        if list(map(len, only)) == [1, 1]:
            first = first.assign(**{column: first[column].replace(only[0].pop(), only[1].pop())})
    before, lines = dict(iter(first.groupby(ARM, sort=False))), []
    for arm, rows in second.groupby(ARM, sort=False):
        if arm in before and arm[2] not in TRIVIAL:
            lines += [[*arm, *gap] for gap in differences(rows, before[arm], metrics)]
    return pd.DataFrame(lines, columns=[*ARM, *DIFFERENCE_COLUMNS])


def differences(
    first: pd.DataFrame, second: pd.DataFrame, metrics: Mapping[str, Metric]
) -> Iterator[tuple]:
    """Yield each metric of the `first` outcomes less that of the `second`, where both have it."""
    sides = on_shared_items(first, second)
    if sides[0].empty:
        return
    bootstrap = Bootstrap(sides[0]["group"])
    both = [(Estimator(bootstrap, rows), np.arange(len(rows))) for rows in sides]
    shared = {
        name: metric
        for name, metric in metrics.items()
        if all(len(side.applies(every, metric)) for side, every in both)
    }
    estimates = (side.estimates(every, shared.values()) for side, every in both)
    for (name, metric), ours, theirs in zip(shared.items(), *estimates, strict=True):
        yield name, metric.label, *ours.minus(theirs).as_row()


def fingerprints_of(splits: Iterable[tuple[str, Path]]) -> pd.DataFrame:
    """Fingerprint the items in these prepared files, each of which has a data set's name."""
    lines = [
        [dataset, item.id, _fingerprint(item)]
        for dataset, file in splits
        for item in read_records(file, Item)
    ]
    return pd.DataFrame(lines, columns=[*KEY, "fingerprint"], dtype=str)


def fingerprints_in(results: Path, runs: Iterable[Run]) -> pd.DataFrame:
    """Fingerprint the tested splits that these runs prepared, where their files are at hand."""
    splits = []
    for run in runs:
        source, split = run.labels.get("source"), run.labels.get("split")
        if split in ("dev", "test") and (file := results / run.folder / "items.jsonl").exists():
            splits.append((str(source) if split == "test" else f"{source}_dev", file))
    return fingerprints_of(splits)


def write_fingerprints(fingerprints: pd.DataFrame, folder: Path) -> None:
    if len(fingerprints):
        write_table(folder / ITEMS, fingerprints)


def read_fingerprints(folder: Path) -> pd.DataFrame:
    return read_outcomes(folder / ITEMS) if (folder / ITEMS).exists() else fingerprints_of([])


def items_in(outcomes: pd.DataFrame, fingerprints: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each item of the outcomes, with its label and any fingerprint."""
    items = outcomes[[*KEY, "slice"]].drop_duplicates(KEY)
    return items.merge(fingerprints, "left", KEY)


def changed(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Return the items that both have by id, and that are not the same in both."""
    both = first.merge(second, on=KEY)
    known = both["fingerprint_x"].notna() & both["fingerprint_y"].notna()
    reworded = known & (both["fingerprint_x"] != both["fingerprint_y"])
    return both.loc[reworded | (both["slice_x"] != both["slice_y"]), KEY]


def are_the_same(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    shared = len(first.merge(second, on=KEY))
    return len(first) == len(second) == shared and changed(first, second).empty


def in_words(items: pd.DataFrame) -> str:
    """Describe what `changed` has found."""
    dataset, item = items.iloc[0]
    count = (items["dataset"] == dataset).sum()
    return (
        f"the labels, text or answers of {dataset} differ in {count:,} of its items, such as {item}"
    )


def _fingerprint(item: Item) -> str:
    exchange = item.clarification and [item.clarification.question, item.clarification.reply]
    return key_of([item.context, item.history, item.question, exchange, item.answers])
