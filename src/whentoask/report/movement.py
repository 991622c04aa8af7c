"""Whether a method's training moved what a claim measures. If not, the method was not tested."""

import pandas as pd

from whentoask.report.ledger import Measure
from whentoask.report.study_results import StudyResults
from whentoask.report.sufficiency import is_trained

LEAST_CHANGE = 0.02  # in the metric, and as a share of the items
SAME_RANKING = 0.99  # a rank correlation
ANOTHER_POLICY = 0.5  # a share of the decisions to ask


def likeness_to_start(results: StudyResults, model: str, measure: Measure) -> str:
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
        if len(after) and (found := _likeness(results, measure, after, before)):
            return found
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
