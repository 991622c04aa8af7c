"""The examples for SFT: every assistant turn of the data set."""

from collections.abc import Iterator
from pathlib import Path

from whentoask.files import read_records, write_records
from whentoask.step import Statistics, Workspace
from whentoask.studies.pacific import prompts
from whentoask.studies.pacific.dialogues import Dialogue
from whentoask.training.examples import Demonstration


def write(
    workspace: Workspace, dialogues: Path, action_weight: float, ask_weight: float
) -> Statistics:
    examples = [
        example
        for dialogue in read_records(dialogues, Dialogue)
        for example in demonstrations(dialogue, action_weight, ask_weight)
    ]
    write_records(workspace.out / "examples.jsonl", examples)
    return {"examples": len(examples)}


def demonstrations(
    dialogue: Dialogue, action_weight: float = 1, ask_weight: float = 1
) -> Iterator[Demonstration]:
    """The token that decides weighs `action_weight`, and `ask_weight` times that where it asks."""
    for history, query in prompts.histories(dialogue):
        turns = prompts.exchange(query)
        decision = action_weight * (ask_weight if query.clarification else 1)
        for at in range(1, len(turns), 2):
            yield Demonstration(
                group=dialogue.id,
                chat=history + turns[:at],
                reply=turns[at]["content"],
                first_token_weight=decision if at == 1 else 1,
            )
