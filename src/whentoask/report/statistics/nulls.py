"""Null policies: those that lack what a claim is about, and so must fail its test."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from whentoask.analysis.intervals import Estimate
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Claim, Measure, Null
from whentoask.report.statistics.verdicts import difference, holds, sides_of
from whentoask.report.wording import METHODS, with_interval

COINS = 16  # whose mean stands for a coin, since a single one could fail by bad luck


class NullResult(NamedTuple):
    """How a policy that lacks what a claim is about fared in the claim's test."""

    name: str
    measured: str  # empty if it was not run
    passes: bool

    def __str__(self) -> str:
        ending = f"{self.measured}, {'passes' if self.passes else 'fails'}"
        return f"{self.name}: {ending if self.measured else 'not run'}"


def try_nulls(
    results: StudyResults, model: str, claim: Claim, level: float
) -> Iterator[NullResult]:
    """Put each null policy through the claim's own test, at the claim's level."""
    rivals = [(model, measure) for measure in claim.measures[1:]]
    for null in claim.nulls:
        if null == "coin":
            ours, *theirs = sides_of(results, (model, claim.measure), *rivals)
            estimate = _coin(results, ours, claim.measure)
            if estimate and rivals:
                estimate = estimate.minus(results.estimate_on(theirs[0], claim.measures[1]))
        else:
            side = null.get("model", model), claim.measure.but(null)
            estimate = difference(results, side, *rivals) if rivals else results.estimate(*side)
        if not estimate or np.isnan(estimate.value):
            yield NullResult(_name(null, results), "", False)
        else:
            measured = with_interval(estimate.value, *estimate.interval(level))
            yield NullResult(_name(null, results), measured, holds(claim, estimate, level))


def _coin(results: StudyResults, decided: pd.DataFrame, measure: Measure) -> Estimate | None:
    """Each seed's own decisions, dealt out to other items: the same rate, and no knowledge."""
    by_seed = decided.groupby("seed")
    generator, means, estimate = np.random.default_rng(0), {}, None
    for seed, rows in by_seed:
        if not (branches := results.branches(rows)):
            return None
        tosses = [
            branches.taking(generator.permutation(rows["asked"].to_numpy(bool))).assign(seed=toss)
            for toss in range(-(-COINS // len(by_seed)))
        ]
        estimate = results.estimate_on(pd.concat(tosses).assign(ask_score=0.0), measure)
        means[seed] = np.concatenate(list(estimate.terms.values())).mean(0)
    return estimate and estimate._replace(terms={tuple(means): np.array(list(means.values()))})


def _name(null: Null, results: StudyResults) -> str:
    if null == "coin":
        return "a coin that asks as often"
    words = dict(null)
    if "method" in null:
        words["method"] = METHODS[null["method"]]
    if "metric" in null:
        words["metric"] = results.metrics[null["metric"]].label
    if "slice" in null:
        words["slice"] = f"{null['slice']} items"
    return ", ".join(filter(None, words.values()))
