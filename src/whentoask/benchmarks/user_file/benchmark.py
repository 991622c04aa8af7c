"""A user's file as a benchmark. It is read while planning, so that mistakes show at once."""

import heapq
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from whentoask.benchmarks.user_file.reader import Dataset, read_dataset
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.environments.items.benchmark import ItemBenchmark, write_split
from whentoask.environments.items.environment import Items
from whentoask.environments.items.records import Item
from whentoask.planning.benchmark import Feature
from whentoask.planning.jobs import Given, Job, key_of
from whentoask.planning.planner import Planner
from whentoask.planning.workload import CHARACTERS_PER_TOKEN, Trial

SPLIT = Step("prepare.user_file", 1, f"{__name__}:split")
LONGEST_TRIED = 20


class UserFile(ItemBenchmark):
    def __init__(
        self, planner: Planner, settings: Any, name: str, path: Path, columns: dict[str, str]
    ) -> None:
        super().__init__(planner, settings, name)
        self.path, self.columns = path, columns
        self.dataset = read_dataset(path, columns)
        self.splits = [split for split, items in self.dataset.splits.items() if items]
        self.lacks = lacking(self.dataset)
        # Keys know a split by its items, so saving the file again, or editing another split,
        # reruns nothing.
        self.digests = {
            split: key_of([item.model_dump() for item in items])
            for split, items in self.dataset.splits.items()
        }
        planner.notices += [f"{name}: {caution}" for caution in cautions(self.dataset)]

    def prepare(self, split: str, take: int | None) -> Job:
        file, columns = Given(str(self.path), self.digests[split]), Given(self.columns)
        name = f"{self.name}_{split}"
        return self.planner.job(SPLIT, name, file=file, columns=columns, name=split, take=take)

    def size(self, split: str) -> tuple[int, float]:
        items = self.dataset.splits[split]
        return len(items), 20 + fmean(map(_characters, items[:1000])) / CHARACTERS_PER_TOKEN

    def trial(self) -> Trial:
        longest = heapq.nlargest(LONGEST_TRIED, self.dataset.items, _characters)
        posed = Items().posed(longest, Items.may_ask)
        chats = [query.history + query.exchange[:-1] for query in posed]
        return Trial(chats, room=2 * self.settings.max_new_tokens + 30)  # with a needless question


def split(
    workspace: Workspace, file: Path, columns: dict[str, str], name: str, take: int | None
) -> Statistics:
    return write_split(workspace, read_dataset(file, columns).splits[name], take)


def lacking(dataset: Dataset) -> dict[Feature, str]:
    """The features that the data set has no rows for, each with the rows that it would need."""
    train = dataset.splits["train"]
    ambiguous = [item for item in train if item.clarification]
    lacks = {}
    if not (train or dataset.splits["dev"]):
        lacks[Feature.TUNING_QUESTIONS] = "train or dev rows, on which to choose its threshold"
    if not any(item.answers for item in ambiguous):
        lacks[Feature.PREFERENCES] = "ambiguous training rows with an `answer`, to prefer asking to"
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
    if dataset.ignored:
        yield f"Not used: {', '.join(dataset.ignored)}. A column can be mapped to one of ours."


def _characters(item: Item) -> int:
    return len(item.context) + len(item.self_contained)
