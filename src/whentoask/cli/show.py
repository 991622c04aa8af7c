"""`whentoask show`: from a number to the items behind it, and the runs that made them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from whentoask.core.errors import UserError, unknown
from whentoask.core.stored import Arm, Run
from whentoask.core.terminal import say, show_table
from whentoask.models.interface import Chat
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.transcripts import faults_of, inputs_of, maker_of, spoken, transcripts_of


def print_choices(results: StudyResults) -> None:
    lines = [
        [
            f"--{name}",
            ", ".join(str(value) for value in results.outcomes[name].unique() if value != ""),
        ]
        for name in ("method", "slice", "model", "dataset", "variant", "seed")
    ]
    show_table(["Option", f"In {results.study}"], [line for line in lines if line[1]])


def select(results: StudyResults, wanted: Mapping[str, Any]) -> pd.DataFrame:
    """Return one arm's outcomes. Where the user has not chosen, the first option is taken."""
    rows = results.outcomes
    for name, value in wanted.items():
        present = list(rows[name].unique())
        if value is None and name in ("slice", "item"):
            continue
        if value is None:
            main = [
                dataset
                for dataset in results.main_datasets
                if name == "dataset" and dataset in present
            ]
            value = [*main, *present][0]
        if value not in present:
            if name == "item":
                raise UserError(f"These outcomes have no item {value!r}.")
            raise UserError(unknown(name, value, map(str, present)))
        rows = rows[rows[name] == value]
    return rows


def print_items(results: StudyResults, rows: pd.DataFrame, failures: bool, limit: int) -> None:
    first = rows.iloc[0]
    arm = Arm(**{name: first[name] for name in Arm.model_fields})
    faults = faults_of(results, rows)
    failed = rows[faults != ""]
    named = [first["dataset"], arm.model, arm.method, arm.variant, f"seed {arm.seed}"]
    say(f"{results.study}: {', '.join(filter(None, named))}", style="bold")
    say(f"{len(rows)} items, of which {len(failed)} went wrong.")

    chosen = failed if failures else rows
    shown = chosen.head(limit or len(chosen))
    chats = _read(results, shown)
    for row in shown.itertuples():
        action = "asked" if row.asked else "did not ask"
        say(f"\n{row.item} ({row.slice}): {action}; {faults[row.Index] or 'fine'}", style="bold")
        for message in chats.get(row.item, ()):
            text = spoken(message)
            say(f"{message['role'] + ':':>11} " + text.replace("\n", "\n" + " " * 12))
    if len(shown) < len(chosen):
        say(f"\n{len(chosen) - len(shown)} more. --limit 0 shows all.")


def _read(results: StudyResults, rows: pd.DataFrame) -> dict[str, Chat]:
    """Say which runs made these items, and return their transcripts."""
    chats: dict[str, Chat] = {}
    for run, said in transcripts_of(results, rows) if len(rows) else ():
        _print_run(results, run)
        chats |= said
    if len(rows) and not chats:
        absent = not (results.root / "runs").exists()
        why = f"{results.root} has no runs/" if absent else "no run of a model speaks for it"
        say(f"There are no transcripts: {why}.")
    return chats


def _print_run(results: StudyResults, run: Run) -> None:
    arguments = results.manifest(run).arguments
    speaker = arguments.get("model") or arguments.get("clarifier")
    for tuned in speaker.get("tuned", ()) if isinstance(speaker, dict) else ():
        if training := maker_of(results, tuned):
            _print_settings(results, training, "Trained in")
    _print_settings(results, run, "Written in")


def _print_settings(results: StudyResults, run: Run, verb: str) -> None:
    arguments, inputs = results.manifest(run).arguments, inputs_of(results, run)
    own = arguments | (arguments.get("settings") or {})
    plain = [
        f"{name}={value}"
        for name, value in own.items()
        if name not in inputs and isinstance(value, str | int | float)
    ]
    say(f"\n{verb} {results.root / run.folder}")
    say(f"  Settings, all of which are in its manifest.json: {' '.join(plain)}".rstrip(": "))
    say(f"  Log: {results.root / 'logs' / run.folder.removeprefix('runs/')}.log")
