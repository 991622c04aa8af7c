"""From an arm's outcomes to the runs that made them, and to their transcripts."""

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


def arm_of(rows: pd.DataFrame) -> tuple[str, Arm]:
    """Return the data set and the arm of outcomes that all have the same."""
    first = rows.iloc[0]
    return first["dataset"], Arm(**first[list(Arm.model_fields)])


def by_run(results: StudyResults, rows: pd.DataFrame) -> Iterator[tuple[Run, dict[str, Chat]]]:
    """Yield each run that has some of these items, which are of one arm, with its chats by item."""
    (dataset, arm), asked = arm_of(rows), dict(rows[["item", "asked"]].to_numpy())
    for run in runs_of(results, dataset, arm):
        folder, inputs = results.folder_of(run), inputs_of(results, run)
        query = TranscriptQuery(folder, inputs, dataset, arm, asked)
        if chats := STUDIES[results.study].chats(query):
            yield run, chats


def chats_of(results: StudyResults, rows: pd.DataFrame) -> dict[str, Chat]:
    """Return one arm's chats by item, whichever run has them."""
    return {item: chat for _, chats in by_run(results, rows) for item, chat in chats.items()}


def own_turns(results: StudyResults, outcome: pd.DataFrame) -> list[str]:
    """Return what the model wrote for one outcome, if the run's transcripts are at hand."""
    chat = [turn for _, chats in by_run(results, outcome) for one in chats.values() for turn in one]
    return turns_in(chat, outcome)


def turns_in(chat: Chat, outcome: pd.DataFrame) -> list[str]:
    """Return what the model wrote in an outcome's chat, without the history that it was given."""
    turns = [text_of(turn) for turn in chat if turn["role"] == "assistant"]
    grounds = [turn["content"] for turn in chat if turn["role"] in ("verdict", "samples")]
    return turns[-1 - outcome["questions"].item() :] + grounds


def runs_of(results: StudyResults, dataset: str, arm: Arm) -> list[Run]:
    # An arm without a run of its own is another reading of the main setting's, or of the lender's.
    lender = results.spec.trivial_policies_use or arm.method
    for origin in (arm, arm.but(variant=""), arm.but(variant="", method=lender)):
        labels = origin.labels | {"dataset": dataset, "source": dataset.removesuffix("_dev")}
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
    files = {}
    arguments = results.manifest(run).arguments
    for name, given in (arguments | arguments.get("sets", {})).items():
        if maker := maker_of(results, str(given)):
            files[name] = results.folder_of(maker) / str(given).partition("/")[2]
    return files


def maker_of(results: StudyResults, output: str) -> Run | None:
    """The run that wrote an output, which a manifest names as "key/file"."""
    key = output.partition("/")[0]
    return next((run for run in results.index.runs if run.folder.endswith(f"-{key}")), None)


def text_of(message: dict[str, Any]) -> str:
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
