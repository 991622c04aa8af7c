"""The studies that the workflow and the report know."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from whentoask.analysis.metrics import Metric
from whentoask.core.schema import Settings
from whentoask.models.interface import Chat
from whentoask.planning.jobs import Job
from whentoask.planning.planner import Planner
from whentoask.planning.stored_run import Found
from whentoask.planning.workload import Trial, Workload


@dataclass(frozen=True)
class Study:
    """A package in this folder. Each has the same few modules, which are imported as needed."""

    name: str
    home: str
    shows_images: bool = False

    @property
    def settings(self) -> type[Settings]:
        """Its section of a scale's file."""
        return self._part(f"settings:{self.name.capitalize()}Settings")

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return self._moved("metrics:METRICS")

    @property
    def headline(self) -> tuple[str, ...]:
        """The metrics that a finished run prints."""
        return self._moved("metrics:HEADLINE")

    def plan(self, planner: Planner, settings: Settings) -> Job | None:
        """Add its jobs, and return the one that scores. None if it has been given no data."""
        return self._part("plan:plan")(planner, settings)

    def workload(self, job: Job, settings: Settings) -> Workload:
        return self._part("workload:workload")(job, settings)

    def trial(self, settings: Settings) -> Trial:
        return self._part("workload:trial")(settings)

    def chats(self, found: Found) -> dict[str, Chat]:
        """By item, what was said in a run."""
        return self._moved("quotes:chats")(found)

    def _moved(self, name: str) -> Any:
        return pkgutil.resolve_name(f"whentoask.{self.home}.{name}")

    def _part(self, name: str) -> Any:
        return pkgutil.resolve_name(f"{__package__}.{self.name}.{name}")


_STUDIES = (
    Study("pacific", "benchmarks.pacific"),
    Study("bace", "environments.reference_game"),
    Study("apa", "benchmarks.open_qa"),
    Study("colorgrid", "environments.grids", shows_images=True),
    Study("infogain", "environments.clarifier"),
    Study("own", "environments.items"),
)
STUDIES = {study.name: study for study in _STUDIES}
