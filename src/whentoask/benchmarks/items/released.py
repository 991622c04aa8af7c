"""A benchmark that is a released data set, read just as a user's own would be."""

import json
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

from whentoask.benchmarks.items.benchmark import ItemBenchmark, ItemSettings, write_split
from whentoask.core.files import write_text
from whentoask.core.plugin_files import reference_to, resolve
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.data.items.dataset import read_dataset
from whentoask.data.items.layout import Layout
from whentoask.data.odd_rows import OddRows
from whentoask.data.records import Item
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.benchmark import Feature
from whentoask.planning.jobs import Job, Planner

DEMO = Step("prepare.released_demo", 1, f"{__name__}:invent")
READ = Step("prepare.released", 1, f"{__name__}:read")
DEMO_ROWS = {"train": 40, "test": 16}
DEV_SHARE = 0.15  # of the training groups, where the data set has a test file and no dev file


class Released(ItemBenchmark):
    layout: ClassVar[Layout]  # what a user would give as options
    sizes_of: ClassVar[dict[str, int]]  # for estimates, by split or else by file
    tokens: ClassVar[float]  # of an item
    has_readings: ClassVar[bool] = False  # replies, and the answers that follow them
    has_copies: ClassVar[bool] = False  # the same wording in several groups, which is tested once

    def __init__(self, planner: Planner, settings: ItemSettings, name: str) -> None:
        super().__init__(planner, settings, name)
        self.other_files: dict[str, str] = {}  # that the config names in place of its `files`
        if not self.has_readings:
            self.lacks = {Feature.READINGS: Feature.READINGS.value}

    @abstractmethod
    def files(self) -> dict[str, str]:
        """Names in config/data.yaml, by split. Under "", one file has all the splits."""

    @staticmethod
    @abstractmethod
    def invented(number: int) -> dict[str, Any]:
        """A row of demo data, in the released form."""

    @staticmethod
    def flattened(row: dict[str, Any]) -> dict[str, Any]:
        """The row with any fields that have to be computed."""
        return row

    @staticmethod
    def amended(items: list[Item], files: dict[str, Path], odd: OddRows) -> list[Item]:
        """The items with whatever no option can express."""
        return items

    def prepare(self, split: str, take: int | None) -> Job:
        kind = KeyedArgument(
            reference_to(type(self)), [type(self).name, self.layout.model_dump(mode="json")]
        )
        if self.planner.invents_data:
            demo = self.planner.job(DEMO, f"{self.name}_demo", kind=kind)
            files = {part: demo.output(f"{part}.jsonl") for part in DEMO_ROWS}
        else:
            names = self.other_files or self.files()
            files = {part: self.planner.data(name) for part, name in names.items()}
        name, once = f"{self.name}_{split}", self.has_copies and split == "test"
        return self.planner.job(
            READ, name, kind=kind, files=files, split=split, take=take, once=once
        )

    def size(self, split: str) -> tuple[int, float]:
        if self.planner.invents_data:
            return DEMO_ROWS.get(split, 6), 30
        if split in self.sizes_of:
            return self.sizes_of[split], self.tokens
        files = self.other_files or self.files()
        shares = {} if "dev" in files else {"train": 1 - DEV_SHARE, "dev": DEV_SHARE}
        whole = self.sizes_of.get(files.get(split) or files["train"], super().size(split)[0])
        return round(shares.get(split, 1) * whole), self.tokens


def invent(workspace: Workspace, kind: str) -> Statistics:
    start = 0
    for split, count in DEMO_ROWS.items():
        rows = map(resolve(kind).invented, range(start, start := start + count))
        write_text(
            workspace.out / f"{split}.jsonl", "".join(json.dumps(row) + "\n" for row in rows)
        )
    return {"rows": start}


def read(
    workspace: Workspace,
    kind: str,
    files: dict[str, Path],
    split: str,
    take: int | None,
    once: bool = False,
) -> Statistics:
    benchmark, odd = resolve(kind), OddRows()
    parts = {part: files[part] for part in ("train", "dev", "test") if part in files}
    dataset = read_dataset(
        benchmark.layout.model_copy(update={"splits": parts, "path": files.get("")}),
        benchmark.flattened,
        odd,
    )
    splits = dataset.splits
    if once:
        splits["test"] = [item for item in splits["test"] if item.id not in dataset.copies]
    if not splits["dev"]:
        apart = set(_first_groups(splits["train"]))
        splits["dev"] = [item for item in splits["train"] if item.group in apart]
        splits["train"] = [item for item in splits["train"] if item.group not in apart]
    items = benchmark.amended(splits[split], files, odd)
    return write_split(workspace, items, take) | odd.statistics


def _first_groups(items: Iterable[Item]) -> list[str]:
    groups = list(dict.fromkeys(item.group for item in items))
    return groups[: round(DEV_SHARE * len(groups))]
