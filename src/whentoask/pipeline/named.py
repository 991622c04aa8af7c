"""A benchmark by the name that a user knows, with its splits prepared outside any workflow."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from whentoask.core.errors import UserError, invalid, unknown
from whentoask.pipeline.cluster.needs import Needs
from whentoask.pipeline.execute import execute
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.audit import AUDIT
from whentoask.planning.benchmark import Benchmark
from whentoask.planning.config import Config, config_named, load_config, read_sweep
from whentoask.planning.jobs import Job, Planner
from whentoask.studies.own import BENCHMARKS, PLUGGED_IN, data_files
from whentoask.studies.registry import STUDIES, install

OWN_DATA = "own_data"


@dataclass(frozen=True)
class NamedBenchmark:
    study: str
    benchmark: Benchmark
    dataset: str  # its test items' name in the outcomes
    inputs: list[Path]  # the user's files and folders that it rests on

    def made(self, wanted: Job | KeyedArgument) -> Path:
        """Fetch and run what this needs, which takes no model, and return its folder or file."""
        planner = self.benchmark.planner
        needs = [wanted.manifest] if isinstance(wanted, Job) else wanted.needs
        for path in needs:
            self._make(path, {job.manifest: job for job in planner.jobs.values()})
        return wanted.folder if isinstance(wanted, Job) else Path(wanted.value)

    def audit(self) -> Job | None:
        """Plan the shortcuts' decisions on its test items, if it has items to fit them on."""
        parts = [
            part._replace(tests={self.dataset: part.tests[self.dataset]})
            for part in self.benchmark.audits()
            if self.dataset in part.tests
        ]
        return self.benchmark.planner.job(AUDIT, "audit", parts=parts) if parts else None

    def _make(self, path: Path, jobs: Mapping[Path, Job]) -> None:
        if path.exists():
            return
        if path not in jobs:
            self.benchmark.planner.downloads[path].fetch()
            return
        if jobs[path].models:
            raise UserError(f"A model writes the items of {self.dataset}, so only a run has them.")
        for needed in jobs[path].needs:
            self._make(needed, jobs)
        execute(jobs[path], Needs())


@contextmanager
def benchmark_named(
    wanted: str | dict[str, Any], scale: str, overrides: Sequence[Path], data: Path | None
) -> Iterator[NamedBenchmark]:
    """Yield the benchmark of a name, or of an entry like those under `studies.own.datasets`."""
    if data and not data.is_dir():
        raise UserError(f"--data {data} is not a folder.")
    config = load_config(scale, overrides)
    install(config)
    own = config.studies["own"].get("datasets", {})
    name, own = (wanted, own) if isinstance(wanted, str) else (OWN_DATA, {OWN_DATA: wanted})
    listed = {known: {"benchmark": known} for known in BENCHMARKS | PLUGGED_IN} | own
    config.studies["own"]["datasets"] = {name: listed[name]} if name in listed else {}
    with tempfile.TemporaryDirectory() as folder:
        known = list(listed)
        for study in ["own"] if name in own else sorted(config.studies, key="own".__eq__):
            for benchmark in _benchmarks(study, scale, config, data, Path(folder), overrides):
                datasets = list(benchmark.tested())
                if name in (benchmark.name, *datasets):
                    dataset = name if name in datasets else datasets[0]
                    inputs = [*overrides, data, *config.plugins, *data_files(benchmark.settings)]
                    yield NamedBenchmark(study, benchmark, dataset, [*filter(None, inputs)])
                    return
                known += [benchmark.name, *datasets]
        raise UserError(f"{unknown('benchmark', name, set(known))}, or a data file.")


def _benchmarks(
    study: str,
    scale: str,
    config: Config,
    data: Path | None,
    folder: Path,
    overrides: Sequence[Path],
) -> list[Benchmark]:
    planner = Planner(study, scale, config, data)
    planner.results = folder
    try:
        settings, _ = read_sweep(config.studies[study], STUDIES[study].read_settings)
    except ValidationError as error:
        source = config_named(scale, overrides) if overrides else "The options"
        raise invalid(source, error, within=f"studies.{study}") from None
    return STUDIES[study].benchmarks(planner, settings)
