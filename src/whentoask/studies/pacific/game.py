"""GRPO on the two steps, where the final answer earns its official F1."""

from pathlib import Path

from whentoask.benchmarks.pacific.dialogues import Dialogue
from whentoask.benchmarks.pacific.prompts import posed
from whentoask.benchmarks.pacific.replies import official_score
from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.game import AskThenAnswer
from whentoask.models.source import ModelSource
from whentoask.training.settings import RewardTraining

GAME = AskThenAnswer(lambda query, said: official_score(said, query.gold)[1])


def train(
    workspace: Workspace, model: ModelSource, dialogues: Path, settings: RewardTraining, seed: int
) -> Statistics:
    return GAME.train(workspace, model, posed(read_records(dialogues, Dialogue)), settings, seed)
