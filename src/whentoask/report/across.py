"""Two measures that every study shares, and that compare one method's outcomes with another's."""

from collections.abc import Iterator

import pandas as pd

from whentoask.analysis.intervals import Estimate, best_of
from whentoask.analysis.metrics import auroc
from whentoask.report.study_results import StudyResults
from whentoask.report.wording import BARS_TO_CLEAR, TRIVIAL

ASKS_WHEN_UNSURE = "asks_when_unsure"
OVER_TRIVIAL = "_over_trivial"
_AUROC = auroc("", "doubt", "asked")


def estimates(results: StudyResults) -> Iterator[tuple[tuple, Estimate]]:
    main = results.outcomes[results.outcomes["variant"] == ""]
    for (dataset, model), rows in main.groupby(["dataset", "model"], sort=False):
        by_method = {str(name): own_rows for name, own_rows in rows.groupby("method", sort=False)}
        compared = results.ledger.across.methods or by_method.keys() - {*TRIVIAL, *BARS_TO_CLEAR}
        for method in (name for name in by_method if name in compared):
            for metric, estimate in _of(results, str(dataset), by_method, method):
                yield (dataset, model, method, "", "all", metric), estimate


def _of(
    results: StudyResults, dataset: str, by_method: dict[str, pd.DataFrame], method: str
) -> Iterator[tuple[str, Estimate]]:
    across, bootstrap, rows = results.ledger.across, results.bootstraps[dataset], by_method[method]
    if across.doubt and across.doubt.method in by_method:
        doubt = _doubt(rows, by_method[across.doubt.method], across.doubt.column)
        if doubt.notna().any():
            yield ASKS_WHEN_UNSURE, bootstrap.estimate(rows.assign(doubt=doubt), _AUROC)
    items = set(rows["item"])
    for name in across.yardsticks:
        metric = results.metrics[name]
        rivals = (by_method[policy] for policy in BARS_TO_CLEAR if policy in by_method)
        # On the same items, since a costly method may have been given only some.
        alike = (rival[rival["item"].astype(object).isin(items)] for rival in rivals)
        trivial = [
            bootstrap.estimate(estimate, metric)
            for estimate in alike
            if metric.applies(estimate).any()
        ]
        if trivial and metric.applies(rows).any():
            yield name + OVER_TRIVIAL, bootstrap.estimate(rows, metric).minus(best_of(trivial))


def _doubt(rows: pd.DataFrame, answering: pd.DataFrame, column: str) -> pd.Series:
    """How unsure the model is of each row's item when it may not ask: by seed, if that varies."""
    keys = ["item", "seed"] if set(rows["seed"]) <= set(answering["seed"]) else ["item"]
    found = rows.join(answering.groupby(keys)[column].mean().rename("doubt"), on=keys)["doubt"]
    return -found if column == "confidence" else found
