"""Measures that every study shares, and that compare one method's outcomes with another's."""

from collections.abc import Iterator
from functools import cache

import pandas as pd

from whentoask.analysis.branches import Branches
from whentoask.analysis.intervals import Estimate, best_of
from whentoask.analysis.metrics import ANY, Metric, auroc, mean
from whentoask.report.statistics.outcome_table import OutcomeTable, Wanted, on_items
from whentoask.report.statistics.study_spec import UncertaintySource
from whentoask.report.wording import BARS_TO_CLEAR, TRIVIAL

ASKS_WHEN_UNSURE, CHANGED, AREA = "asks_when_unsure", "changed_share", "area_over_random"
OVER_TRIVIAL = "_over_trivial"
LABELS = {
    ASKS_WHEN_UNSURE: "Asks when unsure",
    CHANGED: "Items that went otherwise",
    AREA: "Area over random",
}
_AUROC = auroc("", "uncertainty", "asked")
_CHANGED, _AREA = mean("", "changed"), mean("", "area", bounds=ANY)


def estimates(results: OutcomeTable, wanted: Wanted) -> Iterator[tuple[tuple, Estimate]]:
    """Yield each of these measures that an arm has, after its values of MEASURE."""
    main = results.outcomes[results.outcomes["variant"] == ""]
    for (dataset, model), rows in main.groupby(["dataset", "model"], sort=False):
        by_method = {str(name): own_rows for name, own_rows in rows.groupby("method", sort=False)}
        for method, metric, estimate in _against_others(results, str(dataset), by_method, wanted):
            yield (dataset, model, method, "", "all", metric), estimate
    for arm in results.arms:
        rows, bootstrap = results.rows(*arm), results.bootstrap(arm[0])
        if wanted(CHANGED) and (changed := _changed(results, arm)) is not None:
            yield (*arm, "all", CHANGED), bootstrap.estimate(rows.assign(changed=changed), _CHANGED)
        scored = scored_branches(results, rows) if wanted(AREA) else ()
        if parts := [both.area_over_random(own) for both, own in scored]:
            yield (*arm, "all", AREA), bootstrap.estimate(rows.assign(area=pd.concat(parts)), _AREA)


def scored_branches(
    results: OutcomeTable, rows: pd.DataFrame
) -> Iterator[tuple[Branches, pd.Series]]:
    """Yield each seed's branches and scores, if it has a score and asking has a final answer."""
    if rows["ask_score"].notna().all():
        for _, own in rows.groupby("seed"):
            branches = results.branches(own)
            if branches and branches.benefit.notna().all():
                yield branches, own["ask_score"]


def _against_others(
    results: OutcomeTable, dataset: str, by_method: dict[str, pd.DataFrame], wanted: Wanted
) -> Iterator[tuple[str, str, Estimate]]:
    """Whether each of a model's methods asks when unsure, and how far it beats trivial policies."""
    across, bootstrap = results.spec.across, results.bootstrap(dataset)

    @cache
    def bars(metric: Metric, items: frozenset[str]) -> list[Estimate]:
        rivals = (by_method[policy] for policy in BARS_TO_CLEAR if policy in by_method)
        # On the same items, since a costly method may have been given only some.
        alike = (on_items(rival, items) for rival in rivals)
        return [bootstrap.estimate(rival, metric) for rival in alike if metric.applies(rival).any()]

    compared = across.methods or by_method.keys() - {*TRIVIAL, *BARS_TO_CLEAR}
    for method in (name for name in by_method if name in compared):
        rows = by_method[method]
        if wanted(ASKS_WHEN_UNSURE) and (source := across.doubt) and source.method in by_method:
            unsure = rows.assign(uncertainty=_uncertainty(rows, by_method[source.method], source))
            if unsure["uncertainty"].notna().any():
                yield method, ASKS_WHEN_UNSURE, bootstrap.estimate(unsure, _AUROC)
        items = frozenset(rows["item"].tolist())
        for name in across.yardsticks:
            metric = results.metrics[name]
            if wanted(name + OVER_TRIVIAL) and metric.applies(rows).any() and bars(metric, items):
                gap = bootstrap.estimate(rows, metric).minus(best_of(bars(metric, items)))
                yield method, name + OVER_TRIVIAL, gap


def _changed(results: OutcomeTable, arm: tuple) -> pd.Series | None:
    """On which rows an arm differs from the method that its training started from, if it has one.

    Of that method's variants, the nearest counts: a threshold alone is not training's doing.
    """
    start, differences = (*arm[:2], results.starts.get(arm[2])), []
    for earlier in (other for other in results.arms if other[:3] == start):
        ours, theirs = results.behaviour(arm), results.behaviour(earlier)
        keys = _keys(ours, theirs)
        before = ours[keys].merge(theirs.drop_duplicates(keys), "left").set_axis(ours.index)
        if before["behaviour"].notna().all():
            differences.append(ours["behaviour"] != before["behaviour"])
    return min(differences, key=pd.Series.sum, default=None)


def _uncertainty(rows: pd.DataFrame, answering: pd.DataFrame, by: UncertaintySource) -> pd.Series:
    """How unsure the model is of each row's item when it may not ask."""
    keys = _keys(rows, answering)
    values = rows[keys].join(answering.groupby(keys)[by.column].mean(), on=keys)[by.column]
    return -values if by.column == "confidence" else values


def _keys(rows: pd.DataFrame, other: pd.DataFrame) -> list[str]:
    """What matches a row with another method's: its item, and its seed if both have it."""
    return ["item", "seed"] if set(rows["seed"]) <= set(other["seed"]) else ["item"]
