"""What a finished run prints."""

from pathlib import Path

from whentoask.printing import say, show_table
from whentoask.report.ledger import read_ledger
from whentoask.report.spreadsheets import read_csv
from whentoask.report.summary import headline_rows
from whentoask.report.tables import by_method, metric_columns
from whentoask.report.wording import with_interval
from whentoask.studies.registry import STUDIES

REAL_BENCHMARKS = """\
These numbers come from demo data, and say nothing about the papers. For the real benchmarks:
  ./reproduce --scale laptop    small models: a night on two cores
  ./reproduce --scale paper     the papers' own models: needs GPUs and an API key"""


def print_results(folder: Path, shown_as: Path) -> None:
    metrics, claims = read_csv(folder / "metrics.csv"), read_csv(folder / "claims.csv")
    demo = "demo" in set(metrics["scale"])
    for (study, model), every in headline_rows(metrics).groupby(["study", "model"], sort=False):
        dataset, known = read_ledger(str(study)).dataset, STUDIES[str(study)]
        if len(rows := every[every["dataset"] == dataset]):
            names = [name for name in known.headline if name in set(rows["metric"])]
            shown = by_method(rows, metric_columns(rows, names, known.metrics))
            say(f"\n{study}: {dataset}, {model}{', demo data' * demo}", style="bold")
            show_table(list(shown.columns), shown.to_numpy().tolist())
    if not demo:
        lines = [
            [row.claim, row.model, with_interval(row.ours, row.low, row.high), row.verdict]
            for row in claims.itertuples()
        ]
        show_table(["Claim", "Model", "Measured", "Verdict"], lines)
    say("Brackets are 95% intervals, or wider for a claim that is not primary.")
    say(f"The paper: {shown_as / 'paper.pdf'}")
    if demo:
        say(REAL_BENCHMARKS)
