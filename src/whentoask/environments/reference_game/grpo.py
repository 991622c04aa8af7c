"""The reference game for the shared GRPO trainer: an episode's return weighs all of its turns."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.reference_game import prompts
from whentoask.environments.reference_game.episodes import Episode
from whentoask.environments.reference_game.game import State
from whentoask.environments.reference_game.rules import Stakes, View
from whentoask.models.interface import Chat
from whentoask.models.source import ModelSource
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import Policy, fit
from whentoask.training.settings import RewardTraining


def train(
    workspace: Workspace,
    model: ModelSource,
    episodes: Path,
    at_most: int | None,
    stakes: Stakes,
    view: View,
    settings: RewardTraining,
    seed: int,
) -> Statistics:
    problems = [(one.id, one) for one in islice(read_records(episodes, Episode), at_most)]
    # Every episode ends by itself: after its questions, a warning and one more turn.
    settings = settings.model_copy(update={"max_turns": stakes.max_questions + 2})
    policy = Policy(model, settings, seed)
    trainer = SharedGRPOTrainer(policy, ReferenceGame(stakes, view), problems, settings, workspace)
    return fit(trainer, policy, workspace)


class ReferenceGame:
    def __init__(self, stakes: Stakes, view: View) -> None:
        self.stakes, self.view = stakes, view

    def next_chats(
        self, problems: Sequence[Episode], replies: Sequence[Sequence[str]]
    ) -> list[Chat | None]:
        states = self._states(problems, replies)
        return [None if state.over else prompts.chat(state, self.view) for state in states]

    def rewards(self, problems: Sequence[Episode], replies: Sequence[Sequence[str]]) -> list[float]:
        return [one.reward(self.stakes.question_cost) for one in self._states(problems, replies)]

    def _states(self, episodes: Sequence[Episode], replies: Sequence[Sequence[str]]) -> list[State]:
        pairs = zip(episodes, replies, strict=True)
        return [State.of(episode, self.stakes, said) for episode, said in pairs]
