"""Outcomes on one kind of benchmark, wherever they came from, and the estimates that they give."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whentoask.analysis.branches import Branches
from whentoask.analysis.intervals import Bootstrap, Estimate, Estimator
from whentoask.core.outcomes import in_one_piece
from whentoask.report.statistics.study_spec import Measure, StudySpec
from whentoask.report.wording import register
from whentoask.studies.registry import STUDIES
from whentoask.studies.study import SHIPPED_METHODS

ARM = ["dataset", "model", "method", "variant"]
MEASURE = [*ARM, "slice", "metric"]  # the columns that name a row of metrics.csv
# Columns that say how an item was labelled, timed or scored, and not what the policy did with it.
NOT_BEHAVIOUR = {"method", "variant", "seed", "confidence", "ask_score", "control_correct"}
NOT_BEHAVIOUR |= {"seconds", "tokens_read", "tokens_written", "case_before"}
Wanted = Callable[[str], bool]  # whether to estimate the metric of this name


def on_items(rows: pd.DataFrame, items: Set[str]) -> pd.DataFrame:
    """Cut one arm's rows to these items.

    Where seeds take turns over folds, one may have met a stray part of the items. It would weigh as
    much as any other, so it is left out if the others have met them all.
    """
    is_kept = rows["item"].astype(object).isin(items)
    by_seed = is_kept.groupby(rows["seed"].to_numpy())
    is_whole = is_kept & (by_seed.transform("all") | (by_seed.transform("sum") >= len(items)))
    return rows[is_whole if rows.loc[is_whole, "item"].nunique() == len(items) else is_kept]


def on_shared_items(*sides: pd.DataFrame) -> list[pd.DataFrame]:
    """Cut each arm's rows to the items that all of them met. Any that needs no cut is as it was."""
    met = [set(rows["item"].tolist()) for rows in sides]
    shared = set.intersection(*met)
    pairs = zip(sides, met, strict=True)
    return [rows if items == shared else on_items(rows, shared) for rows, items in pairs]


def marked_in(rows: pd.DataFrame, column: str, otherwise: pd.Series | bool = False) -> pd.Series:
    marks = rows[column] if column in rows else pd.Series(None, rows.index)
    return marks.astype("boolean").fillna(otherwise)


def unreadable_in(rows: pd.DataFrame) -> pd.Series:
    """Where a benchmark does not tell the two apart, a reply that is not valid was not read."""
    return marked_in(rows, "unreadable", otherwise=~marked_in(rows, "valid", otherwise=True))


class OutcomeTable:
    """A table of outcomes, which estimates any metric of its arms from one bootstrap a data set."""

    def __init__(self, study: str, spec: StudySpec, outcomes: pd.DataFrame) -> None:
        self.study, self.spec, self.outcomes = study, spec, outcomes
        self.metrics = STUDIES[study].benchmark.metrics
        self.starts = {name: method.starts_from for name, method in SHIPPED_METHODS.items()}
        self.main_datasets = spec.main_among(outcomes["dataset"].unique())

    @property
    def outcomes(self) -> pd.DataFrame:
        return self._outcomes

    @outcomes.setter
    def outcomes(self, rows: pd.DataFrame) -> None:
        self._outcomes = rows = in_one_piece(rows)
        for method in rows["method"].unique():
            register(method)
        self.arms: dict[Any, Any] = rows.groupby(ARM, sort=False).indices
        self._rows: dict[tuple, pd.DataFrame] = {}
        self._bootstraps: dict[str, Bootstrap] = {}
        self._estimates: dict[tuple[str, Measure], Estimate | None] = {}
        self._by_item: dict[tuple, pd.DataFrame | None] = {}
        self._behaviour: pd.Series | None = None

    def with_only(self, rows: pd.DataFrame) -> Self:
        """The same results, with only these of their outcomes."""
        fewer = copy.copy(self)
        fewer.outcomes = rows
        return fewer

    def bootstrap(self, dataset: str) -> Bootstrap:
        if dataset not in self._bootstraps:
            groups = self.outcomes.loc[self.outcomes["dataset"] == dataset, "group"]
            self._bootstraps[dataset] = Bootstrap(groups)
        return self._bootstraps[dataset]

    def descends(self, method: str, ancestor: str) -> bool:
        """Whether a method starts from the other, at once or by way of a third."""
        start = self.starts.get(method)
        return start is not None and (start == ancestor or self.descends(start, ancestor))

    def dataset_of(self, measure: Measure) -> str:
        return measure.dataset or self.spec.dataset or self.main_datasets[0]

    def rows(self, dataset: str, model: str, method: str, variant: str = "") -> pd.DataFrame:
        if (arm := (dataset, model, method, variant)) not in self._rows:
            self._rows[arm] = self.outcomes.iloc[self.arms.get(arm, [])]
        return self._rows[arm].copy(deep=False)

    def seeds(self, arms: Iterable[tuple]) -> dict[tuple, int]:
        """How many seeds each of these arms has."""
        return {arm: self.outcomes["seed"].iloc[self.arms.get(arm, [])].nunique() for arm in arms}

    def arm_of(self, model: str, measure: Measure) -> tuple[str, str, str, str]:
        return self.dataset_of(measure), model, measure.method, measure.variant

    def rows_of(self, model: str, measure: Measure) -> pd.DataFrame:
        """All the rows of a measure's arm, whatever its slice."""
        return self.rows(*self.arm_of(model, measure))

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
        dataset, model, _, variant, seed = (rows[name].iloc[0] for name in (*ARM, "seed"))
        items, sides = tuple(rows["item"].tolist()), []
        for policies in ([self.spec.branches.asking], self.spec.branches.answering):
            arms = ((dataset, model, name, v) for name in policies for v in (variant, ""))
            arm = next((arm for arm in arms if arm in self.arms), None)
            if arm is None or (side := self._item_by_item(arm, seed, items)) is None:
                return None
            sides.append(side.set_axis(rows.index))
        return Branches(*sides)

    def _item_by_item(self, arm: tuple, seed: int, items: tuple[str, ...]) -> pd.DataFrame | None:
        """This seed's row of each item, or else the first that there is. None if one has none."""
        if (key := (arm, seed, items)) not in self._by_item:
            at = self.arms[arm]
            at = at[np.argsort(self.outcomes["seed"].to_numpy()[at] != seed, kind="stable")][::-1]
            place = dict(zip(self.outcomes["item"].iloc[at].tolist(), at, strict=True))
            self._by_item[key] = (
                self.outcomes.iloc[[place[item] for item in items]].assign(seed=seed)
                if place.keys() >= set(items)
                else None
            )
        return self._by_item[key]

    def behaviour(self, arm: tuple) -> pd.DataFrame:
        """An arm's items and seeds, with a number that two rows share if they went alike."""
        if self._behaviour is None:
            compared = [name for name in self.outcomes if name not in NOT_BEHAVIOUR]
            self._behaviour = self.outcomes.groupby(compared, sort=False, dropna=False).ngroup()
        at = self.arms.get(arm, [])
        return self.outcomes[["item", "seed"]].iloc[at].assign(behaviour=self._behaviour.iloc[at])

    def estimates(self, wanted: Wanted) -> Iterator[tuple[tuple, Estimate]]:
        """Yield each wanted metric of every arm and slice, unless no row has a value for it."""
        datasets = self.outcomes["dataset"].unique()
        estimators = {name: Estimator(self.bootstrap(name), self.outcomes) for name in datasets}
        metrics = {name: metric for name, metric in self.metrics.items() if wanted(name)}
        slices = self.outcomes["slice"].to_numpy()
        for arm, rows in sorted(self.arms.items(), key=lambda pair: pair[1][0]):
            estimator = estimators[arm[0]]
            defined = [name for name in metrics if len(estimator.applies(rows, metrics[name]))]
            by_slice = [name for name in defined if metrics[name].by_slice]
            own = slices[rows]
            parts = [(part, rows[own == part], by_slice) for part in sorted(set(own))]
            for part, at in self._own_slices(rows).items():
                # Macro F1 and AUROC need both kinds of item, which a data set's own slice may have.
                has_both = self.outcomes["should_ask"].iloc[at].nunique() > 1
                parts.append((part, at, defined if has_both else by_slice))
            for part, of_part, chosen in [("all", rows, defined), *parts]:
                estimates = estimator.estimates(of_part, [metrics[name] for name in chosen])
                yield from zip([(*arm, part, name) for name in chosen], estimates, strict=True)

    def _own_slices(self, rows: NDArray) -> dict[str, NDArray]:
        """The positions among these of each slice that a user's data set names."""
        if "slices" not in self.outcomes:
            return {}
        names = self.outcomes["slices"].iloc[rows].set_axis(rows).str.split("\t").explode()
        return {str(name): at.index.to_numpy() for name, at in names.groupby(names) if name}

    def spread_over_seeds(self, metrics: Sequence[str]) -> pd.DataFrame:
        """Return each arm's standard deviation, which is NaN with one seed."""
        lines, plain = [], Bootstrap(self.outcomes["group"], draws=0)
        for arm, rows in self.outcomes.groupby(ARM, sort=False):
            for name in metrics:
                lines.append([*arm, name, plain.estimate(rows, self.metrics[name]).seed_spread])
        return pd.DataFrame(lines, columns=[*ARM, "metric", "spread"])
