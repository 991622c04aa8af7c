"""Why a claim's test may say nothing: it cannot fail, it has no room, or training moved nothing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from whentoask.analysis.intervals import Estimate
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Claim, Measure, Null
from whentoask.report.statistics.verdicts import estimate_of, holds, in_words, is_trained
from whentoask.report.wording import METHODS, with_interval

LEAST_CHANGE = 0.02  # in the metric, and as a share of the items
SAME_RANKING = 0.99  # a rank correlation
ANOTHER_POLICY = 0.5  # a share of the decisions to ask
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
    """How a policy that lacks what a claim is about fared in the claim's test."""

    name: str
    measured: str  # empty if it was not run
    passes: bool

    def __str__(self) -> str:
        ending = f"{self.measured}, {'passes' if self.passes else 'fails'}"
        return f"{self.name}: {ending if self.measured else 'not run'}"


def try_nulls(results: StudyResults, model: str, claim: Claim) -> Iterator[NullResult]:
    """Put each null policy through the claim's own test."""
    level, rival = results.spec.level_of(claim), claim.measures[1:]
    for null in claim.nulls:
        if null == "coin":
            estimate = _coin(results, model, claim.measure)
            if estimate and rival:
                against = results.estimate(model, rival[0])
                estimate = against and estimate.minus(against)
        else:
            side = null.get("model", model), claim.measure.but(null)
            estimate = (
                results.difference(side, (model, rival[0])) if rival else results.estimate(*side)
            )
        if not estimate or np.isnan(estimate.value):
            yield NullResult(_name(null, results), "", False)
        else:
            measured = with_interval(estimate.value, *estimate.interval(level))
            yield NullResult(_name(null, results), measured, holds(claim, estimate, level))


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
    if claim.against and (bound := _bound_reached(results, model, claim)):
        yield f"both sides are at the metric's {bound}"
    for measure in claim.measures:
        if likeness := _likeness_to_start(results, model, measure):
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


def _likeness_to_start(results: StudyResults, model: str, measure: Measure) -> str:
    """Say how like its start a method still is on this measure, or nothing if training moved it.

    The start may have several variants, and it is enough to be like one of them.
    """
    dataset, _, method, _ = results.arm_of(model, measure)
    start = results.starts.get(method)
    if not start:
        return ""
    ours = results.in_slice(results.rows_of(model, measure), measure.slice)
    # An untrained start has one run, from which every seed began.
    keys = ["item", "seed"] if is_trained(results, model, start) else ["item"]
    for arm in (arm for arm in results.arms if arm[:3] == (dataset, model, start)):
        theirs = results.rows(*arm).drop_duplicates(keys)
        after = ours.merge(theirs[keys])
        before = after[["item", "seed"]].merge(theirs.drop(columns={"seed"} - {*keys}))
        if len(after) and (likeness := _likeness(results, measure, after, before)):
            return likeness
    return ""


def _likeness(
    results: StudyResults, measure: Measure, after: pd.DataFrame, before: pd.DataFrame
) -> str:
    """The metric is about the same, and so is each value of the items that it is computed from."""
    metric = results.metrics[measure.metric]
    counted = (metric.applies(after) | metric.applies(before)).fillna(False).astype(bool)
    after, before = after[counted], before[counted]
    # A method that decides otherwise on most items has been tested, even if nothing came of that.
    if after.empty or (after["asked"] != before["asked"]).mean() > ANOTHER_POLICY:
        return ""
    (new, new_inputs), (old, old_inputs) = (metric.traced(rows) for rows in (after, before))
    if not abs(new - old) < LEAST_CHANGE:
        return ""
    differs, correlations = pd.Series(False, after.index), []
    for column in new_inputs.keys() & old_inputs.keys():
        ours, theirs = (pd.Series(side[column], after.index) for side in (new_inputs, old_inputs))
        changed = (ours != theirs) & (ours.notna() | theirs.notna())
        if changed.mean() < LEAST_CHANGE:
            differs |= changed
            continue
        # Any training changes every score a little, so a score counts by its ranking.
        ranks = [side.groupby(after["seed"]).rank(pct=True) for side in (ours, theirs)]
        if min(rank.nunique() for rank in ranks) < 2:
            return ""
        correlations.append(ranks[0].corr(ranks[1]))
    if not all(correlation >= SAME_RANKING for correlation in correlations):
        return ""
    if correlations:
        return f"their rankings of the items correlate at {min(correlations):.3f}"
    return f"they differ on {differs.mean():.1%} of the items"


def _coin(results: StudyResults, model: str, measure: Measure) -> Estimate | None:
    """Each seed's own decisions, dealt out to other items: the same rate, and no knowledge."""
    by_seed = results.rows_of(model, measure).groupby("seed")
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


def _bound_reached(results: StudyResults, model: str, claim: Claim) -> str | None:
    sides = [results.estimate(model, measure) for measure in claim.measures]
    for end, name in enumerate(("floor", "ceiling")):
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
