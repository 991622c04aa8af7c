"""A run's report. Snakemake deletes a step's outputs before it runs, so the steps build the report
in a folder of their own, and the last one delivers it by the rule of `core.destination`."""

import os
import shutil
from pathlib import Path

from whentoask.core import seals
from whentoask.core.destination import Destination, read_receipt
from whentoask.pipeline.integrity import seal_report, sealed_by
from whentoask.report.folder import report_in
from whentoask.report.sections import ACROSS

BUILD = ".build"
FORCE = "WHENTOASK_FORCE"  # the variable by which `--force` reaches the last step


def allow_replacing(force: bool) -> None:
    if force:
        os.environ[FORCE] = "1"


def destination_of(results: Path) -> Destination:
    return report_in(results, results, force=FORCE in os.environ)


def targets_of(results: Path, studies: list[str]) -> list[Path]:
    """One file for each step of the report. A study that finished earlier stays in it."""
    build, earlier = results / BUILD, results.glob("outcomes/*/index.json")
    names = dict.fromkeys([*studies, *sorted(index.parent.name for index in earlier), ACROSS])
    notebooks = [build / "notebooks" / f"{name}.ipynb" for name in names]
    return [build / "metrics.csv", *notebooks, build / "paper.pdf"]


def finish_step(results: Path, target: Path) -> None:
    """Seal what a step has written and, after the last, put the whole report in place."""
    seal_report(results / BUILD, target)
    if target.suffix == ".pdf":
        files = sealed_by(results / BUILD, targets_of(results, []))
        destination_of(results).deliver(results / BUILD, files)


def migrate_seals(results: Path) -> None:
    """Turn the seals with which 524eb2e recorded a report into that report's receipt."""
    earlier, receipt = results / "logs" / "seals", destination_of(results).receipt
    if earlier.is_dir():
        if not receipt.exists():
            records = map(read_receipt, earlier.glob("*.json"))
            seals.store(receipt, {name: one for files in records for name, one in files.items()})
        shutil.rmtree(earlier)
