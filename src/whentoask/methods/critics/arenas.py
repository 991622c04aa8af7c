"""Where a critic learns: in the reference game, or in the two steps of a benchmark's questions."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from whentoask.benchmarks.simmc.environment import features, features_without_a_belief, game_prompt
from whentoask.benchmarks.simmc.game import (
    ANSWER,
    ASK,
    GameEpisode,
    GameState,
    PromptConfig,
    RewardConfig,
    Rules,
    parse_move,
)
from whentoask.core.files import read_records
from whentoask.core.text.replies import read_reply
from whentoask.data import records
from whentoask.data.records import PosedQuery
from whentoask.environments.qa.clarify_then_answer import ClarifyThenAnswer
from whentoask.models.interface import Chat, say

NO_REPLY = "I cannot say."


class Arena(Protocol):
    """Its states say if they are `over` and if one `may_ask`, and give the state `after` a move."""

    @property
    def openings(self) -> tuple[str, str]:
        """How a question begins, and an answer."""

    def starts(self, file: Path, at_most: int | None) -> Sequence[Any]:
        """The first state of each episode of a prepared split."""

    def chat(self, state: Any) -> Chat: ...

    def features(self, state: Any, said: str | None) -> list[float]:
        """What a critic reads besides the hidden states, of a move or of the state itself."""

    def reward(self, state: Any) -> float:
        """What has been earned so far."""

    def is_settled(self, state: Any) -> bool:
        """Whether no question is needed. The warm start balances the two kinds."""


class GameArena(NamedTuple):
    rules: Rules
    view: PromptConfig
    question_cost: float = 0

    @property
    def openings(self) -> tuple[str, str]:
        return ASK, ANSWER

    def starts(self, file: Path, at_most: int | None) -> list[GameState]:
        return [
            GameState.of(one, self.rules)
            for one in islice(read_records(file, GameEpisode), at_most)
        ]

    def chat(self, state: GameState) -> Chat:
        return game_prompt(state, self.view)

    def features(self, state: GameState, said: str | None) -> list[float]:
        return features(state, None if said is None else parse_move(said))

    def reward(self, state: GameState) -> float:
        return state.reward(self.question_cost)

    def is_settled(self, state: GameState) -> bool:
        return len(state.belief.leaders) == 1


class Exchange(NamedTuple):
    """A state of the two steps. A second turn follows any question, even one without a reply."""

    posed: PosedQuery
    said: tuple[str, ...] = ()

    @property
    def may_ask(self) -> bool:
        return not self.said

    @property
    def over(self) -> bool:
        return bool(self.said) and (len(self.said) > 1 or not read_reply(self.said[0]).asks)

    def after(self, said: str) -> "Exchange":
        return Exchange(self.posed, (*self.said, said))


class TwoStepArena(NamedTuple):
    environment: ClarifyThenAnswer

    @property
    def openings(self) -> tuple[str, str]:
        return records.ASK, records.ANSWER

    def starts(self, file: Path, at_most: int | None) -> list[Exchange]:
        return [Exchange(posed) for _, posed in self.environment.problems(file, at_most)]

    def chat(self, state: Exchange) -> Chat:
        unanswered = [
            *state.posed.chat,
            say("assistant", "".join(state.said)),
            say("user", NO_REPLY),
        ]
        return self.environment.next_chat(*state) or unanswered

    def features(self, state: Exchange, said: str | None) -> list[float]:
        asks = said is not None and read_reply(said).asks
        return features_without_a_belief(has_asked=not state.may_ask, asks=asks)

    def reward(self, state: Exchange) -> float:
        goes_on = state.over and self.environment.next_chat(state.posed, state.said[:1])
        return state.over and self.environment.reward(
            state.posed, state.said[: 2 if goes_on else 1]
        )

    def is_settled(self, state: Exchange) -> bool:
        return not (state.may_ask and state.posed.query.clarification)


def arena_of(
    stakes: RewardConfig | None, view: PromptConfig | None, environment: ClarifyThenAnswer | None
) -> Arena:
    if environment:
        return TwoStepArena(environment)
    assert stakes and view
    return GameArena(stakes.rules, view, stakes.question_cost)
