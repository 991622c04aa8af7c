"""The one rule for setting results side by side: their items and labels must be the same.

An item is known by its id. Its label is its slice, such as `ambiguous`. An item of a list, such as
a user's file, also has a fingerprint of its text and answers, which may change under the same id.
"""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from whentoask.core.files import read_records
from whentoask.core.outcomes import read_outcomes, write_table
from whentoask.environments.items.records import Item
from whentoask.planning.jobs import key_of

FILE = "items.parquet"  # beside outcomes.parquet
ITEM = ["dataset", "item"]


def fingerprints_of(splits: Iterable[tuple[str, Path]]) -> pd.DataFrame:
    """Return those of the items in these prepared files, each of which has a data set's name."""
    lines = [
        [dataset, item.id, _fingerprint(item)]
        for dataset, file in splits
        for item in read_records(file, Item)
    ]
    return pd.DataFrame(lines, columns=[*ITEM, "fingerprint"], dtype=str)


def write_fingerprints(fingerprints: pd.DataFrame, folder: Path) -> None:
    if len(fingerprints):
        write_table(folder / FILE, fingerprints)


def read_fingerprints(folder: Path) -> pd.DataFrame:
    return read_outcomes(folder / FILE) if (folder / FILE).exists() else fingerprints_of([])


def items_in(outcomes: pd.DataFrame, fingerprints: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each item of the outcomes, with its label and any fingerprint."""
    items = outcomes[[*ITEM, "slice"]].drop_duplicates(ITEM)
    return items.merge(fingerprints, "left", ITEM)


def changed(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Return the items that both have by id, and that are not the same in both."""
    both = first.merge(second, on=ITEM)
    known = both["fingerprint_x"].notna() & both["fingerprint_y"].notna()
    reworded = known & (both["fingerprint_x"] != both["fingerprint_y"])
    return both.loc[reworded | (both["slice_x"] != both["slice_y"]), ITEM]


def are_the_same(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    shared = len(first.merge(second, on=ITEM))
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
