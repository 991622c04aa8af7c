"""The rule for a verdict, and how much a result must rest on before it gets one."""

import json
import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from whentoask.analysis import FEWEST_GROUPS, LEVEL
from whentoask.analysis.intervals import Estimate
from whentoask.core.stored import Run
from whentoask.report.outdated import WHY
from whentoask.report.statistics.outcome_table import ARM, on_shared_items
from whentoask.report.statistics.study_results import StudyResults, key_in
from whentoask.report.statistics.study_spec import Comparison, Measure
from whentoask.report.wording import METHODS, TRIVIAL, counted

DECIDED = ("supported", "contradicted")
FEWEST_SEEDS = 3  # of a trained method. With fewer, an interval is of those models, not the method.
Side = tuple[str, Measure]  # with its model


def verdict(comparison: str, margin: float, low: float, high: float) -> str:
    """Judge the claim that a quantity is "above", "below" or "within" a margin, by its interval.

    The claim is supported if the whole interval from `low` to `high` agrees with it, contradicted
    if none of it does, and otherwise inconclusive. Two checks come first, in `claims._judged`: a
    result with a `shortfall` is "not_run", and one with `objections` is "uninformative".
    A claim is also "reproduced" if it is supported in the paper's own setting.
    """
    start, end = {
        "above": (margin, math.inf),
        "below": (-math.inf, margin),
        "within": (-margin, margin),
    }[comparison]
    if low == high and low in (start, end):  # such as two methods that get nothing right
        return "inconclusive"
    if start < low and high < end:
        return "supported"
    return "contradicted" if high <= start or end <= low else "inconclusive"


def holds(comparison: Comparison, estimate: Estimate | None, level: float = LEVEL) -> bool:
    bounds = estimate.interval(level) if estimate else (math.nan, math.nan)
    return verdict(comparison.comparison, comparison.margin, *bounds) == "supported"


def is_win(comparison: Comparison, low: float, high: float) -> bool:
    """Whether the claim is supported, with its two sides shown to differ as it says."""
    by_interval = verdict(comparison.comparison, comparison.margin, low, high)
    differs = {"above": low > 0, "below": high < 0, "within": False}[comparison.comparison]
    return bool(comparison.against) and by_interval == "supported" and differs


def is_loss(comparison: Comparison, low: float, high: float) -> bool:
    """Whether it is contradicted, with its two sides shown to differ otherwise than it says."""
    by_interval = verdict(comparison.comparison, comparison.margin, low, high)
    differs = {"above": high < 0, "below": low > 0, "within": True}[comparison.comparison]
    return bool(comparison.against) and by_interval == "contradicted" and differs


def estimate_of(results: StudyResults, model: str, comparison: Comparison) -> Estimate | None:
    if comparison.against:
        return difference(results, *((model, measure) for measure in comparison.measures))
    return results.estimate(model, comparison.measure)


def difference(results: StudyResults, *sides: Side) -> Estimate | None:
    """The first of two measures less the second, or None if they have no item in common."""
    if (cut := sides_of(results, *sides))[0].empty:
        return None
    left, right = (
        results.estimate(*side)
        if len(rows) == len(results.rows_of(*side))
        else results.estimate_on(rows, side[1])
        for side, rows in zip(sides, cut, strict=True)
    )
    return left and right and left.minus(right)


def sides_of(results: StudyResults, *sides: Side) -> list[pd.DataFrame]:
    """Each side's rows on the items that all met and, if all are trained, on the seeds of all."""
    whole = [results.rows_of(*side) for side in sides]
    seeds = [set(rows["seed"].unique()) for rows in whole]
    shared = set.intersection(*seeds)
    are_trained = (is_trained(results, model, measure.method) for model, measure in sides)
    if shared and shared != set.union(*seeds) and all(are_trained):
        whole = [rows[rows["seed"].isin(shared)] for rows in whole]
    return on_shared_items(*whole)


def seeds_of(results: StudyResults, model: str, comparison: Comparison) -> dict[tuple, int]:
    """How many seeds of each arm enter the estimate.

    One that is cut only because the other has fewer keeps its count, so that the other is named.
    """
    arms = [results.arm_of(model, measure) for measure in comparison.measures]
    whole = on_shared_items(*(results.rows(*arm) for arm in arms))
    cut = sides_of(results, *((model, measure) for measure in comparison.measures))
    own, shared = ([rows["seed"].nunique() for rows in sides] for sides in (whole, cut))
    return dict(zip(arms, own if min(own) == min(shared) else shared, strict=True))


def in_words(comparison: Comparison, results: StudyResults) -> str:
    """Such as "Macro F1 of SFT minus Macro F1 of Base: above 0.05"."""
    quantity = " minus ".join(
        f"{results.metrics[part.metric].label} of {METHODS[part.method]} {part.variant}".strip()
        + ("" if part.slice == "all" else f" on {part.slice} items")
        for part in comparison.measures
    )
    sign = "\N{PLUS-MINUS SIGN}" if comparison.comparison == "within" else ""
    return f"{quantity}: {comparison.comparison} {sign}{comparison.margin:g}"


def verdict_in_words(row: Any) -> str:
    """Word the verdict in a row of claims.csv."""
    return "reproduced" if row.reproduced else row.verdict.replace("_", " ")


def shortfall(results: StudyResults, seeds: Mapping[tuple, int], n_groups: int) -> str:
    """Return why a result gets no verdict, or "" if it may get one. `seeds` is by arm."""
    if results.index.rehearsal:
        return "a rehearsal gives no verdicts"
    if results.index.scale == "demo":
        return "demo data gives no verdicts"
    if results.outdated:
        return f"its results are outdated, as {WHY}"
    if any(model in results.spec.controls for _, model, *_ in seeds):
        return "the model is a control, which only checks the test"
    if n_groups < FEWEST_GROUPS:
        return f"it rests on {counted(n_groups, 'group')}, and a verdict needs {FEWEST_GROUPS}"
    if short := short_of_seeds(results, seeds):
        arm, count = next(iter(short.items()))
        had = f"{METHODS[arm[2]]} has {counted(count, 'seed')}"
        return f"{had}, and a verdict on a trained method needs {FEWEST_SEEDS}"
    return ""


def suffices(results: StudyResults, rows: pd.DataFrame) -> pd.Series:
    """For each row of metrics.csv, whether the report may say that its method wins or loses."""
    keys = list(rows[[*ARM, "n_seeds", "n_groups"]].itertuples(index=False, name=None))
    is_firm = {key: not shortfall(results, {key[:-2]: key[-2]}, key[-1]) for key in set(keys)}
    return pd.Series([is_firm[key] for key in keys], rows.index, bool)


def short_of_seeds(results: StudyResults, seeds: Mapping[tuple, int]) -> dict[tuple, int]:
    return of_trained(results, {arm: count for arm, count in seeds.items() if count < FEWEST_SEEDS})


def of_trained(results: StudyResults, seeds: Mapping[tuple, int]) -> dict[tuple, int]:
    return {arm: count for arm, count in seeds.items() if is_trained(results, arm[1], arm[2])}


def is_trained(results: StudyResults, model: str, method: str) -> bool:
    """Whether a method says that it trains, or one of its jobs trained or read trained weights."""
    if method in TRIVIAL:  # which may speak with a trained model's words
        method = results.spec.trivial_policies_use or method
    if results.starts.get(method):  # the method that its training starts from
        return True
    trainings = [run for run in results.runs(model=model) if run.stage == "train"]

    def has_trained_weights(run: Run) -> bool:
        arguments = json.dumps(results.manifest(run).arguments)
        keys = map(key_in, trainings)
        return any(run is training for training in trainings) or any(k in arguments for k in keys)

    runs = results.runs(model=model, method=method)
    return bool(trainings) and any(map(has_trained_weights, runs))
