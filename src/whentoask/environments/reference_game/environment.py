"""The reference game for training on rewards: an episode's return weighs all of its turns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from whentoask.core.files import Records
from whentoask.environments.reference_game import prompts
from whentoask.environments.reference_game.episodes import Episode
from whentoask.environments.reference_game.game import State
from whentoask.environments.reference_game.rules import Stakes, View
from whentoask.models.interface import Chat
from whentoask.planning.audit import Auditable, Labelled
from whentoask.training.examples import Playable

# For estimates: the share of the games that reach each turn, if the player asks half of the time.
FREELY = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)


class ReferenceGame(Playable, Auditable):
    name, version = "reference_game", 2

    stakes: Stakes
    view: View

    @property
    def longest_episode(self) -> int:
        """The most turns of an episode: its questions, a warning and one more turn."""
        return self.stakes.max_questions + 2

    def problems(self, file: Path, at_most: int | None) -> list[tuple[str, Episode]]:
        return [(episode.id, episode) for episode in Records(file, Episode, at_most)]

    def labelled(self, file: Path) -> Iterator[Labelled]:
        for episode in Records(file, Episode):
            shown = prompts.chat(State.of(episode, self.stakes), self.view)[-1]["content"]
            yield Labelled(episode.id, episode.scene, shown, len(episode.candidates) > 1)

    def next_chat(self, problem: Episode, said: Sequence[str]) -> Chat | None:
        state = State.of(problem, self.stakes, said)
        return None if state.over else prompts.chat(state, self.view)

    def reward(self, problem: Episode, said: Sequence[str]) -> float:
        return State.of(problem, self.stakes, said).reward(self.stakes.question_cost)

    def asking(self, problem: Episode, said: Sequence[str]) -> tuple[int, bool]:
        return State.of(problem, self.stakes, said).questions, len(problem.candidates) > 1
