"""GRPO on the two steps. The answer must be exact, or listing several would pay."""

from pathlib import Path

from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.items.prompts import posed
from whentoask.environments.items.records import Item
from whentoask.environments.questions.game import AskThenAnswer
from whentoask.models.source import ModelSource
from whentoask.training.settings import RewardTraining

GAME = AskThenAnswer(lambda item, said: item.is_met_by(said, exactly=True))


def train(
    workspace: Workspace, model: ModelSource, items: Path, settings: RewardTraining, seed: int
) -> Statistics:
    return GAME.train(workspace, model, posed(read_records(items, Item)), settings, seed)
