"""Write one split of the user's file."""

from pathlib import Path

from whentoask.benchmarks.user_file.reader import read_dataset
from whentoask.core.files import write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.items.records import STOCK_QUESTION


def split(
    workspace: Workspace, file: Path, columns: dict[str, str], name: str, take: int | None
) -> Statistics:
    every = read_dataset(file, columns).splits[name]
    items = every[:take]
    pairable = [item for item in every if item.clarification and item.answers]
    if pairable and pairable[0] not in items:  # DPO needs one, however rare they are
        items[-1] = pairable[0]
    write_records(workspace.out / "items.jsonl", items)
    asked = [item.clarification for item in items if item.clarification]
    return {
        "items": len(items),
        "groups": len({item.group for item in items}),
        "ambiguous": len(asked),
        "with_a_question": sum(one.question != STOCK_QUESTION for one in asked),
        "with_a_reply": sum(one.reply is not None for one in asked),
    }
