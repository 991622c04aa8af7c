"""Intervals by the bootstrap over groups, with the variance between seeds added."""

import zlib
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whentoask.report.metrics import RATE, Bounds, Metric, Resampled, Values

DRAWS = 10_000  # enough for the far tails of an interval adjusted for many claims
LEVEL = 0.95


class Estimate(NamedTuple):
    """A value with its draws. Those of one Bootstrap are aligned, so differences are paired."""

    # For each trained system that enters it: (seeds, 1 + draws), the data as it is first.
    terms: dict[str, Values]
    n: int  # items
    n_groups: int
    bounds: Bounds = RATE

    @property
    def value(self) -> float:
        return float(sum(by_seed[:, 0].mean() for by_seed in self.terms.values()))

    @property
    def n_seeds(self) -> int:
        return max(map(len, self.terms.values()))

    @property
    def draws(self) -> Values:
        parts = [
            by_seed[:, 1:].mean(0) + _seed_noise(system, by_seed[:, 0], by_seed.shape[1] - 1)
            for system, by_seed in self.terms.items()
        ]
        return np.sum(parts, axis=0)

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        draws = self.draws
        defined = draws[~np.isnan(draws)].clip(*self.bounds)  # the seeds' noise knows no bounds
        if not len(defined):
            return np.nan, np.nan
        low, high = np.quantile(defined, [(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)

    def minus(self, other: "Estimate") -> "Estimate":
        """Two measures of one system differ seed by seed. Between systems, seeds pair nothing."""
        terms = dict(self.terms)
        for system, by_seed in other.terms.items():
            terms[system] = terms.get(system, 0) - by_seed
        bounds = self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0]
        return Estimate(terms, min(self.n, other.n), min(self.n_groups, other.n_groups), bounds)


class Bootstrap:
    """One set of resamplings of a data set's groups, which every method and metric shares."""

    def __init__(self, groups: pd.Series, draws: int = DRAWS) -> None:
        self.groups = pd.Index(groups.unique()).sort_values()
        size = len(self.groups)
        drawn = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), draws)
        self.counts = np.vstack([np.ones(size), drawn])  # the first row is the data as it is

    def estimate(self, rows: pd.DataFrame, metric: Metric) -> Estimate:
        """The mean over seeds of the metric on one system's rows. NaN if any seed lacks it."""
        names = ("model", "method", "variant") if len(rows) else ()
        system = "/".join(rows[name].iat[0] for name in names)
        counted = _where(rows, metric.applies(rows).to_numpy(bool))
        by_seed = []
        for seed in sorted(rows["seed"].unique()) or [None]:
            one = _where(counted, counted["seed"].to_numpy() == seed)
            with np.errstate(invalid="ignore", divide="ignore"):
                sample = Resampled(one, self.groups.get_indexer(one["group"]), self.counts)
                undefined = np.full(len(self.counts), np.nan)
                by_seed.append(metric.compute(sample) if len(one) else undefined)
        counts = counted["item"].nunique(), counted["group"].nunique()
        return Estimate({system: np.array(by_seed)}, *counts, metric.bounds)


def _where(rows: pd.DataFrame, mask: NDArray[np.bool_]) -> pd.DataFrame:
    return rows if mask.all() else rows[mask]  # copying every column is most of an estimate's time


def _seed_noise(system: str, values: Values, draws: int) -> Values:
    """Student's t, since resampling three seeds would understate their spread."""
    if len(values) == 1:
        return np.zeros(draws)
    standard_error = np.std(values, ddof=1) / np.sqrt(len(values))
    generator = np.random.default_rng(zlib.crc32(system.encode()))
    return generator.standard_t(len(values) - 1, draws) * standard_error
