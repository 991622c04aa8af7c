"""A user's data set as a benchmark. It is read while planning, so that mistakes show at once."""

from pathlib import Path
from typing import Any

from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.environments.items.benchmark import ItemBenchmark, write_split
from whentoask.environments.items.reading.layout import Layout
from whentoask.environments.items.reading.stored import stored
from whentoask.environments.items.records import Item
from whentoask.planning.jobs import Given, Job
from whentoask.planning.planner import Planner
from whentoask.planning.workload import CHARACTERS_PER_TOKEN, Trial

SPLIT = Step("prepare.user_file", 1, f"{__name__}:split")


class UserFile(ItemBenchmark):
    def __init__(self, planner: Planner, settings: Any, name: str, layout: Layout) -> None:
        super().__init__(planner, settings, name)
        self.folder, self.summary = stored(layout)
        self.splits, self.lacks = list(self.summary.splits), self.summary.lacks
        planner.notices += [f"{name}: {caution}" for caution in self.summary.cautions]

    def prepare(self, split: str, take: int | None) -> Job:
        file = Given(str(self.folder / f"{split}.jsonl"), self.summary.splits[split].digest)
        name = f"{self.name}_{split}"
        return self.planner.job(SPLIT, name, file=file, columns=None, name=split, take=take)

    def size(self, split: str) -> tuple[int, float]:
        found = self.summary.splits[split]
        return found.items, 20 + found.characters / CHARACTERS_PER_TOKEN

    def trial(self) -> Trial:
        posed = self.environment.posed(self.summary.longest, self.environment.may_ask)
        chats = [query.history + query.exchange[:-1] for query in posed]
        return Trial(chats, room=2 * self.settings.max_new_tokens + 30)  # with a needless question


def split(
    workspace: Workspace, file: Path, columns: None, name: str, take: int | None
) -> Statistics:
    """`columns` and `name` stand in the keys that earlier releases gave these jobs."""
    return write_split(workspace, list(read_records(file, Item)), take)
