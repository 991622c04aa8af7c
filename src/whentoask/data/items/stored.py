"""A data set that has been read is kept, so that a run's many processes parse it only once."""

import heapq
import os
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from whentoask.core.files import atomic, write_records, write_text
from whentoask.core.layout import RESOURCES, RUN, __version__, located
from whentoask.data.items.dataset import Dataset, read_own_dataset
from whentoask.data.items.layout import Layout
from whentoask.data.records import Item
from whentoask.data.sheets import check_size
from whentoask.planning.arguments import function_argument, key_of
from whentoask.planning.benchmark import Feature
from whentoask.planning.downloads import checksum

READER_VERSION = 4
LONGEST_TRIED = 20


class SplitSummary(BaseModel):
    # Keys know a split by its items. Saving it again, or editing another split, reruns nothing.
    digest: str
    items: int
    characters: float  # of an item, on average


class Summary(BaseModel):
    """All that planning needs to know."""

    splits: dict[str, SplitSummary]  # those that have items
    longest: list[Item]
    lacks: dict[Feature, str]
    cautions: list[str]


def stored(layout: Layout) -> tuple[Path, Summary]:
    """Return the folder that has each split as `<split>.jsonl`, and the data set's summary."""
    files = [located(path) for path in (layout.path, *layout.splits.values()) if path]
    for file in files:
        check_size(file)
    contents = [checksum(file, "sha256") for file in files]
    contents += [function_argument(layout.function).identity] if layout.function else []
    recipe = [__version__, READER_VERSION, layout.model_dump(mode="json"), contents]
    folder = RESOURCES / "parsed" / key_of(recipe)
    file = folder / "summary.json"
    kept = Summary.model_validate_json(file.read_bytes()) if file.exists() else None
    # A plug-in may read anything, so each command calls it again. A run's jobs take what it gave.
    if kept and (not layout.function or RUN in os.environ):
        return folder, kept
    dataset = read_own_dataset(layout)
    if (summary := summarised(dataset)) != kept:
        with atomic(folder) as draft:
            for name, items in dataset.splits.items():
                write_records(draft / f"{name}.jsonl", items)
            write_text(draft / file.name, summary.model_dump_json())
    return folder, summary


def summarised(dataset: Dataset) -> Summary:
    splits = {
        name: SplitSummary(
            digest=key_of([item.model_dump() for item in items]),
            items=len(items),
            characters=fmean(map(_characters, items[:1000])),
        )
        for name, items in dataset.splits.items()
        if items
    }
    longest = heapq.nlargest(LONGEST_TRIED, dataset.items, _characters)
    return Summary(
        splits=splits, longest=longest, lacks=lacking(dataset), cautions=[*cautions(dataset)]
    )


def lacking(dataset: Dataset) -> dict[Feature, str]:
    """Return the features that the data set has no rows for, each with the rows that it needs."""
    train = dataset.splits["train"]
    ambiguous = [item for item in train if item.clarification]
    lacks = {}
    if not (train or dataset.splits["dev"]):
        lacks[Feature.TUNING_QUESTIONS] = "train or dev rows, on which to choose its threshold"
    if not any(item.answers or item.decision_only for item in ambiguous):
        lacks[Feature.PREFERENCES] = "ambiguous training rows with an `answer`, to prefer asking to"
    if all(item.ends_with_asking for item in ambiguous):
        lacks[Feature.READINGS] = "ambiguous training rows with a `reply`, and the answer after it"
    if len(ambiguous) in (0, len(train)):
        lacks[Feature.DEMONSTRATIONS] = "both clear and ambiguous training rows"
    if len(ambiguous) == len(train):
        lacks[Feature.CLEAR_QUESTIONS] = "clear training rows"
    return lacks


def cautions(dataset: Dataset) -> Iterator[str]:
    kinds = {item.clarification is None for item in dataset.splits["test"]}
    if len(kinds) == 1:
        absent = "ambiguous" if True in kinds else "clear"
        yield f"The test split has no {absent} item, so no policy's macro F1 can pass 0.5."
    yield from dataset.remarks


def _characters(item: Item) -> int:
    earlier = sum(len(turn["content"]) for turn in item.history)
    return len(item.context) + earlier + len(item.self_contained)
