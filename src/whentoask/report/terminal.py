"""What a finished run prints."""

from pathlib import Path

from whentoask.core.layout import INSTALLED
from whentoask.core.terminal import say, show_table
from whentoask.report import unread
from whentoask.report.claims import verdict_in_words
from whentoask.report.ledger import read_ledger
from whentoask.report.outdated import with_outdated
from whentoask.report.spreadsheets import read_csv
from whentoask.report.study_results import StudyResults
from whentoask.report.summary import headline_rows
from whentoask.report.tables import by_method, metric_columns
from whentoask.report.transcripts import own_turns
from whentoask.report.wording import TRIVIAL, with_interval
from whentoask.studies.registry import STUDIES

RUN = "whentoask run" if INSTALLED else "./reproduce"
REAL_BENCHMARKS = f"""\
These numbers come from demo data, and say nothing about the papers. For the real benchmarks:
  {RUN} --scale laptop    small models: a night or two on two cores
  {RUN} --scale gpu       open models of 1.7B to 8B: about 15 hours on one card of 24 GB
  {RUN} --scale paper     the papers' own models: needs a cluster of GPUs"""


def print_results(folder: Path, shown_as: Path, of_a_run: bool = False) -> None:
    """The report `of_a_run` has its outcomes and transcripts beside it."""
    metrics, claims = read_csv(folder / "metrics.csv"), read_csv(folder / "claims.csv")
    for study, every in headline_rows(metrics).groupby("study", sort=False):
        ledger, known = read_ledger(str(study)), STUDIES[str(study)].benchmark
        main = every[every["dataset"].isin(ledger.main_among(every["dataset"]))]
        stale = [str(study)] if every["outdated"].any() else []
        stamp = with_outdated(ledger.stamp_at(every["scale"].iloc[0]), stale)
        for (dataset, model), rows in main.groupby(["dataset", "model"], sort=False):
            names = [name for name in known.headline if name in set(rows["metric"])]
            shown = by_method(rows, metric_columns(rows, names, known.metrics))
            say(f"\n{study}: {dataset}, {model}{f', {stamp}' * bool(stamp)}", style="bold")
            show_table(list(shown.columns), shown.to_numpy().tolist())
        if of_a_run:
            print_faults(StudyResults(folder, str(study)))
    lines = [
        [row.claim, row.model, with_interval(row.ours, row.low, row.high), verdict_in_words(row)]
        for row in claims[claims["scale"] != "demo"].itertuples()
    ]
    if lines:
        show_table(["Claim", "Model", "Measured", "Verdict"], lines)
    say("Brackets are 95% intervals, or wider for a claim that is not primary.")
    say(f"The paper: {shown_as / 'paper.pdf'}, with supplement.pdf and report.html beside it")
    if "demo" in set(claims["scale"]):
        say(REAL_BENCHMARKS)


def print_faults(results: StudyResults) -> None:
    """Print the shares of each model's replies that were not read in full, and one of each kind."""
    rows = results.outcomes
    own = rows[~rows["method"].isin(TRIVIAL) & (rows["variant"] == "")]
    for fault, first in unread.faults_in(own):
        say(f"{fault.words} in {results.study}. {fault.consequence}", style="yellow")
        for (dataset, model), of_model in own.groupby(["dataset", "model"], sort=False):
            if shares := unread.shares(fault, of_model):
                say(f"  {dataset}, {model}: {shares}")
        example = unread.example(fault, first["item"].item(), own_turns(results, first))
        say(f"  An example is {first['method'].item()}. {example}")
