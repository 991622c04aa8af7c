"""Check intervals on simulated runs whose truth is known, and write coverage.csv and holm.csv.

Two methods answer the same items, which come in groups of like difficulty. Each seed moves both by
the luck of their common start, and each by luck of its own. A study is several such comparisons.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from whentoask.analysis.holm import holm_levels
from whentoask.analysis.intervals import Bootstrap
from whentoask.analysis.metrics import mean
from whentoask.analysis.power import Noise
from whentoask.report.statistics.verdicts import DECIDED, verdict

ACCURACY = mean("Accuracy", "correct")
TRIALS, DRAWS, ITEMS_PER_GROUP = 1_000, 1_000, 6
SEED_SPREAD = 0.02  # of each of the two kinds of luck
# A study's claims. Holm's method is at its most lenient where some are plainly true, since those
# leave their share of the error rate to the false ones. The primary claim is one of the false.
FALSE_CLAIMS, TRUE_CLAIMS, PLAIN_EFFECT = 5, 3, 0.5


def simulated(random, groups, seeds, effect):
    """Return the outcomes of a method and of its rival, and the true gap between these models."""
    group = np.repeat(np.arange(groups), ITEMS_PER_GROUP)
    ease = random.uniform(0.25, 0.55, groups)[group]
    luck = random.normal(0, SEED_SPREAD, (3, seeds, 1))
    habit = random.random((seeds, len(group)))  # two models of one seed mostly err alike
    columns = {"group": np.tile(group, seeds), "item": np.tile(np.arange(len(group)), seeds)}
    columns["seed"] = np.repeat(np.arange(seeds), len(group))

    def outcomes(gain):
        draw = np.where(random.random(habit.shape) < 0.7, habit, random.random(habit.shape))
        return pd.DataFrame(columns | {"correct": (draw < ease + luck[0] + gain).ravel()})

    return outcomes(effect + luck[1]), outcomes(luck[2]), effect + (luck[1] - luck[2]).mean()


def difference(bootstrap, ours, theirs):
    return bootstrap.estimate(ours, ACCURACY).minus(bootstrap.estimate(theirs, ACCURACY))


def trials(groups, seeds, effect, count=TRIALS, draws=DRAWS):
    random, bootstrap = np.random.default_rng(0), Bootstrap(pd.Series(range(groups)), draws)
    for _ in range(count):
        ours, theirs, of_these_models = simulated(random, groups, seeds, effect)
        gap = difference(bootstrap, ours, theirs)
        low, high = gap.interval()
        yield {
            "covers_the_method": low <= effect <= high,
            "covers_these_models": low <= of_these_models <= high,
            "supported": low > 0,
            "item_error": gap.item_error,
            "seed_variance": gap.seed_spread**2,
        }


def studies(groups, seeds, count=TRIALS, draws=DRAWS):
    """The share of studies in which any claim with no effect is supported, adjusted and not."""
    random, bootstrap = np.random.default_rng(1), Bootstrap(pd.Series(range(groups)), draws)

    def gaps(effect, claims):
        pairs = (simulated(random, groups, seeds, effect)[:2] for _ in range(claims))
        return [difference(bootstrap, *pair) for pair in pairs]

    def errors(study):
        def judged(claim, level):
            return verdict("above", 0, *study[claim].interval(level))

        holm = holm_levels(range(1, len(study)), lambda *test: judged(*test) in DECIDED)
        return {
            name: any(judged(at, levels.get(at, 0.95)) == "supported" for at in range(FALSE_CLAIMS))
            for name, levels in {"with_holm": holm, "unadjusted": {}}.items()
        }

    true = gaps(PLAIN_EFFECT, TRUE_CLAIMS)
    rates = pd.DataFrame(errors(gaps(0, FALSE_CLAIMS) + true) for _ in range(count)).mean()
    return {"groups": groups, "seeds": seeds, "studies": count, **rates}


def row(groups, seeds, **size):
    """The rates with no effect, and how often the effect that `plan` calls detectable is found."""
    idle = pd.DataFrame(trials(groups, seeds, 0, **size)).mean()
    effect = Noise(1, idle["item_error"], idle["seed_variance"] ** 0.5).detectable(1, seeds, 0.95)
    power = pd.DataFrame(trials(groups, seeds, effect, **size))["supported"].mean()
    rates = idle[["covers_the_method", "covers_these_models"]].to_dict()
    detection = {
        "supported_with_no_effect": idle["supported"],
        "detectable": effect,
        "power": power,
    }
    return {"groups": groups, "seeds": seeds, **rates, **detection}


def write(name, rows):
    table = pd.DataFrame(rows).round(3)
    table.to_csv(Path(__file__).with_name(f"{name}.csv"), index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    write("coverage", (row(*size) for size in product((20, 60, 250), (1, 3, 8))))
    # Of the sizes that get verdicts, this one has the most false ones.
    write("holm", [studies(250, 3)])
