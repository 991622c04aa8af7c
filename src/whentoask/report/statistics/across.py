"""Measures that every study shares, and that compare one method's outcomes with another's."""

from collections.abc import Iterator

import pandas as pd

from whentoask.analysis.branches import Branches
from whentoask.analysis.intervals import Estimate, best_of
from whentoask.analysis.metrics import ANY, auroc, mean
from whentoask.report.statistics.outcome_table import OutcomeTable
from whentoask.report.wording import BARS_TO_CLEAR, TRIVIAL

ASKS_WHEN_UNSURE, CHANGED, AREA = "asks_when_unsure", "changed_share", "area_over_random"
OVER_TRIVIAL = "_over_trivial"
LABELS = {
    ASKS_WHEN_UNSURE: "Asks when unsure",
    CHANGED: "Items that went otherwise",
    AREA: "Area over random",
}
_AUROC = auroc("", "doubt", "asked")


def estimates(results: OutcomeTable) -> Iterator[tuple[tuple, Estimate]]:
    main = results.outcomes[results.outcomes["variant"] == ""]
    for (dataset, model), rows in main.groupby(["dataset", "model"], sort=False):
        by_method = {str(name): own_rows for name, own_rows in rows.groupby("method", sort=False)}
        trivial: dict[tuple, list[Estimate]] = {}  # which the methods with the same items share
        compared = results.spec.across.methods or by_method.keys() - {*TRIVIAL, *BARS_TO_CLEAR}
        for method in (name for name in by_method if name in compared):
            for metric, estimate in _of(results, str(dataset), by_method, method, trivial):
                yield (dataset, model, method, "", "all", metric), estimate
    for arm in results.arms:
        rows, bootstrap = results.rows(*arm), results.bootstrap(arm[0])
        start, changed = changes(results, arm)
        if start:
            found = bootstrap.estimate(rows.assign(changed=changed), mean("", "changed"))
            yield (*arm, "all", CHANGED), found
        if parts := [both.area_over_random(own) for both, own in scored_branches(results, rows)]:
            found = bootstrap.estimate(
                rows.assign(area=pd.concat(parts)), mean("", "area", None, ANY)
            )
            yield (*arm, "all", AREA), found


def changes(results: OutcomeTable, arm: tuple) -> tuple[str | None, pd.Series]:
    """The method from which an arm's training started, and on which rows the two differ.

    Of that method's variants, the nearest counts: a threshold alone is not training's doing.
    """
    dataset, model, method, _ = arm
    start, found = results.starts.get(method), []
    for earlier in (other for other in results.arms if other[:3] == (dataset, model, start)):
        ours = results.behaviour(arm)
        before = _beside(ours, results.behaviour(earlier))["behaviour"]
        if before.notna().all():
            found.append(ours["behaviour"] != before)
    return (start, min(found, key=pd.Series.sum)) if found else (None, pd.Series())


def scored_branches(
    results: OutcomeTable, rows: pd.DataFrame
) -> Iterator[tuple[Branches, pd.Series]]:
    """Yield each seed's branches and scores, if it has a score and asking has a final answer."""
    for _, own in rows.groupby("seed") if rows["ask_score"].notna().all() else ():
        branches = results.branches(own)
        if branches and branches.benefit.notna().all():
            yield branches, own["ask_score"]


def _of(
    results: OutcomeTable,
    dataset: str,
    by_method: dict[str, pd.DataFrame],
    method: str,
    trivial: dict[tuple, list[Estimate]],
) -> Iterator[tuple[str, Estimate]]:
    across, bootstrap, rows = results.spec.across, results.bootstrap(dataset), by_method[method]
    if across.doubt and across.doubt.method in by_method:
        doubt = _doubt(rows, by_method[across.doubt.method], across.doubt.column)
        if doubt.notna().any():
            yield ASKS_WHEN_UNSURE, bootstrap.estimate(rows.assign(doubt=doubt), _AUROC)
    items = frozenset(rows["item"].tolist())
    for name in across.yardsticks:
        metric = results.metrics[name]
        if (name, items) not in trivial:
            rivals = (by_method[policy] for policy in BARS_TO_CLEAR if policy in by_method)
            # On the same items, since a costly method may have been given only some.
            alike = (rival[rival["item"].astype(object).isin(items)] for rival in rivals)
            trivial[name, items] = [
                bootstrap.estimate(rival, metric) for rival in alike if metric.applies(rival).any()
            ]
        if (bars := trivial[name, items]) and metric.applies(rows).any():
            yield name + OVER_TRIVIAL, bootstrap.estimate(rows, metric).minus(best_of(bars))


def _keys(rows: pd.DataFrame, other: pd.DataFrame) -> list[str]:
    """What matches a row with another method's: its item, and its seed if both have it."""
    return ["item", "seed"] if set(rows["seed"]) <= set(other["seed"]) else ["item"]


def _beside(rows: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    keys = _keys(rows, other)
    return rows[keys].merge(other.drop_duplicates(keys), "left").set_axis(rows.index)


def _doubt(rows: pd.DataFrame, answering: pd.DataFrame, column: str) -> pd.Series:
    """How unsure the model is of each row's item when it may not ask."""
    keys = _keys(rows, answering)
    found = rows.join(answering.groupby(keys)[column].mean().rename("doubt"), on=keys)["doubt"]
    return -found if column == "confidence" else found
