"""What a finished run prints."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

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
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    metrics, claims = read_csv(folder / "metrics.csv"), read_csv(folder / "claims.csv")
    demo = "demo" in set(metrics["scale"])
    for (study, model), every in headline_rows(metrics).groupby(["study", "model"], sort=False):
        dataset, known = read_ledger(str(study)).dataset, STUDIES[str(study)]
        if len(rows := every[every["dataset"] == dataset]):
            names = [name for name in known.headline if name in set(rows["metric"])]
            shown = by_method(rows, metric_columns(rows, names, known.metrics))
            console.print(f"\n{study}: {dataset}, {model}{', demo data' * demo}", style="bold")
            console.print(_table(list(shown.columns), shown.to_numpy().tolist()))
    if not demo:
        lines = [
            [row.claim, row.model, with_interval(row.ours, row.low, row.high), row.verdict]
            for row in claims.itertuples()
        ]
        console.print(_table(["Claim", "Model", "Measured", "Verdict"], lines))
    console.print("Brackets are 95% intervals, or wider for a claim that is not primary.")
    console.print(f"The paper: {shown_as / 'paper.pdf'}", soft_wrap=True)
    if demo:
        console.print(REAL_BENCHMARKS, soft_wrap=True)


def _table(headings: list[str], lines: list[list[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for line in lines:
        table.add_row(*line)
    return table
