"""Put every query of some dialogues through the two steps."""

from functools import partial
from pathlib import Path

from whentoask.benchmarks.pacific.dialogues import Dialogue
from whentoask.benchmarks.pacific.prompts import posed
from whentoask.benchmarks.pacific.user import simulated_replies
from whentoask.core.batches import resumable
from whentoask.core.files import Records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.two_steps import TwoSteps
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling
from whentoask.models.source import ModelSource
from whentoask.studies.pacific.transcripts import Transcript


def predict(
    workspace: Workspace,
    model: ModelSource,
    user: ModelSource | None,
    dialogues: Path,
    max_new_tokens: int,
    dialogues_per_batch: int,
    control: bool,
    both_actions: bool,
) -> Statistics:
    """With `both_actions`, also play the action not chosen, which the trivial policies need."""
    simulator = partial(simulated_replies, connect(user)) if user else None
    protocol = TwoSteps(
        Transcript, connect(model), Sampling(max_new_tokens), simulator, control, both_actions
    )
    queries = resumable(
        "Predicting",
        Records(dialogues, Dialogue),
        dialogues_per_batch,
        lambda batch: protocol.play(posed(batch)),
        workspace.scratch,
        workspace.out / "transcripts.jsonl",
    )
    return {"queries": queries, **protocol.model.describe()}
