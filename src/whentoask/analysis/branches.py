"""Outcomes for any pattern of decisions, from each item's outcome after asking and after not.

This is how a coin, a shortcut or another threshold is scored without running a model again.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

RATES = np.linspace(0, 1, 21)


class Branches(NamedTuple):
    """The rows of a policy that always asks and of one that never does, for the same items."""

    asking: pd.DataFrame
    answering: pd.DataFrame

    def taking(self, asks: ArrayLike) -> pd.DataFrame:
        chosen = np.asarray(asks, bool)
        return pd.concat([self.asking[chosen], self.answering[~chosen]]).sort_index()

    @property
    def benefit(self) -> pd.Series:
        """By how much asking makes each item more right: 1, 0 or -1, or NaN if it is not known."""
        return self.asking["correct"].astype(float) - self.answering["correct"].astype(float)

    def accuracy_by_rate(self, scores: pd.Series) -> pd.Series:
        """Accuracy at each of RATES, when the highest scores are asked about. Ties share."""
        tied = self.benefit.groupby(-scores.to_numpy(float)).agg(["size", "sum"]).cumsum()
        points = np.vstack([[0, 0], tied]).T / len(scores)
        return self.answering["correct"].mean() + pd.Series(np.interp(RATES, *points), RATES)

    def area_over_random(self, scores: pd.Series) -> pd.Series:
        """Each item's part in the area between that curve and the line of asking at random."""
        place = (scores.rank().to_numpy() - 0.5) / len(scores)
        return (self.benefit - self.benefit.mean()) * (place - 0.5)
