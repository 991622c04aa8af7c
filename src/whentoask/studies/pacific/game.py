"""GRPO on the two steps, where the final answer earns its official F1."""

from pathlib import Path

from whentoask.files import read_records
from whentoask.models.source import ModelSource
from whentoask.step import Statistics, Workspace
from whentoask.studies.common.game import AskThenAnswer
from whentoask.studies.pacific.dialogues import Dialogue
from whentoask.studies.pacific.prompts import posed
from whentoask.studies.pacific.replies import official_score
from whentoask.training.settings import RewardTraining

GAME = AskThenAnswer(lambda query, said: official_score(said, query.gold)[1])


def train(
    workspace: Workspace, model: ModelSource, dialogues: Path, settings: RewardTraining, seed: int
) -> Statistics:
    return GAME.train(workspace, model, posed(read_records(dialogues, Dialogue)), settings, seed)
