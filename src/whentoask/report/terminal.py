"""What a finished run prints: its headline results, and the replies that could not be read."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from whentoask.core.errors import shortened
from whentoask.core.layout import INSTALLED
from whentoask.core.terminal import say, show_table
from whentoask.core.text.replies import read_reply
from whentoask.report.documents.overview import share_of_plan, verdict_table
from whentoask.report.documents.tables import by_method, metric_columns
from whentoask.report.outdated import with_outdated
from whentoask.report.spreadsheets import read_csv
from whentoask.report.statistics.outcome_table import marked_in, unreadable_in
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import read_study_spec
from whentoask.report.statistics.summary import headline_rows
from whentoask.report.statistics.trainings import warnings_about
from whentoask.report.transcripts import own_turns
from whentoask.report.wording import TRIVIAL
from whentoask.studies.registry import STUDIES

LONGEST_EXAMPLE = 160

RUN = "whentoask run" if INSTALLED else "./reproduce"
REAL_BENCHMARKS = f"""\
These numbers come from demo data, and say nothing about the papers. For the real benchmarks:
  {RUN} --scale laptop    small models: a night or two on two cores
  {RUN} --scale gpu       open models of 1.7B to 8B: about 15 hours on one card of 24 GB
  {RUN} --scale paper     the papers' own models: needs a cluster of GPUs"""


class Fault(NamedTuple):
    """A way in which a reply can fail to be read in full."""

    words: str
    consequence: str
    among: Callable[[pd.DataFrame], pd.Series]  # the outcomes
    shows: Callable[[str], int]  # is greatest for the turn that shows the fault best


FAULTS = [
    Fault(
        "Unreadable",
        "An unreadable reply earns no credit, though SIMMC goes on to a forced guess.",
        unreadable_in,
        lambda turn: not read_reply(turn).body,
    ),
    Fault(
        "Cut off",
        "A reply that was cut off is scored as far as it goes.",
        lambda rows: marked_in(rows, "capped"),
        len,
    ),
    Fault(
        "Unjudged",
        "An answer on which the judge gave no verdict counts as wrong.",
        lambda rows: marked_in(rows, "unjudged"),
        lambda _: True,
    ),
    Fault(
        "Not in the format",
        "A reply that is not in the format is read by its wording.",
        lambda rows: ~marked_in(rows, "valid", otherwise=True) & ~unreadable_in(rows),
        lambda turn: not read_reply(turn).labelled,
    ),
]


def print_results(folder: Path, shown_as: Path, of_a_run: bool = False) -> None:
    """Print a report's headlines. One `of_a_run` has its outcomes and transcripts beside it."""
    metrics, claims = read_csv(folder / "metrics.csv"), read_csv(folder / "claims.csv")
    for study, every in headline_rows(metrics).groupby("study", sort=False):
        spec, benchmark = read_study_spec(str(study)), STUDIES[str(study)].benchmark
        main = every[every["dataset"].isin(spec.main_among(every["dataset"]))]
        stale = [str(study)] if every["outdated"].any() else []
        stamp = with_outdated(spec.stamp_at(every["scale"].iloc[0]), stale)
        for (dataset, model), rows in main.groupby(["dataset", "model"], sort=False):
            names = [name for name in benchmark.headline if name in set(rows["metric"])]
            say(f"\n{study}: {dataset}, {model}{f', {stamp}' if stamp else ''}", style="bold")
            print_table(by_method(rows, metric_columns(rows, names, benchmark.metrics)))
        if of_a_run:
            print_faults(results := StudyResults(folder, str(study)))
            for warning in warnings_about(results):
                say(warning, style="yellow")
            if results.index.missing:
                say(f"{study}: {share_of_plan(results)}", style="yellow")
    if len(verdicts := verdict_table(claims[claims["scale"] != "demo"])):
        print_table(verdicts)
    say("Brackets are 95% intervals, or wider for a claim that is not primary.")
    say(f"The paper: {shown_as / 'paper.pdf'}, with supplement.pdf and report.html beside it")
    if "demo" in set(claims["scale"]):
        say(REAL_BENCHMARKS)


def print_faults(results: StudyResults) -> None:
    """Print the shares of each model's replies that were not read in full, and one of each kind."""
    rows = results.outcomes
    own = rows[~rows["method"].isin(TRIVIAL) & (rows["variant"] == "")]
    for fault, first in faults_in(own):
        say(f"{fault.words} in {results.study}. {fault.consequence}", style="yellow")
        for (dataset, model), of_model in own.groupby(["dataset", "model"], sort=False):
            if shares := unread_shares(fault, of_model):
                say(f"  {dataset}, {model}: {shares}")
        example = unread_example(fault, first["item"].item(), own_turns(results, first))
        say(f"  An example is {first['method'].item()}. {example}")


def print_table(table: pd.DataFrame) -> None:
    show_table(list(table.columns), table.to_numpy().tolist())


def unread_shares(fault: Fault, rows: pd.DataFrame) -> str:
    """Return each method's share of items with the fault, or nothing if no item has it."""
    counts = fault.among(rows).groupby(rows["method"], sort=False).agg(["sum", "size"])
    return ", ".join(
        f"{method} {_percent(count / size)} ({count:,} of {size:,})"
        for method, count, size in counts[counts["sum"] > 0].itertuples()
    )


def unread_example(fault: Fault, item: str, turns: Sequence[str]) -> str:
    """Quote the one of a model's turns that shows the fault."""
    if not turns:
        return f"One is item {item}."
    turn = max(reversed(turns), key=fault.shows)
    return f"On item {item}, it said {shortened(turn.strip(), LONGEST_EXAMPLE)!r}."


def faults_in(rows: pd.DataFrame) -> Iterator[tuple[Fault, pd.DataFrame]]:
    """Yield each fault that these outcomes have, with the first outcome that has it."""
    for fault in FAULTS:
        if (marked := fault.among(rows)).any():
            yield fault, rows[marked].head(1)


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"
