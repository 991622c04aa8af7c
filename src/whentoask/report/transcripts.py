"""From an arm's outcomes to the runs that made them, and to what was said there."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from whentoask.core.stored import Arm, Run
from whentoask.models.interface import Chat
from whentoask.planning.benchmark import TranscriptQuery
from whentoask.report.statistics.study_results import StudyResults
from whentoask.studies.registry import STUDIES


def transcripts_of(
    results: StudyResults, rows: pd.DataFrame
) -> Iterator[tuple[Run, dict[str, Chat]]]:
    """Yield each run that has some of these items, which are of one arm, with its chats by item."""
    first, asked = rows.iloc[0], dict(rows[["item", "asked"]].to_numpy())
    arm, dataset = Arm(**{name: first[name] for name in Arm.model_fields}), first["dataset"]
    for run in runs_of(results, dataset, arm):
        found = TranscriptQuery(
            results.root / run.folder, inputs_of(results, run), dataset, arm, asked
        )
        if said := STUDIES[results.study].chats(found):
            yield run, said


def own_turns(results: StudyResults, outcome: pd.DataFrame) -> list[str]:
    """Return what the model wrote for one outcome, if the run's transcripts are at hand."""
    chat = [
        turn
        for _, said in transcripts_of(results, outcome)
        for one in said.values()
        for turn in one
    ]
    turns = [spoken(turn) for turn in chat if turn["role"] == "assistant"]
    grounds = [turn["content"] for turn in chat if turn["role"] in ("verdict", "samples")]
    return turns[-1 - outcome["questions"].item() :] + grounds


def runs_of(results: StudyResults, dataset: str, arm: Arm) -> list[Run]:
    # An arm without a run of its own is another reading of the main setting's, or of the lender's.
    lender = results.spec.trivial_policies_use or arm.method
    for speaker in (arm, arm.but(variant=""), arm.but(variant="", method=lender)):
        labels = speaker.labels | {"dataset": dataset, "source": dataset.removesuffix("_dev")}
        runs = [
            run
            for run in results.index.runs
            if run.stage == "predict"
            and "model" in run.labels
            and all(run.labels.get(name, value) == value for name, value in labels.items())
        ]
        if any("method" in run.labels or "dataset" in run.labels for run in runs):
            break
    return runs


def inputs_of(results: StudyResults, run: Run) -> dict[str, Path]:
    """The files that a run read, by the name of the step's argument."""
    found = {}
    arguments = results.manifest(run).arguments
    for name, given in (arguments | arguments.get("sets", {})).items():
        if maker := maker_of(results, str(given)):
            found[name] = results.root / maker.folder / str(given).partition("/")[2]
    return found


def maker_of(results: StudyResults, output: str) -> Run | None:
    """The run that wrote an output, which a manifest names as "key/file"."""
    key = output.partition("/")[0]
    return next((run for run in results.index.runs if run.folder.endswith(f"-{key}")), None)


def spoken(message: dict[str, Any]) -> str:
    return json.dumps(calls) if (calls := message.get("tool_calls")) else message["content"] or ""


def faults_of(results: StudyResults, rows: pd.DataFrame) -> pd.Series:
    """What went wrong with each of an arm's items, in words. It is empty where nothing did."""
    # Elsewhere `should_ask` is no label, and counts only if the action is all that is scored.
    labelled = "deciding_error" in results.metrics or rows["correct"].isna().all()
    return pd.Series(
        [", ".join(_faults(row, labelled)) for row in rows.itertuples()], rows.index, str
    )


def _faults(row: Any, labelled: bool) -> Iterator[str]:
    if labelled and row.asked != row.should_ask:
        yield "wrong action"
    if not pd.isna(row.correct) and not row.correct:
        yield "wrong in the end"
    if not row.valid:
        yield "not in the format"
