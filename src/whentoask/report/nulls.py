"""Why a claim's test may say nothing: it cannot fail, it has no room, or nothing was moved."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from whentoask.analysis.intervals import Estimate
from whentoask.report.comparisons import estimate_of, holds, in_words
from whentoask.report.ledger import Claim, Measure, Null
from whentoask.report.movement import likeness_to_start
from whentoask.report.study_results import StudyResults
from whentoask.report.wording import METHODS, with_interval

COINS = 16  # whose mean stands for a coin, since a single one could fail by bad luck
NEAR_A_BOUND = 0.02
# How to tell each kind of objection by its words.
KINDS = {
    "floor": r"at (a|the metric's) floor",
    "ceiling": r"at (a|the metric's) ceiling",
    "unchanged": "training hardly moved",
    "null": "a null policy passes",
    "withdrawn": "we withdrew it",
}


class NullResult(NamedTuple):
    name: str
    measured: str  # empty if it was not run
    passes: bool

    def __str__(self) -> str:
        ending = f"{self.measured}, {'passes' if self.passes else 'fails'}"
        return f"{self.name}: {ending if self.measured else 'not run'}"


def try_nulls(results: StudyResults, model: str, claim: Claim) -> Iterator[NullResult]:
    """Put each null policy through the claim's own test."""
    level, rival = results.ledger.level_of(claim), claim.measures[1:]
    for null in claim.nulls:
        if null == "coin":
            found = _coin(results, model, claim.measure)
            if found and rival:
                against = results.estimate(model, rival[0])
                found = against and found.minus(against)
        else:
            side = null.get("model", model), claim.measure.but(null)
            found = (
                results.difference(side, (model, rival[0])) if rival else results.estimate(*side)
            )
        if not found or np.isnan(found.value):
            yield NullResult(_name(null, results), "", False)
        else:
            measured = with_interval(found.value, *found.interval(level))
            yield NullResult(_name(null, results), measured, holds(claim, found, level))


def objections(
    results: StudyResults, model: str, claim: Claim, nulls: list[NullResult]
) -> Iterator[str]:
    """Yield each reason why the claim's verdict would not follow from this experiment."""
    if claim.withdrawn:
        yield f"we withdrew it after seeing its result, because {claim.withdrawn}"
    for kind, conditions in {"floor": claim.floor, "ceiling": claim.ceiling}.items():
        for condition in conditions or ():
            if not holds(condition, estimate_of(results, model, condition)):
                needed = in_words(condition, results)
                yield f"it is at a {kind} (the run does not establish {needed})"
    if bound := _bound_reached(results, model, claim):
        yield f"both sides are at the metric's {bound}"
    for measure in claim.measures:
        if likeness := likeness_to_start(results, model, measure):
            method, start = METHODS[measure.method], METHODS[str(results.starts[measure.method])]
            yield f"training hardly moved {method} from its start, {start} ({likeness})"
    if not (claim.nulls or claim.no_null):
        yield "it names no null policy under `nulls`, and does not say why under `no_null`"
    for null in nulls:
        if null.passes:
            yield f"a null policy passes the same test ({null.name}: {null.measured})"
        elif not null.measured:
            yield f"a null policy was not run ({null.name})"


def kinds_of(reason: str) -> list[str]:
    return [kind for kind, words in KINDS.items() if re.search(words, reason)]


def _coin(results: StudyResults, model: str, measure: Measure) -> Estimate | None:
    """Each seed's own decisions, dealt out to other items: the same rate, and no knowledge."""
    by_seed = results.rows_of(model, measure).groupby("seed")
    generator, means, found = np.random.default_rng(0), {}, None
    for seed, rows in by_seed:
        if not (branches := results.branches(rows)):
            return None
        tosses = [
            branches.taking(generator.permutation(rows["asked"].to_numpy(bool))).assign(seed=toss)
            for toss in range(-(-COINS // len(by_seed)))
        ]
        found = results.estimate_on(pd.concat(tosses).assign(ask_score=0.0), measure)
        means[seed] = np.concatenate(list(found.terms.values())).mean(0)
    return found and found._replace(terms={tuple(means): np.array(list(means.values()))})


def _bound_reached(results: StudyResults, model: str, claim: Claim) -> str | None:
    sides = [results.estimate(model, measure) for measure in claim.measures]
    for end, name in enumerate(("floor", "ceiling")) if claim.against else ():
        if all(side and abs(side.value - side.bounds[end]) <= NEAR_A_BOUND for side in sides):
            return name
    return None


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
