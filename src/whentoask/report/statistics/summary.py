"""metrics.csv, claims.csv and numbers.tex, from which every table, figure and sentence is made."""

import json
import tempfile
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from whentoask.analysis.intervals import ESTIMATE_COLUMNS
from whentoask.core.files import write_text
from whentoask.report.documents.overview import scoreboard_table
from whentoask.report.documents.tables import latex, write_table
from whentoask.report.folder import MADE_FROM, digest_of, is_made_from
from whentoask.report.outdated import OUTDATED
from whentoask.report.spreadsheets import read_csv, write_csv
from whentoask.report.statistics import across
from whentoask.report.statistics.claims import CLAIM_COLUMNS, judge_claims, studies_with_controls
from whentoask.report.statistics.outcome_table import MEASURE, OutcomeTable, Wanted
from whentoask.report.statistics.study_results import StudyResults, read_studies, study_names
from whentoask.report.statistics.verdicts import verdict_in_words
from whentoask.report.wording import number
from whentoask.studies.registry import STUDIES

PREAMBLE = r"""% Written by whentoask. \result{KEY} gives a value, \interval{KEY} its interval, and
% \verdict{KEY} a claim's verdict. A key that is not below is an error.
\makeatletter
\newcommand{\wta@set}[2]{\@namedef{wta:\detokenize{#1}}{#2}}
\newcommand{\wta@get}[2]{\ifcsname wta:\detokenize{#2}\endcsname
  \expandafter\expandafter\expandafter#1\csname wta:\detokenize{#2}\endcsname
  \else\PackageError{whentoask}{There is no result \detokenize{#2}}{}\fi}
\def\wta@first#1#2#3{#1}\def\wta@second#1#2#3{#2}\def\wta@third#1#2#3{#3}
\DeclareRobustCommand{\result}{\wta@get\wta@first}
\DeclareRobustCommand{\interval}{\wta@get\wta@second}
\DeclareRobustCommand{\verdict}{\wta@get\wta@third}
"""


def summarise(
    source: Path, destination: Path, chosen: Sequence[str] = (), each: Callable[..., Iterable] = map
) -> list[StudyResults]:
    """Write metrics.csv, claims.csv and what follows from them, and return the studies as read.

    `each` may be a pool's `map`.
    """
    names = study_names(source, chosen)
    # The largest first, so that no process is left working alone at the end.
    by_size = sorted(names, key=lambda name: -_stored_bytes(source, name))
    pending = each(_tables, repeat(source), by_size)
    studies, by_name = read_studies(source, names), dict(zip(by_size, pending, strict=True))
    tables = [by_name[name] for name in names]
    metrics = pd.concat([table for table, _ in tables])
    claims = pd.DataFrame([row for _, rows in tables for row in rows], columns=CLAIM_COLUMNS)
    curves = pd.concat([results.curves().assign(study=results.study) for results in studies])
    write_csv(claims, destination / "claims.csv")
    caption = "Verdicts on each paper's main claim, and how many of its claims have each."
    write_table(scoreboard_table(studies, claims), destination / "tables" / "scoreboard", caption)
    _write_macros(metrics, claims, destination / "numbers.tex")

    # The next two are for `dvc metrics` and `dvc plots`.
    headline: dict = {}
    brought = {results.study for results in studies if not results.spec.dataset}
    for row in headline_rows(metrics).dropna(subset="value").query("~outdated").itertuples():
        dataset = f"{row.study}_{row.dataset}" if row.study in brought else row.dataset
        by_model = headline.setdefault(dataset, {}).setdefault(row.model, {})
        by_model.setdefault(row.method, {})[row.metric] = round(row.value, 4)
    write_text(destination / "headline.json", json.dumps(headline, indent=1) + "\n")
    losses = curves[(curves["quantity"] == "loss") & (curves["variant"] == "")]
    columns = ["study", "model", "method", "seed", "step", "value"]
    write_csv(losses[columns].rename(columns={"value": "loss"}), destination / "curves.csv")
    digests = {results.study: digest_of(source, results.study) for results in studies}
    write_text(destination / MADE_FROM, json.dumps(digests))
    write_csv(metrics, destination / "metrics.csv")  # last, since what follows looks only for this
    return studies


def read_summary(file: str, source: Path, destination: Path, chosen: Sequence[str]) -> pd.DataFrame:
    """Return the rows of metrics.csv or claims.csv for these studies, or for all.

    It takes the report's file, or else the source's. If both are of other outcomes, it makes one.
    """
    controls = studies_with_controls(source) if chosen and file == "claims.csv" else ()
    read = [*chosen, *controls]
    for folder in (destination, source):
        if is_made_from(folder, source, read) and (folder / file).exists():
            rows = read_csv(folder / file)
            return rows[rows["study"].isin(chosen)] if chosen else rows
    with tempfile.TemporaryDirectory() as temporary:
        summarise(source, Path(temporary), chosen)
        return read_csv(Path(temporary, file))


def metric_rows(
    table: OutcomeTable, scale: str, outdated: bool = False, wanted: Wanted = lambda _: True
) -> pd.DataFrame:
    """Return the rows of metrics.csv that these outcomes give."""
    lines = [
        [scale, table.study, *names, *estimate.as_row(), outdated]
        for names, estimate in chain(table.estimates(wanted), across.estimates(table, wanted))
    ]
    return pd.DataFrame(lines, columns=["scale", "study", *MEASURE, *ESTIMATE_COLUMNS, "outdated"])


def headline_rows(metrics: pd.DataFrame) -> pd.DataFrame:
    """The main setting's headline metrics, over all items."""
    headlines = {study: STUDIES[study].benchmark.headline for study in metrics["study"].unique()}
    pairs = zip(metrics["study"], metrics["metric"], strict=True)
    chosen = [metric in headlines[study] for study, metric in pairs]
    return metrics[(metrics["variant"] == "") & (metrics["slice"] == "all") & pd.array(chosen)]


def _write_macros(metrics: pd.DataFrame, claims: pd.DataFrame, path: Path) -> None:
    lines, stale = [], set(metrics.loc[metrics["outdated"], "study"])
    for row in metrics.itertuples():
        part = "" if row.slice == "all" else row.slice
        names = [row.study, row.dataset, row.model, row.method, row.variant, part, row.metric]
        lines.append(_definition(names, row.value, row, "", stale))
    for row in claims.itertuples():
        names = [row.study, row.claim, row.model]
        lines.append(_definition(names, row.ours, row, verdict_in_words(row), stale))
    write_text(path, PREAMBLE + "".join(lines) + "\\makeatother\n")


def _definition(names: list[str], value: float, row: Any, verdict: str, stale: set[str]) -> str:
    # Quoted as in a URL, with + for %, since a model's name may hold anything.
    key = "/".join(quote(name, safe="").replace("%", "+") for name in names if name)
    shown, low, high = (latex(number(bound)) for bound in (value, row.low, row.high))
    if row.study in stale:
        shown += rf"\mbox{{ ({OUTDATED})}}"
    return f"\\wta@set{{{key}}}{{{{{shown}}}{{[{low}, {high}]}}{{{verdict}}}}}\n"


def _stored_bytes(source: Path, study: str) -> int:
    return sum(file.stat().st_size for file in (source / "outcomes" / study).glob("*.parquet"))


def _tables(source: Path, study: str) -> tuple[pd.DataFrame, list[dict]]:
    results = StudyResults(source, study)
    return metric_rows(results, results.index.scale, results.outdated), list(judge_claims(results))
