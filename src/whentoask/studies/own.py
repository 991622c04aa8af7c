"""The studies' methods on the user's own files, and on benchmarks that are lists of items."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from whentoask.benchmarks.user_file.benchmark import UserFile
from whentoask.core.errors import unknown
from whentoask.core.schema import Settings
from whentoask.environments.items.benchmark import ItemBenchmark
from whentoask.planning.benchmark import Benchmark
from whentoask.planning.config import Word
from whentoask.planning.discovery import discover
from whentoask.planning.planner import Planner
from whentoask.studies.study import Study

BENCHMARKS: dict[str, type[ItemBenchmark]] = discover("whentoask.benchmarks", "BENCHMARKS")


class Source(Settings):
    path: Path | None = None
    columns: dict[str, Word] = Field(default_factory=dict)  # the file's own name for any of ours
    benchmark: str | None = None  # in place of a file

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.path is None) == (self.benchmark is None):
            raise ValueError("give the `path` of a file, or the name of a `benchmark`")
        if self.benchmark is not None and self.benchmark not in BENCHMARKS:
            raise ValueError(unknown("benchmark of items", self.benchmark, BENCHMARKS))
        return self


class DatasetSettings(Settings):
    datasets: dict[str, Source] = Field(default_factory=dict)

    @field_validator("datasets")
    @classmethod
    def _can_name_files(cls, datasets: dict[str, Source]) -> dict[str, Source]:
        for name in datasets:
            plain = re.fullmatch(r"[A-Za-z][\w-]{0,39}", name, re.ASCII)
            if not plain or name.endswith(("_dev", "held_out")):
                raise ValueError(
                    f"{name!r} will name files. Give it up to 40 letters, digits, - or _, with a "
                    "letter first and without `_dev` or `held_out` at the end"
                )
        return datasets


def datasets(planner: Planner, settings: Any) -> list[Benchmark]:
    return [
        UserFile(planner, settings, name, source.path, source.columns)
        if source.path
        else BENCHMARKS[source.benchmark](planner, settings, name)
        for name, source in settings.datasets.items()
    ]


STUDY = Study(
    "own",
    ItemBenchmark,  # type: ignore[type-abstract]
    always=["direct"],  # the trivial policies speak its words
    options={"direct": {"lends": True}},
    settings_kind=DatasetSettings,
    instances=datasets,
)
