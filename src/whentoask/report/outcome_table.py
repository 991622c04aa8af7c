"""Outcomes on one kind of benchmark, wherever they came from, and the estimates that they give."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from whentoask.analysis.branches import Branches
from whentoask.analysis.intervals import Bootstrap, Estimate, Estimator
from whentoask.report.ledger import Ledger, Measure
from whentoask.report.wording import register
from whentoask.studies.registry import STUDIES
from whentoask.studies.study import SHIPPED_METHODS

ARM = ["dataset", "model", "method", "variant"]


class OutcomeTable:
    def __init__(self, study: str, ledger: Ledger, outcomes: pd.DataFrame) -> None:
        self.study, self.ledger, self.outcomes = study, ledger, outcomes
        self.metrics = STUDIES[study].benchmark.metrics
        self.starts = {name: method.starts_from for name, method in SHIPPED_METHODS.items()}
        self.main_datasets = ledger.main_among(outcomes["dataset"].unique())

    @property
    def outcomes(self) -> pd.DataFrame:
        return self._outcomes

    @outcomes.setter
    def outcomes(self, rows: pd.DataFrame) -> None:
        self._outcomes = rows
        for method in rows["method"].unique():
            register(method)
        self.arms: dict[Any, Any] = rows.groupby(ARM, sort=False).indices
        self._bootstraps: dict[str, Bootstrap] = {}
        self._estimates: dict[tuple[str, Measure], Estimate | None] = {}

    def bootstrap(self, dataset: str) -> Bootstrap:
        if dataset not in self._bootstraps:
            groups = self.outcomes.loc[self.outcomes["dataset"] == dataset, "group"]
            self._bootstraps[dataset] = Bootstrap(groups)
        return self._bootstraps[dataset]

    def dataset_of(self, measure: Measure) -> str:
        return measure.dataset or self.ledger.dataset or self.main_datasets[0]

    def rows(self, dataset: str, model: str, method: str, variant: str = "") -> pd.DataFrame:
        return self.outcomes.iloc[self.arms.get((dataset, model, method, variant), [])]

    def rows_of(self, model: str, measure: Measure) -> pd.DataFrame:
        """All the rows of a measure's arm, whatever its slice."""
        return self.rows(self.dataset_of(measure), model, measure.method, measure.variant)

    def estimate(self, model: str, measure: Measure) -> Estimate | None:
        """A measure on its data set, or None if its method was not run there."""
        if (model, measure) not in self._estimates:
            rows = self.rows_of(model, measure)
            self._estimates[model, measure] = self.estimate_on(rows, measure) if len(rows) else None
        return self._estimates[model, measure]

    def estimate_on(self, rows: pd.DataFrame, measure: Measure) -> Estimate:
        bootstrap = self.bootstrap(self.dataset_of(measure))
        return bootstrap.estimate(self.in_slice(rows, measure.slice), self.metrics[measure.metric])

    @staticmethod
    def in_slice(rows: pd.DataFrame, part: str) -> pd.DataFrame:
        if "=" in part and "slices" in rows:
            return rows[[part in own.split("\t") for own in rows["slices"]]]
        return rows if part == "all" else rows[rows["slice"] == part]

    def branches(self, rows: pd.DataFrame) -> Branches | None:
        """What becomes of each of one seed's items if it is asked about, and if it is not."""
        dataset, model, variant, seed = rows[["dataset", "model", "variant", "seed"]].iloc[0]
        sides = []
        for policies in ([self.ledger.branches.asking], self.ledger.branches.answering):
            arms = (self.rows(dataset, model, name, v) for name in policies for v in (variant, ""))
            if (found := next(filter(len, arms), None)) is None:
                return None
            # This seed's row of each item, or else the first that there is.
            found = found.iloc[(found["seed"] != seed).argsort(kind="stable")]
            by_item = found.drop_duplicates("item").set_index("item", drop=False)
            if not set(rows["item"]) <= set(by_item.index):
                return None
            sides.append(by_item.loc[rows["item"]].set_axis(rows.index).assign(seed=seed))
        return Branches(*sides)

    def estimates(self) -> Iterator[tuple[tuple, Estimate]]:
        """Yield every metric of every arm and slice, except where no row has a value for it."""
        datasets = self.outcomes["dataset"].unique()
        estimators = {name: Estimator(self.bootstrap(name), self.outcomes) for name in datasets}
        slices = self.outcomes["slice"].to_numpy()
        for arm, rows in sorted(self.arms.items(), key=lambda pair: pair[1][0]):
            estimator = estimators[arm[0]]
            metrics = self.metrics.items()
            defined = {
                name: metric for name, metric in metrics if len(estimator.applies(rows, metric))
            }
            by_slice = {name: metric for name, metric in defined.items() if metric.by_slice}
            parts = [
                (part, rows[slices[rows] == part], by_slice) for part in sorted({*slices[rows]})
            ]
            parts += [(part, at, by_slice) for part, at in self._own_slices(rows).items()]
            for part, of_part, chosen in [("all", rows, defined), *parts]:
                found = estimator.estimates(of_part, chosen.values())
                yield from zip([(*arm, part, name) for name in chosen], found, strict=True)

    def _own_slices(self, rows: NDArray) -> dict[str, NDArray]:
        """The positions among these of each slice that a user's data set names."""
        if "slices" not in self.outcomes:
            return {}
        names = (
            pd.Series(self.outcomes["slices"].iloc[rows].to_numpy(), rows).str.split("\t").explode()
        )
        return {
            str(name): at.to_numpy() for name, at in names.groupby(names).groups.items() if name
        }

    def spread_over_seeds(self, metrics: Sequence[str]) -> pd.DataFrame:
        """Return each arm's standard deviation, which is NaN with one seed."""
        found, plain = [], Bootstrap(self.outcomes["group"], draws=0)
        for arm, rows in self.outcomes.groupby(ARM, sort=False):
            for name in metrics:
                (by_seed,) = plain.estimate(rows, self.metrics[name]).terms.values()
                found.append([*arm, name, pd.Series(by_seed[:, 0]).std()])
        return pd.DataFrame(found, columns=[*ARM, "metric", "spread"])
