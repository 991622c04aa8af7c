"""`whentoask show`: from a number to the items behind it, and the runs that made them."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from whentoask.core.errors import UserError, unknown
from whentoask.core.stored import Arm, Run
from whentoask.core.terminal import say, show_table
from whentoask.models.interface import Chat
from whentoask.planning.stored_run import Found
from whentoask.report.study_results import StudyResults
from whentoask.studies.registry import STUDIES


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
    # Elsewhere `should_ask` is no label, and counts only if the action is all that is scored.
    labelled = "deciding_error" in results.metrics or rows["correct"].isna().all()
    faults = pd.Series([", ".join(_faults(row, labelled)) for row in rows.itertuples()], rows.index)
    failed = rows[faults != ""]
    named = [first["dataset"], arm.model, arm.method, arm.variant, f"seed {arm.seed}"]
    say(f"{results.study}: {', '.join(filter(None, named))}", style="bold")
    say(f"{len(rows)} items, of which {len(failed)} went wrong.")

    chosen = failed if failures else rows
    shown = chosen.head(limit or len(chosen))
    chats = _read(results, first["dataset"], arm, dict(shown[["item", "asked"]].to_numpy()))
    for row in shown.itertuples():
        action = "asked" if row.asked else "did not ask"
        say(f"\n{row.item} ({row.slice}): {action}; {faults[row.Index] or 'fine'}", style="bold")
        for message in chats.get(row.item, ()):
            text = message["content"] or json.dumps(message.get("tool_calls", ""))
            say(f"{message['role'] + ':':>11} " + text.replace("\n", "\n" + " " * 12))
    if len(shown) < len(chosen):
        say(f"\n{len(chosen) - len(shown)} more. --limit 0 shows all.")


def _faults(row: Any, labelled: bool) -> Iterator[str]:
    if labelled and row.asked != row.should_ask:
        yield "wrong action"
    if not pd.isna(row.correct) and not row.correct:
        yield "wrong in the end"
    if not row.valid:
        yield "not in the format"


def _read(results: StudyResults, dataset: str, arm: Arm, asked: dict[str, bool]) -> dict[str, Chat]:
    """Say which runs made these items, and return their transcripts."""
    # An arm without a run of its own is another reading of the main setting's, or of the lender's.
    lender = results.ledger.trivial_policies_use or arm.method
    for speaker in (arm, arm.but(variant=""), arm.but(variant="", method=lender)):
        labels = speaker.labels | {"dataset": dataset}
        runs = [
            run
            for run in results.index.runs
            if run.stage == "predict"
            and "model" in run.labels
            and all(run.labels.get(name, value) == value for name, value in labels.items())
        ]
        if any("method" in run.labels for run in runs):
            break
    chats: dict[str, Chat] = {}
    for run in runs:
        found = Found(results.source / run.folder, _inputs(results, run), dataset, arm, asked)
        if said := STUDIES[results.study].chats(found):
            _print_run(results, run)
            chats |= said
    if asked and not chats:
        absent = not (results.source / "runs").exists()
        why = f"{results.source} has no runs/" if absent else "no run of a model speaks for it"
        say(f"There are no transcripts: {why}.")
    return chats


def _inputs(results: StudyResults, run: Run) -> dict[str, Path]:
    found = {}
    arguments = results.manifest(run).arguments
    for name, given in (arguments | arguments.get("sets", {})).items():
        key, _, file = str(given).partition("/")
        if maker := _with_key(results, key):
            found[name] = results.source / maker.folder / file
    return found


def _with_key(results: StudyResults, key: str) -> Run | None:
    return next((run for run in results.index.runs if run.folder.endswith(f"-{key}")), None)


def _print_run(results: StudyResults, run: Run) -> None:
    arguments = results.manifest(run).arguments
    speaker = arguments.get("model") or arguments.get("clarifier")
    for tuned in speaker.get("tuned", ()) if isinstance(speaker, dict) else ():
        if training := _with_key(results, tuned.rstrip("/")):
            _print_settings(results, training, "Trained in")
    _print_settings(results, run, "Written in")


def _print_settings(results: StudyResults, run: Run, verb: str) -> None:
    arguments, inputs = results.manifest(run).arguments, _inputs(results, run)
    own = arguments | (arguments.get("settings") or {})
    plain = [
        f"{name}={value}"
        for name, value in own.items()
        if name not in inputs and isinstance(value, str | int | float)
    ]
    say(f"\n{verb} {results.source / run.folder}")
    say(f"  Settings, all of which are in its manifest.json: {' '.join(plain)}".rstrip(": "))
    say(f"  Log: {results.source / 'logs' / run.folder.removeprefix('runs/')}.log")
