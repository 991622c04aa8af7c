"""`whentoask compare`: paired differences between two experiments, and their settings."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from whentoask.core.errors import UserError, unknown
from whentoask.core.terminal import say, show_table
from whentoask.pipeline.experiments import NAMED
from whentoask.report.differences import write_differences
from whentoask.report.experiments import changed_settings, named, paired
from whentoask.report.ledger import read_ledger
from whentoask.report.loaded import Results
from whentoask.report.spreadsheets import write_csv
from whentoask.studies.registry import STUDIES

UNNAMED = "default"


def compare(first: str, second: str, results: Path, studies: Sequence[str], to: Path) -> None:
    before, after = (Results(_folder(name, results)) for name in (first, second))
    shared = [name for name in before.studies if name in after.studies]
    for name in set(studies) - set(shared):
        raise UserError(f"Not in both: {unknown('study', name, shared)}")
    settings, compared = [], False
    for study in studies or shared:
        ledger, benchmark = read_ledger(study), STUDIES[study].benchmark
        rows = paired(before.outcomes_of(study), after.outcomes_of(study), benchmark.metrics)
        if rows.empty:
            continue
        main = ledger.main_among(rows["dataset"]) or rows["dataset"]
        rows, compared = named(rows[rows["dataset"].isin(main)]), True
        moved = rows.loc[(rows["low"] != 0) | (rows["high"] != 0)].dropna(subset="value")["name"]
        shown = rows["metric"].isin(benchmark.headline) & rows["name"].isin(
            moved if len(moved) else rows["name"]
        )
        stamp = ledger.stamp_at(after.scale_of(study))
        caption = f"{second} minus {first}, paired by item. Brackets are 95% intervals."
        table = write_differences(rows, shown, to / study, caption, stamp)
        say(f"{study}{f' ({stamp})' * bool(stamp)}: {caption}", style="bold")
        show_table(list(table.columns), table.to_numpy().tolist())
        if same := rows.loc[~rows["name"].isin(moved), "name"].unique().tolist():
            say(f"No metric differs for: {'; '.join(same)}.")
        settings += changed_settings(before.folder, after.folder, study)
    if not compared:
        raise UserError(f"{first} and {second} have no method with items in common.")
    headings = ["Setting", "First", "Second"]
    write_csv(pd.DataFrame(settings, columns=headings), to / "settings.csv")
    if settings:
        show_table(["Setting", first, second], settings)
    else:
        say("No setting differs.")
    say(f"The tables and figures are in {to}.")


def _folder(name: str, results: Path) -> Path:
    names = {path.name: path for path in (results / NAMED).glob("*")} | {UNNAMED: results}
    if name not in names and not Path(name).is_dir():
        raise UserError(
            f"In {results}: {unknown('experiment', name, names)}, or any results folder."
        )
    return names.get(name, Path(name))
