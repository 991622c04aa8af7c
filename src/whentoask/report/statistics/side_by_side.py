"""Which results share a table or a panel of the report: only those on the same items.

A costly method may have met only some of a test set. It then stands apart, beside the other methods
as they did on just those items.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd

from whentoask.analysis.intervals import ESTIMATE_COLUMNS
from whentoask.report.statistics.outcome_table import ARM, MEASURE, on_items
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.summary import metric_rows
from whentoask.report.wording import METHODS, counted, dataset_in_words, listed


class Sample(NamedTuple):
    """Some items of one data set, and an exhibit's rows whose results have met them."""

    results: StudyResults
    dataset: str
    items: frozenset[str]
    rank: int  # 0 for the data set's largest sample
    rows: pd.DataFrame  # of the results that are on exactly these items
    wider: pd.DataFrame  # of those that are on these and more, and so can be cut to them
    met_only: str  # a sentence that names those of `rows`, unless theirs is the largest sample

    @property
    def title(self) -> str:
        return counted(len(self.items), "item")


def samples_in(studies: Sequence[StudyResults], rows: pd.DataFrame) -> Iterator[Sample]:
    """Yield the samples of each data set whose rows are not all on the same items."""
    arms = rows.reindex(columns=ARM)
    for results in studies:
        own = arms[rows["study"] == results.study] if "study" in rows else arms
        for dataset, of_dataset in own.groupby("dataset", sort=False):
            met: dict[frozenset[str], list[Any]] = {}
            for arm, alike in of_dataset.groupby(ARM, sort=False):
                if arm in results.arms:
                    items = frozenset(results.rows(*arm)["item"].tolist())
                    met.setdefault(items, []).extend(alike.index)
            if len(met) > 1:
                yield from _by_size(results, str(dataset), rows, met)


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
    sizes = pd.concat(pd.Series(one.title, one.rows.index) for one in samples)
    rows = rows.assign(sample=sizes.reindex(rows.index, fill_value=""))
    apart = [label for one in samples if one.rank for label in one.rows.index]
    parts: list[tuple[pd.DataFrame, list[str]]] = [(rows.drop(index=apart), [])]
    for rank in range(1, max(one.rank for one in samples) + 1):
        smaller = [one for one in samples if one.rank == rank]
        part = pd.concat(map(_with_the_wider, smaller))
        in_order = part.loc[rows.index.intersection(part.index)]
        parts.append((in_order, [one.met_only for one in smaller]))
    return parts


@lru_cache(maxsize=16)
def cut_to(results: StudyResults, dataset: str, items: frozenset[str]) -> StudyResults:
    kept = [on_items(results.rows(*arm), items) for arm in results.arms if arm[0] == dataset]
    return results.with_only(pd.concat(kept, ignore_index=True))


@lru_cache(maxsize=16)
def _metrics_on(
    results: StudyResults, dataset: str, items: frozenset[str], metrics: frozenset[str]
) -> pd.DataFrame:
    rows = metric_rows(cut_to(results, dataset, items), "", wanted=metrics.__contains__)
    return rows.set_index(MEASURE)[ESTIMATE_COLUMNS]


def _with_the_wider(sample: Sample) -> pd.DataFrame:
    """A sample's rows, and its wider ones as estimated on just its items."""
    parts = [sample.rows]
    # A row with a `cell` of its own shows something else than its estimate.
    if len(wider := sample.wider[sample.wider.reindex(columns=["cell"])["cell"].isna()]):
        metrics = frozenset(wider["metric"])
        estimates = _metrics_on(sample.results, sample.dataset, sample.items, metrics)
        again = wider.drop(columns=ESTIMATE_COLUMNS).join(estimates, MEASURE, "inner")
        parts.append(again.assign(is_cut=True))
    return pd.concat(parts).assign(sample=sample.title)


def _by_size(
    results: StudyResults, dataset: str, rows: pd.DataFrame, met: dict[frozenset[str], list[Any]]
) -> Iterator[Sample]:
    """Yield the largest sample first. `met` has the labels of each sample's rows."""
    samples = sorted(met, key=len, reverse=True)
    is_tested = results.spec.main_among([dataset])
    title = dataset_in_words(dataset) if is_tested else "the development fold"
    models = rows.loc[met[samples[0]], "model"]
    for rank, items in enumerate(samples):
        own = rows[rows.index.isin(met[items])]
        wider = rows[rows.index.isin([at for more in samples if more > items for at in met[more]])]
        names = own["method"].map(METHODS).where(own["model"].isin(models), own["model"])
        words = (
            f"On {title}, {listed(names.unique())} met {len(items):,} items, "
            f"and the others {len(samples[0]):,}."
        )
        yield Sample(results, dataset, items, rank, own, wider, words if rank else "")
