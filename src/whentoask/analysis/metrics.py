"""Metrics of outcomes, each computed for many resamplings of the groups at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from whentoask.analysis.draws import Draws, Values, runs_of

if TYPE_CHECKING:  # every job imports this module, and few need pandas
    import pandas as pd

    Column = str | Callable[[pd.DataFrame], pd.Series]  # of the outcomes, or row by row from them

Bounds = tuple[float, float]
RATE, COUNT, ANY = (0, 1), (0, np.inf), (-np.inf, np.inf)


class Columns:
    """A table's columns as numbers. Each is computed once, for all the systems in it."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows = rows
        self.known: dict[Column, Values] = {}

    def __getitem__(self, column: Column) -> Values:
        if column not in self.known:
            self.known[column] = _of(self.rows, column).to_numpy(float, na_value=np.nan)
        return self.known[column]


@dataclass(frozen=True)
class Resampled:
    """Some rows of the outcomes, whose totals come out once for each bootstrap draw."""

    columns: Columns
    chosen: NDArray[np.intp]  # its rows there
    group: NDArray[np.intp]  # each row's, as the draws number them
    draws: Draws

    def __getitem__(self, column: Column) -> Values:
        return self.columns[column][self.chosen]

    def total(self, column: Column | NDArray) -> Values:
        return self._summed(column if isinstance(column, np.ndarray) else self[column])

    @property
    def size(self) -> Values:
        return self._summed(np.ones(len(self.group)))

    def _summed(self, values: NDArray) -> Values:
        by_group = np.bincount(self.group, values, len(self.draws.counts))
        return self.draws.total(by_group.astype(float, copy=False))


@dataclass(frozen=True)
class Metric:
    """A number within its bounds, or NaN where it is undefined."""

    label: str
    compute: Callable[[Resampled], Values]
    applies: Callable[[pd.DataFrame], pd.Series] = lambda rows: rows["item"].notna()
    by_slice: bool = True
    bounds: Bounds = RATE

    def overall(self) -> Metric:
        return replace(self, by_slice=False)

    def traced(self, rows: pd.DataFrame) -> tuple[float, dict[Column, Values]]:
        """Return its value on these rows, and each value of a row that went into it."""
        columns = Columns(rows)
        chosen = np.flatnonzero(columns[self.applies] == 1)
        if not len(chosen):
            return np.nan, columns.known
        sample = Resampled(columns, chosen, np.zeros_like(chosen), Draws(np.ones((1, 1), np.uint8)))
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(self.compute(sample)[0]), columns.known


def mean(label: str, value: Column, among: Column | None = None, bounds: Bounds = RATE) -> Metric:
    """The mean of a value over the rows that have one."""
    return Metric(
        label,
        compute=lambda sample: sample.total(value) / sample.size,
        applies=lambda rows: _of(rows, value).notna() & (_of(rows, among) if among else True),
        bounds=bounds,
    )


def ratio(label: str, part: Column, whole: Column, bounds: Bounds = RATE) -> Metric:
    """Return a metric that divides one total by another."""
    return Metric(label, lambda sample: sample.total(part) / sample.total(whole), bounds=bounds)


def _of(rows: pd.DataFrame, column: Column) -> pd.Series:
    if not isinstance(column, str):
        return column(rows)
    # Outcomes that an earlier release stored lack the newer columns.
    return rows[column] if column in rows else rows.iloc[:, :0].assign(absent=np.nan)["absent"]


def right_action(rows: pd.DataFrame) -> pd.Series:
    return rows["asked"] == rows["should_ask"]


def _f1_by_class(sample: Resampled) -> tuple[Values, Values]:
    """F1 of asking and of answering. A class that never occurs in either column scores 0."""
    right, should_ask = sample[right_action] == 1, sample["should_ask"] == 1
    errors = sample.total(~right)
    asking, answering = 2 * sample.total(right & should_ask), 2 * sample.total(right & ~should_ask)
    return asking / np.maximum(asking + errors, 1), answering / np.maximum(answering + errors, 1)


def _macro_f1(sample: Resampled) -> Values:
    return np.mean(_f1_by_class(sample), axis=0)


def _weighted_f1(sample: Resampled) -> Values:
    asking, answering = _f1_by_class(sample)
    share = sample.total("should_ask") / sample.size
    return share * asking + (1 - share) * answering


def _matched_f1(sample: Resampled) -> Values:
    """F1 of asking about the highest scores, as many as should be asked about. Ties share."""
    scores, should_ask = sample["ask_score"], sample["should_ask"]
    wanted = int(should_ask.sum())
    edge = np.sort(scores)[-max(wanted, 1)]
    above, tied = scores > edge, scores == edge
    asks = above + tied * (wanted - above.sum()) / tied.sum()
    return 2 * sample.total(asks * should_ask) / sample.total(asks + should_ask)


def auroc(label: str, score: Column, positive: Column) -> Metric:
    """How often a positive item outscores a negative one, with ties counting half."""

    def compute(sample: Resampled) -> Values:
        return _auroc(sample, sample[score], sample[positive] == 1)

    return Metric(label, compute, lambda rows: _of(rows, score).notna(), by_slice=False)


def _auroc(sample: Resampled, scores: Values, positive: NDArray[np.bool_]) -> Values:
    """Go up through the scores. Each positive item beats the negative ones passed so far."""
    positives = sample.total(positive)
    order, draws = np.argsort(scores, kind="stable"), sample.draws
    scores, positive, groups = scores[order], positive[order], sample.group[order]
    tie = np.cumsum(np.append(False, scores[1:] != scores[:-1]))
    share = (np.bincount(tie, positive) / np.bincount(tie))[tie]
    # Neighbours that are all positive, or all negative, are one step whatever their scores.
    steps = np.where(share == 0, -1, np.where(share == 1, -2, tie))
    wins, passed = np.zeros((2, draws.counts.shape[1]))
    for step in runs_of(steps):
        if (kind := steps[step.start]) == -1:
            passed += draws.times_drawn(groups[step])
        elif kind == -2:
            wins += draws.times_drawn(groups[step]) * passed
        else:
            negatives = draws.times_drawn(groups[step][~positive[step]])
            wins += draws.times_drawn(groups[step][positive[step]]) * (passed + negatives / 2)
            passed += negatives
    return wins / (positives * passed)


def _wrong(rows: pd.DataFrame, after_right_action: bool) -> pd.Series:
    is_wrong = ~rows["correct"] & (right_action(rows) == after_right_action)
    return is_wrong.where(rows["correct"].notna())


ASKING_F1 = Metric("F1 of asking", lambda sample: _f1_by_class(sample)[0], by_slice=False)
# For any study in which a model decides whether to ask.
DECISION_METRICS = {
    "action_accuracy": mean("Action accuracy", right_action),
    "macro_f1": Metric("Macro F1", _macro_f1, by_slice=False),
    "weighted_f1": Metric("Weighted F1", _weighted_f1, by_slice=False),
    "ask_auroc": auroc("AUROC", "ask_score", "should_ask"),
    "matched_f1": Metric(
        "F1 at the true rate", _matched_f1, lambda rows: rows["ask_score"].notna(), by_slice=False
    ),
    "ask_rate": mean("Ask rate", "asked"),
    "invalid_rate": mean("Not in the format", lambda rows: ~rows["valid"]),
}
# Together they are all that ended wrongly. A lucky answer after the wrong action is neither.
ERROR_METRICS = {
    "deciding_error": mean("Error in deciding", lambda rows: _wrong(rows, False)).overall(),
    "answering_error": mean("Error in answering", lambda rows: _wrong(rows, True)).overall(),
}
