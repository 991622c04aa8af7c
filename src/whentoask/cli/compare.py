"""`whentoask compare`: paired differences between two experiments, and their settings."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from whentoask.core.destination import Destination
from whentoask.core.errors import UserError, unknown
from whentoask.core.terminal import say, show_table
from whentoask.pipeline.experiments import NAMED, UNNAMED
from whentoask.report.differences import changed_settings, named, paired, write_differences
from whentoask.report.folder import read_from
from whentoask.report.loaded import Results
from whentoask.report.outdated import with_outdated
from whentoask.report.spreadsheets import write_csv
from whentoask.report.statistics.pairing import changed, in_words
from whentoask.report.statistics.study_spec import read_study_spec
from whentoask.studies.registry import STUDIES

SETTINGS = "settings.csv"


def compare(
    first: str, second: str, results: Path, studies: Sequence[str], to: Path, force: bool
) -> None:
    folders = [_folder(name, results) for name in (first, second)]
    with Destination(to, "compare", force, read_from(folders), [SETTINGS]).staging() as draft:
        _compare(first, second, Results(folders[0]), Results(folders[1]), studies, draft)
    say(f"The tables and figures are in {to}.")


def _compare(
    first: str, second: str, before: Results, after: Results, studies: Sequence[str], to: Path
) -> None:
    shared = [name for name in before.studies if name in after.studies]
    for name in set(studies) - set(shared):
        raise UserError(f"Not in both: {unknown('study', name, shared)}")
    settings, compared = [], False
    for study in studies or shared:
        ledger, benchmark = read_study_spec(study), STUDIES[study].benchmark
        if len(others := changed(before.items_of(study), after.items_of(study))):
            raise UserError(
                f"{first} and {second} cannot be compared in {study}, since {in_words(others)}. "
                "Run the earlier one again on today's data, or choose another --study."
            )
        rows = paired(before.outcomes_of(study), after.outcomes_of(study), benchmark.metrics)
        if rows.empty:
            continue
        main = ledger.main_among(rows["dataset"]) or rows["dataset"]
        rows, compared = named(rows[rows["dataset"].isin(main)]), True
        moved = rows.loc[(rows["low"] != 0) | (rows["high"] != 0)].dropna(subset="value")["name"]
        shown = rows["metric"].isin(benchmark.headline) & rows["name"].isin(
            moved if len(moved) else rows["name"]
        )
        stale = [name for name, one in ((first, before), (second, after)) if one.is_outdated(study)]
        stamp = with_outdated(ledger.stamp_at(after.scale_of(study)), stale)
        caption = f"{second} minus {first}, on the items that both had. Brackets are 95% intervals."
        table = write_differences(rows, shown, to / study, caption, stamp)
        say(f"{study}{f' ({stamp})' * bool(stamp)}: {caption}", style="bold")
        show_table(list(table.columns), table.to_numpy().tolist())
        if same := rows.loc[~rows["name"].isin(moved), "name"].unique().tolist():
            say(f"No metric differs for: {'; '.join(same)}.")
        settings += changed_settings(before.folder, after.folder, study)
    if not compared:
        raise UserError(f"{first} and {second} have no method with items in common.")
    headings = ["Setting", "First", "Second"]
    write_csv(pd.DataFrame(settings, columns=headings), to / SETTINGS)
    if settings:
        show_table(["Setting", first, second], settings)
    else:
        say("No setting differs.")


def _folder(name: str, results: Path) -> Path:
    names = {path.name: path for path in (results / NAMED).glob("*")} | {UNNAMED: results}
    if name not in names and not Path(name).is_dir():
        raise UserError(
            f"In {results}: {unknown('experiment', name, names)}, or any results folder."
        )
    return names.get(name, Path(name))
