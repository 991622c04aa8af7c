"""What the article's sentences may quote of a study: its results, verdicts and settings."""

import math
from typing import Any

import pandas as pd

from whentoask.analysis import LEVEL
from whentoask.report.documents.overview import SECOND_HAND, leading
from whentoask.report.statistics.comparisons import verdict
from whentoask.report.statistics.nulls import kinds_of
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.sufficiency import suffices
from whentoask.report.statistics.verdicts import verdict_in_words
from whentoask.report.wording import counted, end_of_interval, number, with_interval

QUOTED_SLICES = ["all", "ambiguous", "unambiguous"]
KEY = ["dataset", "model", "method", "variant", "slice", "metric"]


def facts_of(results: StudyResults, metrics: pd.DataFrame, claims: pd.DataFrame) -> dict[str, Any]:
    models = results.index.settings["models"]
    rows = metrics[metrics["slice"].isin(QUOTED_SLICES)].dropna(subset="value")
    (scoring,) = (run for run in results.index.runs if run.stage == "score" and not run.labels)
    statistics = results.manifest(scoring).statistics
    published = results.published() if results.ledger.paper else metrics[:0]
    highest = (
        published.query("variant == '' and slice == 'all'")
        .groupby(["dataset", "metric"])["value"]
        .max()
    )
    return {
        "model": min(models, key=results.ledger.controls.__contains__),
        "settings": results.index.settings,
        "exploratory": results.predates_its_claims,
        "results": {
            "|".join(row[: len(KEY)]): _measured(*row[len(KEY) :]) | {"firm": firm}
            for row, firm in zip(
                rows[[*KEY, "value", "low", "high", "n"]].to_numpy(),
                suffices(results, rows).tolist(),
                strict=True,
            )
        },
        "verdicts": {
            name: _verdict(results, own) for name, own in claims.groupby("claim", sort=False)
        },
        "best_published": {"|".join(key): number(best) for key, best in highest.items()},
        "chosen": {
            name: choice
            for run in results.index.runs
            if run.stage == "prepare"
            for name, choice in results.manifest(run).statistics.items()
            if isinstance(choice, str)
        },
        "example": {
            key.split()[1]: said for key, said in statistics.items() if key.startswith("example ")
        },
    }


def _verdict(results: StudyResults, rows: pd.DataFrame) -> dict[str, Any]:
    (lead,) = leading(results, rows).itertuples()
    others = rows[(rows["model"] != lead.model) & (rows["verdict"] != "not_run")]
    others = others[~others["model"].isin(results.ledger.controls)]
    ends = ", ".join(end_of_interval(end, lead.margin) for end in (lead.low, lead.high))
    widened = "\N{DAGGER}" if lead.level > LEVEL else ""
    return _measured(lead.ours, lead.low, lead.high, lead.n_items) | {
        "text": f"{number(lead.ours)} [{ends}]{widened}".replace("-", "\N{MINUS SIGN}"),
        "comparison": lead.comparison,
        "second_hand": lead.source in SECOND_HAND,
        "statement": lead.statement,
        "test": lead.test,
        "model": lead.model,
        "primary": bool(lead.primary),
        "narrows": lead.narrows,
        "verdict": lead.verdict,
        "word": verdict_in_words(lead),
        "reason": lead.reason,
        "without_faulty_items": (lead.without_faulty_items or lead.verdict).replace("_", " "),
        "why": kinds_of(str(lead.reason)),
        "margin": f"{lead.margin:g}".replace("-", "\N{MINUS SIGN}"),
        "seeds": lead.n_seeds,
        "sample": f"{counted(lead.n_items, 'item')} with {counted(lead.n_seeds, 'seed')}",
        "by_interval": verdict(lead.comparison, lead.margin, lead.low, lead.high),
        "withdrawn": results.ledger.claims[lead.claim].withdrawn,
        "to_decide": lead.to_decide,
        "others": [[row.model, verdict_in_words(row)] for row in others.itertuples()],
    }


def _measured(value: Any, low: Any, high: Any, items: Any) -> dict[str, Any]:
    texts = {"number": number(value), "text": with_interval(value, low, high)}
    bounds = {"value": value, "low": low, "high": high}
    return (
        {name: text.replace("-", "\N{MINUS SIGN}") for name, text in texts.items()}
        | {name: None if math.isnan(bound) else bound for name, bound in bounds.items()}
        | {"items": int(items)}
    )
