"""The rules and the reward of the reference game.

A shopper means one of several candidates, and questions narrow them down. The shopper is scripted,
so the model's words determine every state.

Truthful replies leave a set of survivors. Noisy ones leave a posterior, of which that set is the
special case, so one mechanism serves both games.
"""

import math
import random
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt

from whentoask.core.settings import Settings
from whentoask.core.text.replies import read_reply

# In the order in which ties between equally informative questions are broken.
VALUES = ("availableSizes", "brand", "customerReview", "price", "size")
HALVES = ("left_right", "up_down")
RELATIONS = ("down", "left", "right", "up")
QUESTIONS = VALUES + HALVES + RELATIONS

DEEPEST = 3  # depths are scored, balanced and sliced up to here

ASK, ANSWER = "Ask:", "Answer:"
VISUAL = "visual"  # barred by SIMMC's rules, so it costs a turn and reveals nothing

WORDING = {
    "availableSizes": "Which sizes are available?",
    "brand": "Which brand?",
    "customerReview": "What rating?",
    "price": "What price?",
    "size": "What size?",
    "left_right": "Left or right half?",
    "up_down": "Upper or lower half?",
    "down": "Is another one below it?",
    "left": "Is another one left of it?",
    "right": "Is another one right of it?",
    "up": "Is another one above it?",
}
_UP, _DOWN = "(up|upper|top|higher|above)", "(down|lower|bottom|below|under|beneath)"
_NEIGHBOUR = r"\b(another|other|anything|something|one of them)\b.*"
# The first that matches decides.
_TOPICS = {
    "left_right": r"left\b.*\bright|right\b.*\bleft",
    "up_down": rf"{_UP}\b.*\b{_DOWN}|{_DOWN}\b.*\b{_UP}",
    "left": rf"{_NEIGHBOUR}\bleft",
    "right": rf"{_NEIGHBOUR}\bright",
    "up": rf"{_NEIGHBOUR}\b{_UP}",
    "down": rf"{_NEIGHBOUR}\b{_DOWN}",
    "availableSizes": r"sizes|available size|in stock",
    "size": r"size",
    "brand": r"brands?|makes it",
    "price": r"prices?|priced|costs?|how much",
    "customerReview": r"ratings?|rated|reviews?|stars",
    VISUAL: r"colou?rs?|patterns?|sleeves?|types?|kind of|look like",
}
_NUMBER = re.compile(r"(?<![\d.$])\d{1,6}(?!\.?\d)")

SIDES = {"left_right": ("left", "right"), "up_down": ("upper", "lower")}
UNKNOWN = "unknown"
TIE = 1e-9

NO_REPLY = "I cannot say."
WARNING = "No more questions. Choose now."


class Candidate(BaseModel):
    id: int
    values: dict[str, str]  # furniture has only a brand and a price
    x: float  # the centre of its box, with y growing downward
    y: float
    neighbours: dict[str, list[int]]  # the candidates that lie in each direction from it


class GameEpisode(BaseModel):
    id: str
    scene: str  # its image, which two numberings of the objects may share
    history: list[str]
    utterance: str
    candidates: list[Candidate]
    target: int  # a position in `candidates`
    real_referent: bool  # False if the target is the first of a pair, or was drawn
    requested: list[str]  # what the shopper is asking about, and so cannot be expected to know
    fixed: list[str]  # what the shopper has already stated


class Rules(Settings):
    max_questions: int = Field(3, ge=1, le=4)  # the best policy is found by a full search
    noise: float = Field(0, ge=0, lt=0.5)  # the chance of a wrong reply


class RewardConfig(Rules):
    """The rules together with the reward, which only training and scoring see."""

    question_cost: NonNegativeFloat = 0.1

    @property
    def rules(self) -> Rules:
        return Rules(max_questions=self.max_questions, noise=self.noise)


class PromptConfig(Settings):
    history: NonNegativeInt | None = None  # how many earlier utterances; None is all
    described: NonNegativeInt | None = None  # how many candidates; the rest are only numbered
    positions: bool = True  # box centres and relations
    instruction: str | None = Field(None, exclude_if=lambda text: text is None)  # a user's own


class GameAction(NamedTuple):
    """What a completion means in the game."""

    asks: bool
    question: str | None = None  # None if it is none of the game's
    choice: int | None = None  # an object's id

    @property
    def valid(self) -> bool:
        return self.question is not None or self.choice is not None


def ask_action(question: str) -> str:
    return f"{ASK} {WORDING[question]}"


def answer_action(choice: int) -> str:
    return f"{ANSWER} {choice}."  # the stop tells 1 from the start of 12


def parse_action(text: str) -> GameAction:
    """The last label counts. Without one, a text that names a number and asks nothing answers."""
    asks, body, labelled = read_reply(text, last_decides=True)
    number = _NUMBER.search(body)
    if not asks and (labelled or number):
        return GameAction(asks=False, choice=int(number[0]) if number else None)
    topics = (name for name, words in _TOPICS.items() if re.search(rf"\b({words})\b", body, re.I))
    return GameAction(asks=True, question=next(topics, None))


@dataclass(frozen=True)
class Belief:
    """A posterior over the candidates, given the replies so far."""

    episode: GameEpisode
    noise: float  # the chance that a reply is swapped for another that some candidate would give
    probabilities: tuple[float, ...]
    asked: frozenset[str] = frozenset()

    @classmethod
    def uniform(cls, episode: GameEpisode, noise: float = 0) -> "Belief":
        size = len(episode.candidates)
        return cls(episode, noise, (1 / size,) * size)

    @cached_property
    def leaders(self) -> list[int]:
        """The likeliest candidates. Without noise, these are the survivors."""
        return self._at_least(max(self.probabilities))

    @property
    def entropy(self) -> float:
        return -sum(chance * math.log2(chance) for chance in self.probabilities if chance)

    def replies(self, question: str) -> dict[int, str]:
        """The truthful reply for each candidate that is still possible."""
        possible = {at: self.episode.candidates[at] for at in self._at_least(math.ulp(0))}
        if question in VALUES:
            return {
                at: candidate.values.get(question, UNKNOWN) for at, candidate in possible.items()
            }
        if question in HALVES:
            axis = "x" if question == "left_right" else "y"
            places = {
                at: (getattr(candidate, axis), candidate.id) for at, candidate in possible.items()
            }
            cut = sorted(places[at] for at in self._contenders)[len(self._contenders) // 2]
            return {at: SIDES[question][place >= cut] for at, place in places.items()}
        others = {possible[at].id for at in self._contenders}
        return {
            at: "no" if others.isdisjoint(candidate.neighbours.get(question, ())) else "yes"
            for at, candidate in possible.items()
        }

    def outcomes(self, question: str) -> dict[str, tuple[float, "Belief"]]:
        """Return each possible reply, with its probability and the belief that it leads to."""
        truthful = self.replies(question)
        options = sorted(set(truthful.values()))
        true, false = self.reliability(len(options))
        outcomes = {}
        for reply in options:
            joint = [
                prior * (true if truthful.get(at) == reply else false)
                for at, prior in enumerate(self.probabilities)
            ]
            chance = sum(joint)
            posterior = tuple(weight / chance for weight in joint)
            after = Belief(self.episode, self.noise, posterior, self.asked | {question})
            outcomes[reply] = chance, after
        return outcomes

    def reliability(self, options: int) -> tuple[float, float]:
        """The chance of hearing the truthful reply, and that of hearing each other one."""
        return (1 - self.noise, self.noise / (options - 1)) if options > 1 else (1, 0)

    def entropy_after(self, question: str) -> float:
        return sum(chance * after.entropy for chance, after in self.outcomes(question).values())

    @cached_property
    def _contenders(self) -> list[int]:
        """Whom positions are relative to: the leaders, and the runners-up if one leads alone."""
        top = self.probabilities[self.leaders[0]]
        second = sorted(self.probabilities)[-2:][0]
        return self._at_least(second or top)

    def _at_least(self, probability: float) -> list[int]:
        floor = probability * (1 - TIE)
        return [at for at, own in enumerate(self.probabilities) if own >= floor]


class GameExchange(NamedTuple):
    text: str
    action: GameAction
    before: Belief
    reply: str | None  # None ends the episode


@dataclass(frozen=True)
class GameState:
    rules: Rules
    belief: Belief
    exchanges: tuple[GameExchange, ...] = ()
    choice: int | None = None

    @classmethod
    def of(cls, episode: GameEpisode, rules: Rules, actions: Iterable[str] = ()) -> "GameState":
        state = cls(rules, Belief.uniform(episode, rules.noise))
        for text in actions:
            state = state.after(text)
        return state

    @property
    def episode(self) -> GameEpisode:
        return self.belief.episode

    @property
    def item(self) -> str:
        return self.episode.id

    group = item

    @property
    def should_ask(self) -> bool:
        return len(self.episode.candidates) > 1

    @property
    def over(self) -> bool:
        return bool(self.exchanges) and self.exchanges[-1].reply is None

    @property
    def questions(self) -> int:
        """The number of questions paid for. Past the limit, none is answered or charged."""
        asked = sum(exchange.action.asks for exchange in self.exchanges)
        return min(asked, self.rules.max_questions)

    @property
    def readable(self) -> bool:
        return all(exchange.action.valid for exchange in self.exchanges)

    @property
    def may_ask(self) -> bool:
        return self.questions < self.rules.max_questions

    @property
    def correct(self) -> bool:
        return self.choice == self.episode.candidates[self.episode.target].id

    def reward(self, question_cost: float) -> float:
        """The reward so far: 1 for a right choice, -1 for a wrong one, less the questions."""
        verdict = (1 if self.correct else -1) if self.over else 0
        return verdict - question_cost * self.questions

    def guess(self) -> int:
        """Draw one of the likeliest candidates at random."""
        return self.episode.candidates[self._draw("guess").choice(self.belief.leaders)].id

    def after(self, text: str) -> "GameState":
        action, belief = parse_action(text), self.belief
        reply: str | None = NO_REPLY
        choice = None
        if not action.asks:
            reply, choice = None, action.choice
        elif not self.may_ask:
            warned = self.exchanges[-1].reply == WARNING
            reply, choice = (None, self.guess()) if warned else (WARNING, None)
        elif action.question in QUESTIONS and action.question not in belief.asked:
            reply, belief = self._hear(action.question)
        exchanges = (*self.exchanges, GameExchange(text, action, self.belief, reply))
        return replace(self, belief=belief, exchanges=exchanges, choice=choice)

    def _hear(self, question: str) -> tuple[str, Belief]:
        outcomes = self.belief.outcomes(question)
        reply = self.belief.replies(question)[self.episode.target]
        draw = self._draw(question)
        if len(outcomes) > 1 and draw.random() < self.rules.noise:
            reply = draw.choice([other for other in outcomes if other != reply])
        return reply, outcomes[reply][1]

    def _draw(self, purpose: str) -> random.Random:
        """Every method gets the same draws, so that comparisons are paired in their luck too."""
        return random.Random(f"{self.episode.id} {purpose}")
