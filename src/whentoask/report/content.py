"""All that the paper and the web page say, as plain data. Every result is read from a file."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from whentoask.report.claims import FEWEST_GROUPS
from whentoask.report.exhibits import Section
from whentoask.report.intervals import DRAWS
from whentoask.report.spreadsheets import read_csv
from whentoask.report.study_results import StudyResults, read_studies
from whentoask.report.wording import NOTHING, SOURCES, listed, number, with_interval


def gather(source: Path, destination: Path) -> dict[str, Any]:
    studies = read_studies(source)
    claims = read_csv(destination / "claims.csv")
    return {
        "scale": studies[0].index.scale,
        "demo": any(results.index.scale == "demo" for results in studies),
        "summary": _summary(claims),
        "draws": f"{DRAWS:,}",
        "fewest_groups": FEWEST_GROUPS,
        "studies": [
            _study(results, claims[claims["study"] == results.study], destination)
            for results in studies
        ],
    }


def _summary(claims: pd.DataFrame) -> str:
    models = listed(claims["model"].unique())
    if (claims["scale"] == "demo").any():
        return (
            f"This is a demonstration with {models} on invented data. It shows every step from "
            "training to this page, but gives no verdicts and says nothing about the papers."
        )
    counts = Counter(claims["verdict"])
    tally = ", ".join(
        f"{counts[verdict]} {verdict.replace('_', ' ')}"
        for verdict in ("supported", "contradicted", "inconclusive", "not_run")
    )
    return (
        f"With {models} on the real benchmarks, the {len(claims)} verdicts are: {tally}. A claim "
        "counts as reproduced only if it is supported in its paper's own setting, which holds for "
        f"{claims['reproduced'].sum() or 'none'} of them."
    )


def _study(results: StudyResults, claims: pd.DataFrame, destination: Path) -> dict[str, Any]:
    ledger = results.ledger
    exhibits = Section.model_validate_json(
        (destination / "notebooks" / f"{results.study}.json").read_bytes()
    ).exhibits
    departures = ledger.departures_at(results.index.scale)
    theirs = {entry.ours: name for name, entry in ledger.inventory.items()}
    files = {exhibit.name: exhibit.file for exhibit in exhibits}
    return {
        "id": results.study,
        "title": ledger.title,
        "paper": ledger.paper,
        "setting": _setting(results),
        "claims": [_claim(row, results, departures) for row in claims.itertuples()],
        "exhibits": [
            exhibit.model_dump()
            | {
                "label": theirs.get(exhibit.name, exhibit.name.replace("_", " ").capitalize()),
                "departures": _marks(exhibit.departures, departures),
            }
            for exhibit in exhibits
        ],
        "departures": [
            [_marks([name], departures), one.kind, one.text] for name, one in departures.items()
        ],
        "inventory": [
            [name, files.get(entry.ours or "", f"Not regenerated. {entry.otherwise}")]
            for name, entry in ledger.inventory.items()
        ],
        "runs": _runs(results),
    }


def _setting(results: StudyResults) -> str:
    tested = results.outcomes[results.outcomes["dataset"] == results.ledger.dataset]
    seeds = tested["seed"].nunique()
    spread = (
        f"Trained models are averaged over {seeds} seeds, whose variance is in the intervals."
        if seeds > 1
        else "Each result comes from one seed, so the intervals leave out the variance of training."
    )
    changed = "" if results.index.as_shipped else " The scale's settings were changed for this run."
    sizes = tested.groupby("model", sort=False)[["item", "group"]].nunique()
    samples = [
        f"{listed(alike.index)} on {items:,} items in {groups:,} groups"
        for (items, groups), alike in sizes.groupby(["item", "group"], sort=False)
    ]
    return f"On {results.ledger.dataset}, we tested {listed(samples)}. {spread}{changed}"


def _marks(names: Iterable[str], departures: Iterable[str]) -> str:
    """The departures' numbers, with runs shortened: "D1-3, D5"."""
    ranks = [rank for rank, name in enumerate(departures, 1) if name in names]
    starts = [rank for rank in ranks if rank - 1 not in ranks]
    ends = [rank for rank in ranks if rank + 1 not in ranks]
    runs = zip(starts, ends, strict=True)
    return ", ".join(f"D{a}" if a == b else f"D{a}\N{EN DASH}{b}" for a, b in runs)


def _claim(row: Any, results: StudyResults, departures: Iterable[str]) -> dict[str, Any]:
    models = results.outcomes["model"].nunique()
    published = f"{number(row.published)} ({row.published_for})" if row.published_for else NOTHING
    measured = with_interval(row.ours, row.low, row.high)
    return {
        "statement": row.statement + (f" ({row.model})" if models > 1 else ""),
        "primary": row.primary,
        "test": row.test,
        "source": SOURCES[row.source],
        "published": published,
        "measured": measured,
        "level": "" if measured == NOTHING else f"{100 * row.level:.3g}%",
        "verdict": "reproduced" if row.reproduced else row.verdict.replace("_", " "),
        "reason": row.reason,
        "departures": _marks(row.deviations.split(), departures),
    }


def _runs(results: StudyResults) -> list[list[str]]:
    lines = []
    for run in results.index.runs:
        if run.stage in ("train", "predict"):
            manifest = results.manifest(run)
            commit = manifest.commit or NOTHING
            lines.append(
                [
                    f"{run.stage} {Path(run.folder).name}",
                    commit[:8] + commit[40:],
                    f"{manifest.device}, {manifest.threads} thread{'s' * (manifest.threads > 1)}",
                    f"{manifest.seconds / 60:.1f}"
                    + " (resumed)" * bool(manifest.statistics.get("resumed")),
                    f"{(manifest.peak_gpu_memory_mb or manifest.peak_memory_mb) / 1024:.1f}",
                ]
            )
    return lines
