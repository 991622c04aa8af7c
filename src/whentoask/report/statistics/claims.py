"""The rows of claims.csv: each claim of a study, judged for each model."""

import math
from collections.abc import Iterator
from typing import Any

from whentoask.analysis import FEWEST_GROUPS
from whentoask.analysis.power import Noise
from whentoask.report.statistics.nulls import objections, try_nulls
from whentoask.report.statistics.outcome_table import on_shared_items
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Claim
from whentoask.report.statistics.verdicts import (
    DECIDED,
    FEWEST_SEEDS,
    estimate_of,
    in_words,
    of_trained,
    short_of_seeds,
    shortfall,
    verdict,
)
from whentoask.report.wording import METHODS, counted, listed

LARGER_RUNS = (2, 3, 5, 10, 20, 50)  # times the items and the seeds
CLAIM_COLUMNS = [
    *("scale", "study", "claim", "dataset", "model", "metric", "comparison", "margin"),
    *("published", "published_for", "source", "ours", "low", "high", "level", "n_groups"),
    *("n_seeds", "verdict", "reason", "reproduced", "primary", "test", "statement", "deviations"),
    *("narrows", "nulls", "without_faulty_items", "to_decide"),
    *("n_items", "item_error", "seed_spread", "revised", "under_first_rule"),
]
NOT_MEASURED = dict.fromkeys(["ours", "low", "high", "item_error", "seed_spread"], math.nan)
NOT_MEASURED |= dict.fromkeys(["n_items", "n_groups", "n_seeds"], 0)


def judge_claims(results: StudyResults) -> Iterator[dict[str, Any]]:
    """Yield a row of claims.csv for each model and claim."""
    spec, index, cleaned = results.spec, results.index, _without_faulty_items(results)
    for model in results.outcomes["model"].unique():
        own_setting = index.scale == "paper" and index.as_shipped and model in spec.paper_models
        for name, claim in spec.claims.items():
            # A model that only one experiment uses has no part in the other claims.
            if model not in index.settings["models"] and not estimate_of(results, model, claim):
                continue
            row = _judged(results, model, claim)
            reproduced = row["verdict"] == "supported" and own_setting and claim.source != "ours"
            deviations = spec.touching(index, claim.measures)
            has_faulty_items = any(spec.departures[name].items for name in deviations)
            if_cleaned = ""
            if cleaned and has_faulty_items:
                if_cleaned = _judged(cleaned, model, claim)["verdict"]
            quoted = model if model in claim.published else next(iter(claim.published), "")
            yield row | {
                "scale": index.scale,
                "study": results.study,
                "claim": name,
                "dataset": results.dataset_of(claim.measure),
                "model": model,
                "metric": claim.measure.metric,
                **claim.model_dump(include={"comparison", "margin", "source", "primary"}),
                "published": claim.published.get(quoted, math.nan),
                "published_for": quoted,
                "reproduced": reproduced,
                "test": in_words(claim, results),
                "statement": claim.statement,
                "deviations": " ".join(deviations),
                "narrows": claim.narrows or "",
                "without_faulty_items": if_cleaned,
                "revised": "",
                "under_first_rule": "",
                "to_decide": _to_decide(results, model, claim, row),
            }


def _judged(results: StudyResults, model: str, claim: Claim) -> dict[str, Any]:
    """The columns of a claim's row that hold its estimate and its verdict."""
    level, estimate = results.spec.level_of(claim), estimate_of(results, model, claim)
    no_null = claim.no_null and f"None: {claim.no_null}"
    row = {"level": level, "verdict": "not_run", "nulls": no_null}
    if estimate is None:
        return row | NOT_MEASURED | {"reason": "its methods were not run"}
    (low, high), seeds = estimate.interval(level), _seeds(results, model, claim)
    if math.isnan(estimate.value):
        reason = "its metric is undefined on these outcomes"
    elif not (reason := shortfall(results, seeds, estimate.n_groups)):
        nulls = list(try_nulls(results, model, claim))
        reason = "; ".join(objections(results, model, claim, nulls))
        by_interval = verdict(claim.comparison, claim.margin, low, high)
        row["verdict"] = "uninformative" if reason else by_interval
        row["nulls"] = "; ".join(map(str, nulls)) or no_null
    return row | {
        "reason": reason,
        "ours": estimate.value,
        "low": low,
        "high": high,
        "n_items": estimate.n,
        "n_groups": estimate.n_groups,
        "n_seeds": min(of_trained(results, seeds).values(), default=estimate.n_seeds),
        "item_error": estimate.item_error,
        "seed_spread": estimate.seed_spread,
    }


def _seeds(results: StudyResults, model: str, claim: Claim) -> dict[tuple, int]:
    """How many seeds of each arm enter the claim's estimate."""
    arms = [results.arm_of(model, measure) for measure in claim.measures]
    sides = on_shared_items(*(results.rows(*arm) for arm in arms))
    return {arm: rows["seed"].nunique() for arm, rows in zip(arms, sides, strict=True)}


def _without_faulty_items(results: StudyResults) -> StudyResults | None:
    """The same results less the items that the benchmark has wrong, if the study knows of any."""
    departures = results.spec.departures.values()
    if not (patterns := [fault.items.pattern for fault in departures if fault.items]):
        return None
    faulty = results.outcomes["item"].astype(object).str.match("|".join(patterns))
    return results.with_only(results.outcomes[~faulty]) if faulty.any() else results


def _to_decide(results: StudyResults, model: str, claim: Claim, row: dict[str, Any]) -> str:
    """Say what run would decide an undecided claim, and what it costs."""
    if row["verdict"] in DECIDED or results.index.scale == "demo" or results.index.rehearsal:
        return ""
    if results.outdated:
        return f"Another run of {results.study}."
    if claim.withdrawn or model in results.spec.controls:
        return ""
    short = short_of_seeds(results, _seeds(results, model, claim))
    if short and row["n_groups"] >= FEWEST_GROUPS:
        names = listed(dict.fromkeys(METHODS[arm[2]] for arm in short))
        return f"A run whose `seeds` and `most_seeds` give {FEWEST_SEEDS} seeds to {names}."
    if row["verdict"] != "inconclusive":
        return "" if results.index.scale == "paper" else results.spec.deciding_run
    measured = abs(row["ours"]) if claim.comparison == "within" else row["ours"]
    noise = Noise(1, row["item_error"], row["seed_spread"])
    for times in LARGER_RUNS:
        seeds = times * row["n_seeds"]
        if noise.detectable(times, seeds, row["level"]) <= abs(measured - claim.margin):
            hours = counted(max(round(times * results.hours), 1), "hour")
            more = f" and {seeds} seeds" if row["n_seeds"] > 1 else ""
            return (
                f"If the effect is as measured, {times} times the test items{more}: about "
                f"{hours} of jobs like this study's."
            )
    return "The estimate is so near the margin that no run of a like kind would decide it."
