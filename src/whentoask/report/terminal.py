"""What a finished run prints."""

from pathlib import Path

from whentoask.core.layout import INSTALLED
from whentoask.core.terminal import say, show_table
from whentoask.report.claims import verdict_in_words
from whentoask.report.ledger import read_ledger
from whentoask.report.outdated import with_outdated
from whentoask.report.spreadsheets import read_csv
from whentoask.report.summary import headline_rows
from whentoask.report.tables import by_method, metric_columns
from whentoask.report.wording import with_interval
from whentoask.studies.registry import STUDIES

RUN = "whentoask run" if INSTALLED else "./reproduce"
REAL_BENCHMARKS = f"""\
These numbers come from demo data, and say nothing about the papers. For the real benchmarks:
  {RUN} --scale laptop    small models: a night or two on two cores
  {RUN} --scale gpu       open models of 1.7B to 8B: about 15 hours on one card of 24 GB
  {RUN} --scale paper     the papers' own models: needs a cluster of GPUs"""


def print_results(folder: Path, shown_as: Path) -> None:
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
