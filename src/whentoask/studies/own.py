"""The studies' methods on the user's own files, and on benchmarks that are lists of items."""

import operator
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from whentoask.benchmarks.items.benchmark import ItemBenchmark, ItemLimits, ItemSettings, UserFile
from whentoask.benchmarks.items.released import Released
from whentoask.core.errors import unknown
from whentoask.core.layout import located
from whentoask.data.items.layout import Layout
from whentoask.environments.qa.benchmark import Lends
from whentoask.planning.benchmark import Benchmark, StudySettings
from whentoask.planning.jobs import Planner
from whentoask.studies.study import Study, discover, modules_of

BENCHMARKS: dict[str, type[ItemBenchmark]] = discover(
    "BENCHMARKS", modules_of("whentoask.benchmarks.items")
)
PLUGGED_IN: dict[str, str] = {}  # the functions that yield a plug-in's rows, by its name


class Source(Layout):
    benchmark: str | None = None  # in place of a file
    # Names in config/data.yaml, in place of all of a released benchmark's own.
    files: dict[Literal["train", "dev", "test"], str] = Field({}, exclude_if=operator.not_)
    most_items: ItemLimits = Field(default_factory=dict)  # in place of the study's, split by split

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if len(self.origins) + (self.benchmark is not None) != 1:
            raise ValueError("give one of `path`, `splits`, `hub`, or the name of a `benchmark`")
        if self.benchmark is not None and self.benchmark not in (known := BENCHMARKS | PLUGGED_IN):
            raise ValueError(unknown("benchmark of items", self.benchmark, known))
        if self.files and not issubclass(BENCHMARKS.get(str(self.benchmark), object), Released):
            raise ValueError("`files` is for a shipped `benchmark`. Give yours as `splits`")
        if self.files and not {"train", "test"} <= self.files.keys():
            raise ValueError("`files` needs `train` and `test`")
        return self

    def open(self, planner: Planner, settings: ItemSettings, name: str) -> ItemBenchmark:
        settings = settings.model_copy(update={"most_items": settings.most_items | self.most_items})
        if self.benchmark in BENCHMARKS:
            benchmark = BENCHMARKS[self.benchmark](planner, settings, name)
            if isinstance(benchmark, Released):
                benchmark.other_files = {str(split): file for split, file in self.files.items()}
            return benchmark
        plugged_in = {"function": PLUGGED_IN[self.benchmark]} if self.benchmark else {}
        return UserFile(planner, settings, name, self.model_copy(update=plugged_in))


class DatasetSettings(ItemSettings):
    datasets: dict[str, Source | None] = Field(default_factory=dict)  # None leaves one out

    @field_validator("datasets")
    @classmethod
    def _can_name_files(cls, datasets: dict[str, Any]) -> dict[str, Any]:
        for name in datasets:
            plain = re.fullmatch(r"[A-Za-z][\w-]{0,39}", name, re.ASCII)
            if not plain or name.endswith(("_dev", "held_out")):
                raise ValueError(
                    f"{name!r} will name files. Give it up to 40 letters, digits, - or _, with a "
                    "letter first and without `_dev` or `held_out` at the end"
                )
        return datasets


def datasets(planner: Planner, settings: StudySettings) -> list[Benchmark]:
    own = settings.part(DatasetSettings)
    return [source.open(planner, own, name) for name, source in own.datasets.items() if source]


def data_files(settings: StudySettings) -> list[Path]:
    """Return the user's files of data that a study's settings name."""
    datasets = settings.datasets if isinstance(settings, DatasetSettings) else {}
    sources = filter(None, datasets.values())
    paths = (path for source in sources for path in (source.path, *source.splits.values()))
    return [located(path) for path in paths if path]


STUDY = Study(
    "own",
    ItemBenchmark,  # type: ignore[type-abstract]
    always=["direct"],  # the trivial policies speak its words
    options={"direct": Lends(True)},
    settings_kind=DatasetSettings,
    instances=datasets,
)
