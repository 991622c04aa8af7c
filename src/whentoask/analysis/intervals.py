"""Intervals by the bootstrap over groups, with the variance between seeds added."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whentoask.analysis import LEVEL
from whentoask.analysis.draws import Draws, Values
from whentoask.analysis.metrics import RATE, Bounds, Columns, Metric, Resampled

DRAWS = 10_000  # enough for the far tails of an interval adjusted for many claims
DRAWS_AT_ONCE = 64  # since the generator gives counts in eight times the memory that they need
FEW_GROUPS = 2_000  # whose draws take 20 MB
ESTIMATE_COLUMNS = ["value", "low", "high", "n", "n_groups", "n_seeds"]


class Estimate(NamedTuple):
    """A value with its draws. Those of one Bootstrap are aligned, so differences are paired."""

    # For each list of seeds that enters it: (seeds, 1 + draws), the data as it is first.
    terms: dict[tuple[int, ...], Values]
    n: int  # items
    n_groups: int
    bounds: Bounds = RATE

    @property
    def value(self) -> float:
        return float(sum(by_seed[:, 0].mean() for by_seed in self.terms.values()))

    @property
    def n_seeds(self) -> int:
        return max(map(len, self.terms.values()))

    def as_row(self) -> tuple[float, float, float, int, int, int]:
        """Return its values of ESTIMATE_COLUMNS."""
        return self.value, *self.interval(), self.n, self.n_groups, self.n_seeds

    @property
    def draws(self) -> Values:
        parts = [
            by_seed[:, 1:].mean(0) + _seed_noise(seeds, by_seed[:, 0], by_seed.shape[1] - 1)
            for seeds, by_seed in self.terms.items()
        ]
        return np.sum(parts, axis=0)

    @property
    def item_error(self) -> float:
        """The standard error that comes from the sample of groups."""
        draws = np.sum([by_seed[:, 1:].mean(0) for by_seed in self.terms.values()], axis=0)
        return float(pd.Series(draws).std())

    @property
    def seed_spread(self) -> float:
        """The standard deviation between seeds, or NaN if there is only one."""
        variances = pd.Series([pd.Series(by_seed[:, 0]).var() for by_seed in self.terms.values()])
        return float(np.sqrt(variances.sum(min_count=1)))

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        draws = self.draws
        defined = np.sort(draws[~np.isnan(draws)].clip(*self.bounds))  # seeds' noise has no bounds
        if not len(defined):
            return np.nan, np.nan
        ranks = np.array([1 - level, 1 + level]) / 2 * (len(defined) - 1)
        low, high = np.interp(ranks, np.arange(len(defined)), defined)  # faster than np.quantile
        return float(low), float(high)

    def minus(self, other: "Estimate") -> "Estimate":
        """Return the difference, paired by group and, where both have the same ones, by seed.

        Methods of one seed often start from one SFT model, whose luck then cancels.
        """
        terms = dict(self.terms)
        for seeds, by_seed in other.terms.items():
            terms[seeds] = terms.get(seeds, 0) - by_seed
        bounds = self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0]
        return Estimate(terms, min(self.n, other.n), min(self.n_groups, other.n_groups), bounds)


def best_of(estimates: Sequence[Estimate]) -> Estimate:
    """Chosen anew in each draw, so that an interval allows for the choice."""
    best = np.fmax.reduce([np.append(estimate.value, estimate.draws) for estimate in estimates])
    return estimates[0]._replace(terms={(): best[None]})


def share_of(part: Estimate, whole: Estimate) -> Estimate:
    """Divided anew in each draw. NaN wherever the whole is not above zero."""
    above, below = (np.append(estimate.value, estimate.draws) for estimate in (part, whole))
    shares = above / np.where(below > 0, below, np.nan)
    return part._replace(terms={(): shares[None]}, bounds=(-np.inf, np.inf))


class Bootstrap:
    """One set of resamplings of a data set's groups, which every method and metric shares."""

    def __init__(self, groups: pd.Series, draws: int = DRAWS) -> None:
        self.groups = pd.Index(groups.unique()).sort_values()
        resamplings = _of_few_groups if len(self.groups) <= FEW_GROUPS else _of_many_groups
        self.draws = resamplings(len(self.groups), draws)

    def estimate(self, rows: pd.DataFrame, metric: Metric) -> Estimate:
        """The mean over seeds of the metric on one system's rows. NaN if any seed lacks it."""
        return next(Estimator(self, rows).estimates(np.arange(len(rows)), [metric]))


class Estimator:
    """Many estimates from one table of outcomes, with no more copying of it."""

    def __init__(self, bootstrap: Bootstrap, rows: pd.DataFrame) -> None:
        self.rows, self.draws, self.columns = rows, bootstrap.draws, Columns(rows)
        self.group = bootstrap.groups.get_indexer(rows["group"])
        self.item, self.seed = rows["item"].factorize()[0], rows["seed"].to_numpy()

    def applies(self, chosen: NDArray[np.intp], metric: Metric) -> NDArray[np.intp]:
        return chosen[self.columns[metric.applies][chosen] == 1]

    def estimates(self, chosen: NDArray[np.intp], metrics: Iterable[Metric]) -> Iterator[Estimate]:
        """Estimate each metric on the rows at these positions, which belong to one system."""
        undefined = np.full(self.draws.counts.shape[1], np.nan)
        seeds = np.unique(self.seed[chosen])

        def computed(metric: Metric, at: NDArray[np.intp]) -> Values:
            if not len(at):
                return undefined
            sample = Resampled(self.columns, at, self.group[at], self.draws)
            with np.errstate(invalid="ignore", divide="ignore"):
                return metric.compute(sample)

        for metric in metrics:
            counted = self.applies(chosen, metric)
            by_seed = [computed(metric, counted[self.seed[counted] == seed]) for seed in seeds]
            n, n_groups = (len(pd.unique(column[counted])) for column in (self.item, self.group))
            terms = {tuple(seeds.tolist()): np.array(by_seed or [undefined])}
            yield Estimate(terms, n, n_groups, metric.bounds)


def _resamplings(size: int, draws: int) -> Draws:
    """Return how often each draw has each group. The first column is the data as it is."""
    counts, generator = np.ones((size, 1 + draws), np.uint8), np.random.default_rng(0)
    for start in range(1, 1 + draws, DRAWS_AT_ONCE):
        drawn = counts.T[start : start + DRAWS_AT_ONCE]
        drawn[:] = generator.multinomial(size, np.full(size, 1 / size), len(drawn))
    counts.flags.writeable = False
    return Draws(counts)


# One method is compared with many others in turn, and a study returns to each of its data sets.
_of_few_groups, _of_many_groups = (lru_cache(kept)(_resamplings) for kept in (16, 2))


def _seed_noise(seeds: tuple[int, ...], values: Values, draws: int) -> Values:
    """Student's t, since resampling three seeds would understate their spread."""
    if len(values) == 1:
        return np.zeros(draws)
    standard_error = np.std(values, ddof=1) / np.sqrt(len(values))
    return _students_t(seeds, draws) * standard_error


@lru_cache(maxsize=32)
def _students_t(seeds: tuple[int, ...], draws: int) -> Values:
    return np.random.default_rng([len(seeds), *seeds]).standard_t(len(seeds) - 1, draws)
