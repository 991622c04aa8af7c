"""A comparison of the config, as an estimate, a verdict and words."""

import math

from whentoask.analysis import LEVEL
from whentoask.analysis.intervals import Estimate
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Comparison
from whentoask.report.wording import METHODS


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


def holds(comparison: Comparison, found: Estimate | None, level: float = LEVEL) -> bool:
    bounds = found.interval(level) if found else (math.nan, math.nan)
    return verdict(comparison.comparison, comparison.margin, *bounds) == "supported"


def estimate_of(results: StudyResults, model: str, comparison: Comparison) -> Estimate | None:
    if comparison.against:
        return results.difference(*((model, measure) for measure in comparison.measures))
    return results.estimate(model, comparison.measure)


def in_words(comparison: Comparison, results: StudyResults) -> str:
    """Such as "Macro F1 of SFT minus Macro F1 of Base: above 0.05"."""
    quantity = " minus ".join(
        f"{results.metrics[part.metric].label} of {METHODS[part.method]} {part.variant}".strip()
        + ("" if part.slice == "all" else f" on {part.slice} items")
        for part in comparison.measures
    )
    sign = "\N{PLUS-MINUS SIGN}" if comparison.comparison == "within" else ""
    return f"{quantity}: {comparison.comparison} {sign}{comparison.margin:g}"
