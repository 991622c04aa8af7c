"""The examples for SFT and APA, and the pairs for DPO."""

import random
from pathlib import Path

from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.items.prompts import posed
from whentoask.environments.items.records import STOCK_QUESTION, Assessed, Item
from whentoask.environments.questions import lessons
from whentoask.environments.questions.queries import Clarification


def demonstrations(workspace: Workspace, items: Path, action_weight: float) -> Statistics:
    examples = list(lessons.demonstrations(posed(read_records(items, Item)), action_weight))
    write_records(workspace.out / "examples.jsonl", examples)
    return {"examples": len(examples)}


def preferences(workspace: Workspace, items: Path) -> Statistics:
    pairs = lessons.preferences(posed(read_records(items, Item)))
    write_records(workspace.out / "examples.jsonl", pairs)
    return {"pairs": len(pairs)}


def perceived(
    workspace: Workspace, assessed: Path, threshold: float, action_weight: float, seed: int
) -> Statistics:
    """APA's own labels: ask where the gain is highest, and answer as many that it got right."""
    every = list(read_records(assessed, Assessed))
    right = [one.item for one in every if one.gain is None]
    above = [one for one in every if one.gain is not None and one.gain > threshold]
    size = min(len(right), len(above))
    chosen = [one.item for one in sorted(above, key=lambda one: -(one.gain or 0))[:size]]
    stock = {"clarification": Clarification(question=STOCK_QUESTION, reply=None)}
    items = random.Random(seed).sample(right, size) + [i.model_copy(update=stock) for i in chosen]
    examples = lessons.demonstrations(posed(items), action_weight)
    write_records(workspace.out / "examples.jsonl", examples)
    ambiguous = sum(item.clarification is not None for item in chosen)
    return {"requests": size, "requests_on_gold_ambiguous": ambiguous}
