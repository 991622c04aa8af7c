"""GRPO on the two steps. The answer must be exact, or listing several would pay."""

from pathlib import Path

from whentoask.files import read_records
from whentoask.models.source import ModelSource
from whentoask.step import Statistics, Workspace
from whentoask.studies.common.game import AskThenAnswer
from whentoask.studies.own.items import Item
from whentoask.studies.own.prompts import posed
from whentoask.training.settings import RewardTraining

GAME = AskThenAnswer(lambda item, said: item.is_met_by(said, exactly=True))


def train(
    workspace: Workspace, model: ModelSource, items: Path, settings: RewardTraining, seed: int
) -> Statistics:
    return GAME.train(workspace, model, posed(read_records(items, Item)), settings, seed)
