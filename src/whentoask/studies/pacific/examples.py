"""The examples for SFT and the pairs for DPO."""

from pathlib import Path

from whentoask.benchmarks.pacific.dialogues import Dialogue
from whentoask.benchmarks.pacific.prompts import posed
from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions import lessons


def demonstrations(
    workspace: Workspace, dialogues: Path, action_weight: float, ask_weight: float
) -> Statistics:
    queries = posed(read_records(dialogues, Dialogue))
    examples = list(lessons.demonstrations(queries, action_weight, ask_weight))
    write_records(workspace.out / "examples.jsonl", examples)
    return {"examples": len(examples)}


def preferences(
    workspace: Workspace, dialogues: Path, clear_per_ambiguous: int | None
) -> Statistics:
    pairs = lessons.preferences(posed(read_records(dialogues, Dialogue)), clear_per_ambiguous)
    write_records(workspace.out / "examples.jsonl", pairs)
    return {"pairs": len(pairs)}
