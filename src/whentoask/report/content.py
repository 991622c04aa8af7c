"""All that the paper and the web page say, as plain data. Every result is read from a file."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from whentoask.analysis.intervals import DRAWS
from whentoask.report import overview
from whentoask.report.claims import FEWEST_GROUPS, verdict_in_words
from whentoask.report.sections import ACROSS, Exhibit, Section, section_file
from whentoask.report.spreadsheets import read_csv
from whentoask.report.study_results import StudyResults, read_studies, stamp_of
from whentoask.report.wording import (
    METHODS,
    NOTHING,
    SOURCES,
    counted,
    listed,
    number,
    with_interval,
)


def gather(source: Path, destination: Path, chosen: Sequence[str] = ()) -> dict[str, Any]:
    studies = read_studies(source, chosen)
    claims = read_csv(destination / "claims.csv")
    return {
        "scale": listed(dict.fromkeys(results.index.scale for results in studies)),
        "stamp": stamp_of(studies),
        "abstract": overview.abstract(studies, claims),
        "limits": list(overview.limits(studies, claims)),
        "draws": f"{DRAWS:,}",
        "fewest_groups": FEWEST_GROUPS,
        "studies": [
            _study(results, claims[claims["study"] == results.study], destination)
            for results in studies
        ],
        "across": [_exhibit(exhibit, {}, ()) for exhibit in _exhibits(destination, ACROSS)],
    }


def _study(results: StudyResults, claims: pd.DataFrame, destination: Path) -> dict[str, Any]:
    ledger, exhibits = results.ledger, _exhibits(destination, results.study)
    departures = ledger.departures_at(results.index.scale)
    theirs = {entry.ours: name for name, entry in ledger.inventory.items()}
    files = {exhibit.name: exhibit.file for exhibit in exhibits}
    jobs = _jobs(results)
    return {
        "id": results.study,
        "title": ledger.title,
        "paper": ledger.paper,
        "setting": _setting(results),
        "finding": overview.finding(results, claims),
        "scoreboard": overview.scoreboard(results, claims),
        "claims": [_claim(row, results, departures) for row in claims.itertuples()],
        "exhibits": [_exhibit(exhibit, theirs, departures) for exhibit in exhibits],
        "departures": [
            [_marks([name], departures), departure.kind, departure.text]
            for name, departure in departures.items()
        ],
        "inventory": [
            [name, files.get(entry.ours or "", f"Not regenerated. {entry.otherwise}")]
            for name, entry in ledger.inventory.items()
        ],
        "runs": [
            [job.job, job.commit, job.device, f"{job.minutes:.1f}", f"{job.peak:.1f}"]
            for job in jobs.itertuples()
        ],
        "commits": [
            [str(len(of)), *where, f"{of['minutes'].sum():.0f}", f"{of['peak'].max():.1f}"]
            for where, of in jobs.groupby(["commit", "device"], sort=False)
        ],
    }


def _exhibits(destination: Path, name: str) -> list[Exhibit]:
    return Section.model_validate_json(section_file(destination, name).read_bytes()).exhibits


def _exhibit(exhibit: Exhibit, theirs: Mapping, departures: Iterable[str]) -> dict[str, Any]:
    return exhibit.model_dump() | {
        "label": theirs.get(exhibit.name, exhibit.name.replace("_", " ").capitalize()),
        "departures": _marks(exhibit.departures, departures),
    }


def _setting(results: StudyResults) -> str:
    sentences = []
    for dataset in results.main_datasets:
        tested = results.outcomes[results.outcomes["dataset"] == dataset]
        sizes = tested.groupby("model", sort=False)[["item", "group"]].nunique()
        samples = [
            f"{listed(alike.index)} on {counted(items, 'item')} in {counted(groups, 'group')}"
            for (items, groups), alike in sizes.groupby(["item", "group"], sort=False)
        ]
        sentences.append(f"On {dataset}, we tested {listed(samples)}.")
    sentences += _left_out(results)
    if (seeds := results.outcomes["seed"].nunique()) > 1:
        return " ".join([*sentences, f"Trained models are averaged over {seeds} seeds."])
    return " ".join([*sentences, "Each result comes from one seed."])


def _left_out(results: StudyResults) -> list[str]:
    """A sentence for each method that found nothing to work with, as scoring has recorded it."""
    (scoring,) = (run for run in results.index.runs if run.stage == "score")
    return [
        f"On {key.split()[1]}, {METHODS[key.split()[2]]} was left out: it needs {lack}."
        for key, lack in results.manifest(scoring).statistics.items()
        if key.startswith("needs ")
    ]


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
        "verdict": verdict_in_words(row),
        "reason": row.reason,
        "departures": _marks(row.deviations.split(), departures),
    }


def _jobs(results: StudyResults) -> pd.DataFrame:
    lines = []
    for run in (run for run in results.index.runs if run.stage in ("train", "predict")):
        manifest = results.manifest(run)
        commit = manifest.commit or f"v{manifest.packages['whentoask']}"
        resumed = " (resumed)" * bool(manifest.statistics.get("resumed"))
        lines.append(
            {
                "job": f"{run.stage} {Path(run.folder).name}{resumed}",
                "commit": commit[:8] + commit[40:] if manifest.commit else commit,
                "device": f"{manifest.device}, {counted(manifest.threads, 'thread')}",
                "minutes": manifest.seconds / 60,
                "peak": (manifest.peak_gpu_memory_mb or manifest.peak_memory_mb) / 1024,
            }
        )
    return pd.DataFrame(lines)
