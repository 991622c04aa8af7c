"""How large an effect must be for a run to find it."""

import math
from statistics import NormalDist
from typing import NamedTuple

POWER = 0.8


class Noise(NamedTuple):
    """How much a measure varied in one run."""

    items: float
    item_error: float  # a standard error
    seed_spread: float = math.nan  # a standard deviation, which one seed does not give

    def detectable(self, items: float, seeds: int, level: float) -> float:
        """The distance from its margin at which four in five such runs would decide a claim."""
        from scipy.special import chdtri, stdtrit  # slow to import, and no notebook needs it

        tail, normal = (1 + level) / 2, NormalDist().inv_cdf
        by_items = self.item_error * math.sqrt(self.items / items)
        if seeds == 1 or math.isnan(self.seed_spread):
            return by_items * (normal(tail) + normal(POWER))
        by_seeds, freedom = self.seed_spread / math.sqrt(seeds), seeds - 1
        # The estimate varies between runs. With few seeds, so does the width of its interval.
        usual, wide = (
            math.hypot(normal(tail) * by_items, stdtrit(freedom, tail) * by_seeds * luck)
            for luck in (1, math.sqrt(chdtri(freedom, 1 - POWER) / freedom))
        )
        return usual + math.hypot(normal(POWER) * math.hypot(by_items, by_seeds), wide - usual)


def of_a_fair_coin(measures: int) -> Noise:
    """The noise of a rate near a half, or of the difference of two, on independent items."""
    return Noise(items=1, item_error=0.5 * math.sqrt(measures))
