"""`whentoask show`: from a number to the items behind it, and the runs that made them."""

import pandas as pd

from whentoask.core.errors import UserError, unknown
from whentoask.core.pieces import piece_of
from whentoask.core.stored import Run
from whentoask.core.terminal import say, show_table
from whentoask.models.interface import Chat
from whentoask.report import transcripts
from whentoask.report.statistics.study_results import StudyResults
from whentoask.standalone.recall import Recall


def print_choices(results: StudyResults) -> None:
    lines = []
    for name in ("method", "slice", "model", "dataset", "variant", "seed"):
        if values := [str(value) for value in results.outcomes[name].unique() if value != ""]:
            lines.append([f"--{name}", ", ".join(values)])
    show_table(["Option", f"In {results.study}"], lines)


def select_arm(results: StudyResults, **wanted: str | int | None) -> pd.DataFrame:
    """Return one seed's outcomes of one arm. Where the user has not chosen, the first is taken."""
    rows = results.outcomes
    for name in ("method", "variant", "dataset", "model", "seed"):
        present = list(rows[name].unique())
        preferred = results.main_datasets if name == "dataset" else []
        first = next((one for one in preferred if one in present), present[0])
        rows = _having(rows, name, first if wanted[name] is None else wanted[name])
    return rows


def select_items(rows: pd.DataFrame, part: str, item: str | None) -> pd.DataFrame:
    if part != "all":
        rows = _having(rows, "slice", part)
    if item is not None and (rows := rows[rows["item"] == item]).empty:
        raise UserError(f"These outcomes have no item {item!r}.")
    return rows


def _having(rows: pd.DataFrame, name: str, value: str | int | None) -> pd.DataFrame:
    if value not in (present := list(rows[name].unique())):
        raise UserError(unknown(name, value, map(str, present)))
    return rows[rows[name] == value]


def print_items(
    results: StudyResults, rows: pd.DataFrame, failures: bool, limit: int, recall: Recall
) -> None:
    dataset, arm = transcripts.arm_of(rows)
    faults = transcripts.faults_of(results, rows)
    failed = rows[faults != ""]
    named = [dataset, arm.model, arm.method, arm.variant, f"seed {arm.seed}"]
    say(f"{results.study}: {', '.join(filter(None, named))}", style="bold")
    say(f"{len(rows)} items, of which {len(failed)} went wrong.")

    chosen = failed if failures else rows
    shown = chosen.head(limit or len(chosen))
    chats = _read(results, shown, recall) if len(shown) else {}
    for row in shown.itertuples():
        action = "asked" if row.asked else "did not ask"
        say(f"\n{row.item} ({row.slice}): {action}; {faults[row.Index] or 'fine'}", style="bold")
        for message in chats.get(row.item, ()):
            text = transcripts.text_of(message)
            say(f"{message['role'] + ':':>11} " + text.replace("\n", "\n" + " " * 12))
    if len(shown) < len(chosen):
        say(f"\n{len(chosen) - len(shown)} more. --limit 0 shows all.")


def _read(results: StudyResults, rows: pd.DataFrame, recall: Recall) -> dict[str, Chat]:
    """Say which runs made these items, and return their transcripts."""
    chats: dict[str, Chat] = {}
    runs = transcripts.runs_of(results, *transcripts.arm_of(rows))
    with recall.of(results, runs) as obstacle:
        for run, of_run in transcripts.by_run(results, rows):
            _print_run(results, run)
            chats |= of_run
    if not chats:
        say(f"There are no transcripts: {obstacle or 'no run of a model speaks for it'}.")
    return chats


def _print_run(results: StudyResults, run: Run) -> None:
    arguments = results.manifest(run).arguments
    if isinstance(model := arguments.get("model") or arguments.get("clarifier"), dict):
        for tuned in model.get("tuned", ()):
            if training := transcripts.maker_of(results, tuned):
                _print_settings(results, training, "Trained in")
    _print_settings(results, run, "Written in")


def _print_settings(results: StudyResults, run: Run, verb: str) -> None:
    arguments, inputs = results.manifest(run).arguments, transcripts.inputs_of(results, run)
    own = arguments | (arguments.get("settings") or {})
    plain = [
        f"{name}={value}"
        for name, value in own.items()
        if name not in inputs and isinstance(value, str | int | float)
    ]
    is_here = (results.root / run.folder).exists()
    say(f"\n{verb} {results.root / run.folder if is_here else piece_of(results.root, run.folder)}")
    say(f"  Settings, all of which are in its manifest: {' '.join(plain)}".rstrip(": "))
    if is_here:
        say(f"  Log: {results.root / 'logs' / run.folder.removeprefix('runs/')}.log")
