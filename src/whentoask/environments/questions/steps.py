"""The steps that serve every benchmark with questions."""

from pathlib import Path

from whentoask.core.batches import resumable
from whentoask.core.files import Records, read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.environment import Player, Questions, Speakers
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling
from whentoask.models.source import ModelSource
from whentoask.training.examples import UNTRAINED


def predict(
    workspace: Workspace,
    environment: Questions,
    player: Player,
    model: ModelSource,
    sets: dict[str, Path],
    max_new_tokens: int,
    batch: int,
    user: ModelSource | None,
    at_most: int | None,
) -> Statistics:
    """Write the transcripts of each set to `<set>.jsonl`, loading the model once."""
    if any((folder / UNTRAINED).exists() for folder in model.tuned):
        for name in sets:
            write_records(workspace.out / f"{name}.jsonl", [])
        return {"questions": 0}
    speakers = Speakers(connect(model), Sampling(max_new_tokens), connect(user) if user else None)
    count = 0
    for name, file in sets.items():
        count += resumable(
            f"Predicting {name}",
            Records(file, environment.record, at_most),
            batch,
            lambda records: player.play(environment, speakers, records),
            workspace.scratch / name,
            workspace.out / f"{name}.jsonl",
        )
    return {"questions": count, **speakers.model.describe()}


def demonstrations(workspace: Workspace, environment: Questions, records: Path) -> Statistics:
    examples = environment.demonstrations(list(read_records(records, environment.record)))
    write_records(workspace.out / "examples.jsonl", examples)
    return {"examples": len(examples)}


def preferences(workspace: Workspace, environment: Questions, records: Path) -> Statistics:
    pairs = environment.preferences(list(read_records(records, environment.record)))
    write_records(workspace.out / "examples.jsonl", pairs)
    return {"pairs": len(pairs)}
