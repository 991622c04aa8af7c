"""Whether a trained method is shown to learn, and whether its training moved a measure."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from whentoask.report.statistics.fairness import alike_in_threshold
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Comparison, Measure, is_for_tuning
from whentoask.report.statistics.verdicts import (
    estimate_of,
    holds,
    is_trained,
    seeds_of,
    shortfall,
)
from whentoask.report.wording import TRIVIAL

LEAST_CHANGE = 0.02  # in the metric, and as a share of the items
SAME_RANKING = 0.99  # a rank correlation
ANOTHER_POLICY = 0.5  # a share of the decisions to ask
SIGNS_OF_LEARNING = ("ask_auroc", "information_gain")  # besides a study's yardsticks
UNTRAINED = ("base", "direct")


def start_of(results: StudyResults, model: str, method: str) -> str | None:
    """The method that one must gain over. That is the untrained model, if it names no other."""
    if method in TRIVIAL or not is_trained(results, model, method):
        return None
    was_run = {arm[2] for arm in results.arms if arm[1] == model}
    untrained = (name for name in UNTRAINED if name in was_run and name != method)
    return results.starts.get(method) or next(untrained, None)


def gains_over_start(results: StudyResults, model: str, measure: Measure, start: str) -> bool:
    """Whether the method beats its start on any of the study's test sets, by any yardstick."""
    for gain in _gains(results, model, measure, start):
        estimate = estimate_of(results, model, gain)
        if (
            estimate
            and holds(gain, estimate)
            and not shortfall(results, seeds_of(results, model, gain), estimate.n_groups)
            and alike_in_threshold(results, model, *gain.measures)
        ):
            return True
    return False


def _gains(results: StudyResults, model: str, measure: Measure, start: str) -> Iterator[Comparison]:
    """Those of its main setting, and of the variant that the claim is about."""
    metrics = dict.fromkeys([*results.spec.across.yardsticks, *SIGNS_OF_LEARNING])
    main = ["", *results.spec.optional_variants]
    for dataset, of_model, method, variant in results.arms:
        is_its_own = (of_model, method) == (model, measure.method)
        if is_its_own and variant in (*main, measure.variant) and not is_for_tuning(dataset):
            has_its_like = variant not in main and (dataset, model, start, variant) in results.arms
            for metric, theirs in product(metrics, [variant] if has_its_like else main):
                if metric in results.metrics:
                    ours = Measure(dataset=dataset, method=method, variant=variant, metric=metric)
                    yield Comparison(
                        measure=ours,
                        against={"method": start, "variant": theirs},
                        comparison="above",
                        margin=0,
                    )


def likeness_to_start(results: StudyResults, model: str, measure: Measure, start: str) -> str:
    """Say how like its start a method still is on this measure, or nothing if training moved it.

    The start may have several variants, and it is enough to be like one of them.
    """
    dataset = results.dataset_of(measure)
    trainings = results.runs_behind(model, measure, "train")
    if {results.manifest(run).statistics.get("kept_step") for run in trainings} == {0}:
        return "no snapshot did better on the development fold, so the start was kept"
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
