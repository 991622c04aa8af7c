"""One study's stored results, as the claims, the notebooks and the paper read them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from whentoask.analysis.intervals import Bootstrap, Estimate, Estimator
from whentoask.core.errors import UserError, unknown
from whentoask.core.layout import CONFIG
from whentoask.core.outcomes import read_outcomes
from whentoask.core.stored import Index, Manifest, Run, read_stored
from whentoask.report.ledger import Measure, read_ledger
from whentoask.report.spreadsheets import read_csv
from whentoask.studies.registry import STUDIES

ARM = ["dataset", "model", "method", "variant"]


class StudyResults:
    def __init__(self, source: Path, study: str) -> None:
        _check_stored(source, study)
        self.source, self.study = source, study
        self.folder = source / "outcomes" / study
        self.index = read_stored(self.folder / "index.json", Index)
        self.ledger = read_ledger(study)
        self.outcomes = read_outcomes(self.folder / "outcomes.parquet")
        self.metrics = STUDIES[study].benchmark.metrics
        self.main_datasets = self.ledger.main_among(self.outcomes["dataset"].unique())

    @cached_property
    def bootstraps(self) -> dict[str, Bootstrap]:
        by_dataset = self.outcomes.groupby("dataset")["group"]
        return {str(dataset): Bootstrap(groups) for dataset, groups in by_dataset}

    def estimate(self, model: str, measure: Measure) -> Estimate | None:
        """A measure on its data set, or None if its method was not run there."""
        arm = [measure.dataset or self.ledger.dataset, model, measure.method, measure.variant]
        rows = self.outcomes[(self.outcomes[ARM] == arm).all(axis="columns")]
        if rows.empty:
            return None
        chosen = rows if measure.slice == "all" else rows[rows["slice"] == measure.slice]
        return self.bootstraps[arm[0]].estimate(chosen, self.metrics[measure.metric])

    def estimates(self) -> Iterator[tuple[tuple, Estimate]]:
        """Yield every metric of every arm and slice, except where no row has a value for it."""
        estimators = {
            name: Estimator(bootstrap, self.outcomes) for name, bootstrap in self.bootstraps.items()
        }
        slices = self.outcomes["slice"].to_numpy()
        by_arm = self.outcomes.groupby(ARM, sort=False).indices
        for arm, rows in sorted(by_arm.items(), key=lambda pair: pair[1][0]):
            estimator = estimators[arm[0]]
            metrics = self.metrics.items()
            defined = {
                name: metric for name, metric in metrics if len(estimator.applies(rows, metric))
            }
            by_slice = {name: metric for name, metric in defined.items() if metric.by_slice}
            parts = [
                (part, rows[slices[rows] == part], by_slice) for part in sorted({*slices[rows]})
            ]
            for part, of_part, chosen in [("all", rows, defined), *parts]:
                found = estimator.estimates(of_part, chosen.values())
                yield from zip([(*arm, part, name) for name in chosen], found, strict=True)

    def spread_over_seeds(self, metrics: Sequence[str]) -> pd.DataFrame:
        """Return each arm's standard deviation, which is NaN with one seed."""
        found, plain = [], Bootstrap(self.outcomes["group"], draws=0)
        for arm, rows in self.outcomes.groupby(ARM, sort=False):
            for name in metrics:
                (by_seed,) = plain.estimate(rows, self.metrics[name]).terms.values()
                found.append([*arm, name, pd.Series(by_seed[:, 0]).std()])
        return pd.DataFrame(found, columns=[*ARM, "metric", "spread"])

    def published(self) -> pd.DataFrame:
        """The paper's own values, in the columns of metrics.csv, each with its source."""
        return read_csv(CONFIG / "published" / f"{self.study}.csv")

    def statistics(self, **labels: str | int) -> list[dict[str, Any]]:
        """Return the labels and statistics of each run that has these labels."""
        return [run.labels | self.manifest(run).statistics for run in self.runs(**labels)]

    def curves(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "curves.parquet")

    def manifest(self, run: Run) -> Manifest:
        return read_stored(self.folder / "manifests" / run.manifest, Manifest)

    def runs(self, **labels: str | int) -> list[Run]:
        return [run for run in self.index.runs if labels.items() <= run.labels.items()]

    def run_files(self, name: str, **labels: str | int) -> list[Path]:
        """Return this file of each run with these labels, where the run is at hand."""
        paths = (self.source / run.folder / name for run in self.runs(**labels))
        return [path for path in paths if path.exists()]

    def run_file(self, name: str, **labels: str | int) -> Path | None:
        return next(iter(self.run_files(name, **labels)), None)


def study_names(source: Path, chosen: Sequence[str] = ()) -> list[str]:
    """Return the chosen studies, or else all that are stored, in the order of the paper."""
    names = chosen or [index.parent.name for index in source.glob("outcomes/*/index.json")]
    if not names:
        raise UserError(
            f"{source} has no outcomes/<study>/index.json. Name a folder that a run has finished, "
            "such as results/demo or results/reference."
        )
    for name in names:
        _check_stored(source, name)
    return [name for name in STUDIES if name in names]


def read_studies(source: Path, chosen: Sequence[str] = ()) -> list[StudyResults]:
    return [StudyResults(source, name) for name in study_names(source, chosen)]


def stamp_of(studies: Sequence[StudyResults]) -> str:
    if any(results.index.rehearsal for results in studies):
        return "rehearsal"
    stamps = (results.ledger.stamp_at(results.index.scale) for results in studies)
    return next(filter(None, stamps), "")


def _check_stored(source: Path, study: str) -> None:
    if study not in STUDIES:
        raise UserError(unknown("study", study, STUDIES))
    if not any((source / "outcomes" / study).glob("*")):
        raise UserError(f"{source} has no outcomes of {study}. Run it, or name another folder.")
