"""The one rule for setting results side by side: their items and labels must be the same.

An item is known by its id. Its label is its slice, such as `ambiguous`. An item of a list, such as
a user's file, also has a fingerprint of its text and answers, which may change under the same id.
"""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from whentoask.core.files import read_records
from whentoask.core.outcomes import read_outcomes, write_table
from whentoask.core.stored import Run
from whentoask.data.records import Item
from whentoask.planning.jobs import key_of
from whentoask.report.folder import ITEMS

KEY = ["dataset", "item"]


def fingerprints_of(splits: Iterable[tuple[str, Path]]) -> pd.DataFrame:
    """Return those of the items in these prepared files, each of which has a data set's name."""
    lines = [
        [dataset, item.id, _fingerprint(item)]
        for dataset, file in splits
        for item in read_records(file, Item)
    ]
    return pd.DataFrame(lines, columns=[*KEY, "fingerprint"], dtype=str)


def fingerprints_in(results: Path, runs: Iterable[Run]) -> pd.DataFrame:
    """The same of the tested splits that these runs prepared, where their files are at hand."""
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
