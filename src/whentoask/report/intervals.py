"""Intervals by the bootstrap over groups, with the variance between seeds added."""

import zlib
from typing import NamedTuple

import numpy as np
import pandas as pd

from whentoask.report.metrics import Metric, Resampled, Values

DRAWS = 10_000  # enough for the far tails of an interval adjusted for many claims
LEVEL = 0.95


class Estimate(NamedTuple):
    value: float
    draws: Values  # aligned across estimates of one Bootstrap, so that their differences are paired
    n: int  # items
    n_groups: int
    n_seeds: int

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        defined = self.draws[~np.isnan(self.draws)]
        if not len(defined):
            return np.nan, np.nan
        low, high = np.quantile(defined, [(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.value - other.value,
            self.draws - other.draws,
            n=min(self.n, other.n),
            n_groups=min(self.n_groups, other.n_groups),
            n_seeds=max(self.n_seeds, other.n_seeds),
        )


class Bootstrap:
    """One set of resamplings of a data set's groups, which every method and metric shares."""

    def __init__(self, groups: pd.Series, draws: int = DRAWS) -> None:
        self.groups = pd.Index(groups.unique()).sort_values()
        size = len(self.groups)
        drawn = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), draws)
        self.counts = np.vstack([np.ones(size), drawn])  # the first row is the data as it is

    def estimate(self, rows: pd.DataFrame, metric: Metric) -> Estimate:
        """The mean over seeds of the metric on one method's rows. NaN where it is undefined."""
        rows = rows[metric.applies(rows).to_numpy(bool)]
        with np.errstate(invalid="ignore", divide="ignore"):
            by_seed = [
                metric.compute(Resampled(one, self.groups.get_indexer(one["group"]), self.counts))
                for _, one in rows.groupby("seed")
            ]
        values = np.mean(by_seed, axis=0) if by_seed else np.full(len(self.counts), np.nan)
        draws = values[1:]
        if len(by_seed) > 1:
            draws = (draws + _seed_noise(rows, [one[0] for one in by_seed], len(draws))).clip(0, 1)
        counts = rows["item"].nunique(), rows["group"].nunique(), len(by_seed)
        return Estimate(float(values[0]), draws, *counts)


def _seed_noise(rows: pd.DataFrame, values: list[float], draws: int) -> Values:
    """Student's t, since resampling three seeds would understate their spread.

    Each method has its own noise: that two methods both ran with seed 0 pairs nothing.
    """
    method = "/".join(rows.iloc[0][["model", "method", "variant"]])
    generator = np.random.default_rng(zlib.crc32(method.encode()))
    standard_error = np.std(values, ddof=1) / np.sqrt(len(values))
    return generator.standard_t(len(values) - 1, draws) * standard_error
