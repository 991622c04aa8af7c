"""APA's training. Whether a model gives it anything to train on is known only once it has run."""

from pathlib import Path

from whentoask.core.files import write_text
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.items.records import UNTRAINED
from whentoask.models.source import ModelSource
from whentoask.training import sft
from whentoask.training.settings import Training


def train(
    workspace: Workspace, model: ModelSource, examples: Path, settings: Training, seed: int
) -> Statistics:
    """Without examples, the method is left out and the paper says so. The others go on."""
    if examples.stat().st_size:
        return sft.train(workspace, model, examples, settings, seed)
    write_text(workspace.out / UNTRAINED, "")
    write_text(workspace.out / "curve.json", "[]")
    return {"steps": 0}
