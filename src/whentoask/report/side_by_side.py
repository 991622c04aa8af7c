"""Which results share a table or a panel of the report: only those on the same items.

A costly method may have met only some of a test set. It then stands apart, beside the other methods
as they did on just those items.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd

from whentoask.report.outcome_table import ARM, OutcomeTable, on_items
from whentoask.report.study_results import StudyResults
from whentoask.report.summary import metric_rows
from whentoask.report.wording import METHODS, counted, dataset_in_words, listed

MEASURE = [*ARM, "slice", "metric"]
ESTIMATE = ["value", "low", "high", "n", "n_groups", "n_seeds"]


class Sample(NamedTuple):
    """Some items of one data set, and the rows of the results that are on exactly those."""

    results: StudyResults
    dataset: str
    items: frozenset[str]
    rows: pd.DataFrame
    rank: int  # 0 for the data set's largest sample
    met_only: str  # a sentence that names those who met no more than these items


def samples_in(studies: Sequence[StudyResults], rows: pd.DataFrame) -> Iterator[Sample]:
    """Yield the samples of each data set whose rows are not all on the same items."""
    arms = rows.reindex(columns=ARM)
    for results in studies:
        own = arms[rows["study"] == results.study] if "study" in rows else arms
        for dataset, of_dataset in own.groupby("dataset", sort=False):
            met: dict[frozenset[str], list[Any]] = {}
            for arm, alike in of_dataset.groupby(ARM, sort=False):
                if arm in results.arms:
                    met.setdefault(_items_of(results, arm), []).extend(alike.index)
            by_size = sorted(met, key=len, reverse=True) if len(met) > 1 else []
            for rank, items in enumerate(by_size):
                alike = rows[rows.index.isin(met[items])]
                words = _met_only(results, alike, rows.loc[met[by_size[0]]], items, by_size[0])
                yield Sample(results, str(dataset), items, alike, rank, words if rank else "")


def parts_of(
    studies: Sequence[StudyResults], rows: pd.DataFrame
) -> list[tuple[pd.DataFrame, list[str]]]:
    """Divide rows of metrics.csv, so that each part has one sample of each data set.

    The first part has the largest samples, and any published values. Each further part comes with
    the sentences that say who met only its items. If there are several, each row has its `sample`.
    """
    samples = list(samples_in(studies, rows))
    if not samples:
        return [(rows, [])]
    sizes = pd.concat(pd.Series(counted(len(one.items), "item"), one.rows.index) for one in samples)
    rows = rows.assign(sample=sizes.reindex(rows.index, fill_value=""))
    apart = [label for one in samples if one.rank for label in one.rows.index]
    parts: list[tuple[pd.DataFrame, list[str]]] = [(rows.drop(index=apart), [])]
    for rank in range(1, max(one.rank for one in samples) + 1):
        smaller = [one for one in samples if one.rank == rank]
        found = pd.concat(_with_the_others(one, samples) for one in smaller)
        parts.append(
            (found.loc[rows.index.intersection(found.index)], [one.met_only for one in smaller])
        )
    return parts


@lru_cache(maxsize=16)
def cut_to(results: StudyResults, dataset: str, items: frozenset[str]) -> OutcomeTable:
    kept = [on_items(results.rows(*arm), items) for arm in results.arms if arm[0] == dataset]
    table = OutcomeTable(results.study, results.ledger, pd.concat(kept, ignore_index=True))
    table.starts = results.starts
    return table


@lru_cache(maxsize=16)
def _metrics_on(results: StudyResults, dataset: str, items: frozenset[str]) -> pd.DataFrame:
    return metric_rows(cut_to(results, dataset, items), "").set_index(MEASURE)[ESTIMATE]


def _with_the_others(sample: Sample, samples: Sequence[Sample]) -> pd.DataFrame:
    """A sample's rows, and those of the larger samples that hold it, estimated on its items."""
    found = [sample.rows]
    for other in samples:
        if other[:2] == sample[:2] and other.items > sample.items:
            # A row with a `cell` of its own shows something else than its estimate.
            rows = other.rows[other.rows.reindex(columns=["cell"])["cell"].isna()]
            again = rows.drop(columns=ESTIMATE).join(_metrics_on(*sample[:3]), MEASURE, "inner")
            found.append(again.assign(is_cut=True))
    return pd.concat(found).assign(sample=counted(len(sample.items), "item"))


def _items_of(results: StudyResults, arm: tuple) -> frozenset[str]:
    return frozenset(results.outcomes["item"].iloc[results.arms[arm]].tolist())


def _met_only(
    results: StudyResults,
    rows: pd.DataFrame,
    others: pd.DataFrame,
    items: frozenset[str],
    most: frozenset[str],
) -> str:
    dataset = rows["dataset"].iloc[0]
    is_tested = results.ledger.main_among([dataset])
    title = dataset_in_words(dataset) if is_tested else "the development fold"
    names = rows["method"].map(METHODS).where(rows["model"].isin(others["model"]), rows["model"])
    return (
        f"On {title}, {listed(names.unique())} met {len(items):,} items, "
        f"and the others {len(most):,}."
    )
