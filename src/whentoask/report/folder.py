"""What commands read from a results folder, and what a report writes into one."""

from collections.abc import Iterable
from pathlib import Path

from whentoask.core.destination import Destination
from whentoask.core.errors import UserError

SUMMARIES = ["metrics.csv", "claims.csv", "curves.csv", "numbers.tex", "headline.json"]
DOCUMENTS = ["paper.pdf", "supplement.pdf", "report.html"]
RESULTS_READ = ["outcomes", "runs", "metrics.csv", "outcomes.parquet", "items.parquet"]


def read_from(folders: Iterable[Path]) -> list[Path]:
    """Return what a command may read in these results folders, which it must then not write."""
    return [folder / name for folder in folders for name in RESULTS_READ]


def report_in(folder: Path, source: Path, force: bool = False) -> Destination:
    """Return the destination in `folder` of a report on the outcomes in `source`."""
    if any(folder.glob("outcomes/*/index.json")) and folder.resolve() != source.resolve():
        raise UserError(
            f"{folder} has outcomes of its own, so a report on {source} would mislead there. "
            f"Name another --to, or pass --from {folder}."
        )
    return Destination(folder, "report", force, [source / "outcomes"], SUMMARIES + DOCUMENTS)
