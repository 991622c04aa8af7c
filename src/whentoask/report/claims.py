"""Verdicts, computed from the claims in config and the intervals of the outcomes."""

import math
from collections.abc import Iterator
from typing import Any

from whentoask.analysis.intervals import LEVEL, Estimate
from whentoask.report.ledger import Claim, Comparison
from whentoask.report.study_results import StudyResults
from whentoask.report.wording import METHODS

FEWEST_GROUPS = 20
COLUMNS = [
    *("scale", "study", "claim", "dataset", "model", "metric", "comparison", "margin"),
    *("published", "published_for", "source", "ours", "low", "high", "level", "n_groups"),
    *("n_seeds", "verdict", "reason", "reproduced", "primary", "test", "statement", "deviations"),
]


def verdict(comparison: str, margin: float, low: float, high: float) -> str:
    """Supported if the whole interval agrees with the claim, contradicted if none of it does."""
    start, end = {
        "above": (margin, math.inf),
        "below": (-math.inf, margin),
        "within": (-margin, margin),
    }[comparison]
    if low == high in (start, end):  # such as two methods that both get nothing right
        return "inconclusive"
    if start < low and high < end:
        return "supported"
    return "contradicted" if high <= start or end <= low else "inconclusive"


def verdict_in_words(row: Any) -> str:
    return "reproduced" if row.reproduced else row.verdict.replace("_", " ")


def judge_claims(results: StudyResults) -> Iterator[dict[str, Any]]:
    ledger, index = results.ledger, results.index
    # Bonferroni, over all of the study's other claims, whether or not this run tests them.
    adjusted = 1 - (1 - LEVEL) / max(len(ledger.claims) - 1, 1)
    for model in results.outcomes["model"].unique():
        for name, claim in ledger.claims.items():
            level = LEVEL if claim.primary else adjusted
            estimate = _estimate(results, model, claim)
            low, high = estimate.interval(level) if estimate else (math.nan, math.nan)
            reason = _why_untestable(results, model, claim, estimate)
            found = "not_run" if reason else verdict(claim.comparison, claim.margin, low, high)
            own_setting = (
                index.scale == "paper" and index.as_shipped and model in ledger.paper_models
            )
            quoted = model if model in claim.published else next(iter(claim.published), "")
            yield {
                "scale": index.scale,
                "study": results.study,
                "claim": name,
                "dataset": claim.measure.dataset or ledger.dataset,
                "model": model,
                "metric": claim.measure.metric,
                "comparison": claim.comparison,
                "margin": claim.margin,
                "published": claim.published.get(quoted, math.nan),
                "published_for": quoted,
                "source": claim.source,
                "ours": estimate.value if estimate else math.nan,
                "low": low,
                "high": high,
                "level": level,
                "n_groups": estimate.n_groups if estimate else 0,
                "n_seeds": estimate.n_seeds if estimate else 0,
                "verdict": found,
                "reason": reason,
                "reproduced": found == "supported" and own_setting and claim.source != "ours",
                "primary": claim.primary,
                "test": in_words(claim, results),
                "statement": claim.statement,
                "deviations": " ".join(ledger.touching(index.scale, claim.measures)),
            }


def in_words(comparison: Comparison, results: StudyResults) -> str:
    """Such as "Macro F1 of SFT minus Macro F1 of Base: above 0.05"."""
    quantity = " minus ".join(
        f"{results.metrics[part.metric].label} of {METHODS[part.method]} {part.variant}".strip()
        + ("" if part.slice == "all" else f" on {part.slice} items")
        for part in comparison.measures
    )
    sign = "\N{PLUS-MINUS SIGN}" if comparison.comparison == "within" else ""
    return f"{quantity}: {comparison.comparison} {sign}{comparison.margin:g}"


def _estimate(results: StudyResults, model: str, comparison: Comparison) -> Estimate | None:
    estimates = [results.estimate(model, measure) for measure in comparison.measures]
    found = [estimate for estimate in estimates if estimate]
    if len(found) < len(estimates):
        return None
    return found[0].minus(found[1]) if comparison.against else found[0]


def _why_untestable(results: StudyResults, model: str, claim: Claim, found: Estimate | None) -> str:
    if found is None:
        return "its methods were not run"
    if results.index.rehearsal:
        return "a rehearsal gives no verdicts"
    if results.index.scale == "demo":
        return "demo data gives no verdicts"
    if found.n_groups < FEWEST_GROUPS:
        return f"it rests on {found.n_groups} groups, and a verdict needs {FEWEST_GROUPS}"
    if math.isnan(found.value):
        return "its metric is undefined on these outcomes"
    if floor := claim.floor:
        level = _estimate(results, model, floor)
        bounds = level and level.interval()
        if not bounds or verdict(floor.comparison, floor.margin, *bounds) != "supported":
            return f"its floor is not cleared ({in_words(floor, results)})"
    return ""
