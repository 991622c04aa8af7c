"""A state of the game. The shopper is scripted, so the model's words determine all of it."""

import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from whentoask.environments.reference_game.belief import Belief
from whentoask.environments.reference_game.episodes import QUESTIONS, Episode
from whentoask.environments.reference_game.moves import Move, parse
from whentoask.environments.reference_game.rules import Rules

NO_REPLY = "I cannot say."
WARNING = "No more questions. Choose now."


class Exchange(NamedTuple):
    said: str
    move: Move
    before: Belief
    reply: str | None  # None ends the episode


@dataclass(frozen=True)
class State:
    rules: Rules
    belief: Belief
    exchanges: tuple[Exchange, ...] = ()
    choice: int | None = None

    @classmethod
    def of(cls, episode: Episode, rules: Rules, said: Iterable[str] = ()) -> "State":
        state = cls(rules, Belief.uniform(episode, rules.noise))
        for text in said:
            state = state.after(text)
        return state

    @property
    def episode(self) -> Episode:
        return self.belief.episode

    @property
    def over(self) -> bool:
        return bool(self.exchanges) and self.exchanges[-1].reply is None

    @property
    def questions(self) -> int:
        """The number of questions that were paid for.

        Past the limit, none is answered or charged.
        """
        return min(sum(exchange.move.asks for exchange in self.exchanges), self.rules.max_questions)

    @property
    def may_ask(self) -> bool:
        return self.questions < self.rules.max_questions

    @property
    def correct(self) -> bool:
        return self.choice == self.episode.candidates[self.episode.target].id

    def reward(self, question_cost: float) -> float:
        """Earned so far."""
        verdict = (1 if self.correct else -1) if self.over else 0
        return verdict - question_cost * self.questions

    def guess(self) -> int:
        """Draw one of the likeliest candidates at random."""
        return self.episode.candidates[self._draw("guess").choice(self.belief.leaders)].id

    def after(self, said: str) -> "State":
        move, belief = parse(said), self.belief
        reply: str | None = NO_REPLY
        choice = None
        if not move.asks:
            reply, choice = None, move.choice
        elif not self.may_ask:
            warned = self.exchanges[-1].reply == WARNING
            reply, choice = (None, self.guess()) if warned else (WARNING, None)
        elif move.question in QUESTIONS and move.question not in belief.asked:
            reply, belief = self._hear(move.question)
        exchanges = (*self.exchanges, Exchange(said, move, self.belief, reply))
        return replace(self, belief=belief, exchanges=exchanges, choice=choice)

    def _hear(self, question: str) -> tuple[str, Belief]:
        outcomes = self.belief.outcomes(question)
        reply = self.belief.replies(question)[self.episode.target]
        draw = self._draw(question)
        if len(outcomes) > 1 and draw.random() < self.rules.noise:
            reply = draw.choice([other for other in outcomes if other != reply])
        return reply, outcomes[reply][1]

    def _draw(self, purpose: str) -> random.Random:
        """The same for every method, so that comparisons are paired in their luck too."""
        return random.Random(f"{self.episode.id} {purpose}")
