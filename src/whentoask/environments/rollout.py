"""The `Environment` protocol, and `rollout`, the one loop that plays episodes in an environment."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from whentoask.core.errors import UserError
from whentoask.core.step import Component
from whentoask.models.interface import Chat, say


class Episode(NamedTuple):
    """A finished episode, as a reward of the user's sees it."""

    messages: Chat  # the last prompt, and the reply to it
    replies: Sequence[str]  # all that the policy said
    questions: int  # how many of those asked
    should_ask: bool
    reward: float  # the benchmark's own


class Game(Protocol):
    """What GRPO plays. Both methods take many episodes at once, so that they can batch."""

    def next_chats(
        self, problems: Sequence[Any], replies: Sequence[Sequence[str]]
    ) -> Sequence[Chat | None]:
        """Given the policy's replies so far, the chat that it answers next, or None to end."""

    def rewards(self, problems: Sequence[Any], replies: Sequence[Sequence[str]]) -> Sequence[float]:
        """The reward of each finished episode."""


class Playable(Component):
    """An environment as a `Game`, for episodes that are cheap to follow one at a time."""

    @abstractmethod
    def problems(self, file: Path, at_most: int | None) -> list[tuple[str, Any]]:
        """The problems in the first records of a prepared split, each after its group."""

    @abstractmethod
    def next_chat(self, problem: Any, said: Sequence[str]) -> Chat | None:
        """The chat that the policy answers after saying this, or None if the episode is over."""

    @abstractmethod
    def reward(self, problem: Any, said: Sequence[str]) -> float:
        """The reward of a finished episode."""

    @abstractmethod
    def asking(self, problem: Any, said: Sequence[str]) -> tuple[int, bool]:
        """How many questions a finished episode asked, and whether it needed any."""

    @property
    def longest_episode(self) -> int | None:
        """The most turns that its rules allow, if they are to replace the trainer's limit."""
        return None

    def next_chats(
        self, problems: Sequence[Any], replies: Sequence[Sequence[str]]
    ) -> list[Chat | None]:
        return list(map(self.next_chat, problems, replies))

    def rewards(self, problems: Sequence[Any], replies: Sequence[Sequence[str]]) -> list[float]:
        return list(map(self.reward, problems, replies))


class Rewarded(NamedTuple):
    """A game with another reward."""

    game: Playable
    reward: Callable[[Episode], float]

    def next_chats(
        self, problems: Sequence[Any], replies: Sequence[Sequence[str]]
    ) -> list[Chat | None]:
        return self.game.next_chats(problems, replies)

    def rewards(self, problems: Sequence[Any], replies: Sequence[Sequence[str]]) -> list[float]:
        return list(map(self._earned, problems, replies))

    def _earned(self, problem: Any, said: Sequence[str]) -> float:
        messages = [*(self.game.next_chat(problem, said[:-1]) or ()), say("assistant", said[-1])]
        own = float(self.game.reward(problem, said))
        earned = self.reward(Episode(messages, said, *self.game.asking(problem, said), own))
        if not isinstance(earned, Real) or not math.isfinite(earned):
            raise UserError(f"A reward must be a finite number, and not {earned!r:.80}.")
        return float(earned)
