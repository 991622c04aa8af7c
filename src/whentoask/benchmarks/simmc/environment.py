"""The reference game as an `Environment`: its prompts, BACE's features, and what is stored."""

import math
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, Field

from whentoask.benchmarks.simmc.game import (
    ANSWER,
    ASK,
    QUESTIONS,
    TIE,
    VISUAL,
    Belief,
    Candidate,
    GameEpisode,
    GameState,
    PromptConfig,
    RewardConfig,
    parse_action,
)
from whentoask.core.files import Records
from whentoask.core.stored import Versioned
from whentoask.models.interface import Chat, Completion, say
from whentoask.planning.audit import Auditable, Labelled

_TASK = (
    "A shopper means one of the numbered items. Each is listed with its sizes in stock, brand, "
    "rating, price and size."
)
_CHOOSE = f'To choose, write "{ANSWER} " and its number.'
_QUESTION = (
    f'To ask, write "{ASK} " and one question: about one of those values, whether it is in the '
    "left or right half, whether it is in the upper or lower half, or whether another one is left "
    "of, right of, above or below it. Do not ask how it looks."
)
INSTRUCTION = f"{_TASK} {_CHOOSE} {_QUESTION} Choose rightly, with as few questions as you can."
# The prompting baselines. Those that have a fixed first word are also given it, where they can be.
INSTRUCTIONS = {
    "no_instruction": "",
    "answer_at_once": f"{_TASK} {_CHOOSE} Choose at once, and never ask.",
    "one_question": f"{_TASK} {_QUESTION} Ask exactly once, and then choose. {_CHOOSE}",
    "ask_if_unsure": INSTRUCTION,
    "procot": f"{INSTRUCTION} First say in a sentence whether the request is ambiguous, and why. "
    "Then put your move on a new line.",
}


class ReferenceGame(Auditable):
    """A `CriticEnvironment` over `GameState`, which holds the rules and the reward."""

    name, version = "reference_game", 2
    openings: ClassVar[tuple[str, str]] = ASK, ANSWER

    stakes: RewardConfig
    view: PromptConfig
    baseline: str | None = None  # whose instruction replaces the usual one

    @property
    def max_turns(self) -> int:
        """An episode has at most its questions, a warning and one more turn."""
        return self.stakes.max_questions + 2

    def starts(self, split: Path, limit: int | None) -> list[GameState]:
        return [GameState.of(one, self.stakes) for one in Records(split, GameEpisode, limit)]

    def observe(self, state: GameState) -> Chat | None:
        instruction = INSTRUCTIONS[self.baseline] if self.baseline else None
        return None if state.over else game_prompt(state, self.view, instruction)

    def step(self, states: Sequence[GameState], actions: Sequence[str]) -> list[GameState]:
        return list(map(GameState.after, states, actions))

    def rewards(self, states: Sequence[GameState]) -> list[float]:
        return list(map(self.earned, states))

    def earned(self, state: GameState) -> float:
        return state.reward(self.stakes.question_cost)

    def may_ask(self, state: GameState) -> bool:
        return state.may_ask and not state.over

    def is_settled(self, state: GameState) -> bool:
        return len(state.belief.leaders) == 1

    def belief_features(self, state: GameState, action: str | None) -> list[float]:
        """Return BACE's features: 7 of the state, 3 of a question, 2 of an answer, 1 for asking.

        The paper states them for b surviving candidates. With noise, the top probability stands
        for 1/b, and the entropy for log b.
        """
        belief, size = state.belief, len(state.episode.candidates)
        bits, top = math.log2(max(size, 2)), max(belief.probabilities)
        used = state.questions / state.rules.max_questions
        of_state = [
            2**belief.entropy / size,
            belief.entropy / bits,
            top,
            used,
            1 - used,
            top > 1 - TIE,
            len(belief.asked) / len(QUESTIONS),
        ]
        of_question, of_answer, asks = [0.0] * 3, [0.0] * 2, False
        if action is not None:
            asks, question, choice = parse_action(action)
            if asks:
                repeated = question in belief.asked
                heard = question in QUESTIONS and not repeated and state.may_ask
                left = belief.entropy_after(str(question)) if heard else belief.entropy
                of_question = [left / bits, question == VISUAL, repeated]
            else:
                chances = zip(state.episode.candidates, belief.probabilities, strict=True)
                chance = next((own for candidate, own in chances if candidate.id == choice), 0)
                of_answer = [chance > top - TIE, chance]
        return list(map(float, [*of_state, *of_question, *of_answer, asks]))

    def labelled(self, file: Path) -> Iterator[Labelled]:
        for start in self.starts(file, None):
            shown = game_prompt(start, self.view)[-1]["content"]
            yield Labelled(start.episode.id, start.episode.scene, shown, start.should_ask)


def game_prompt(state: GameState, config: PromptConfig, instruction: str | None = None) -> Chat:
    instruction = (config.instruction or INSTRUCTION) if instruction is None else instruction
    beliefs = [*(exchange.before for exchange in state.exchanges), state.belief]
    messages = [say("system", instruction)] if instruction else []
    messages.append(say("user", f"{_scene(state.episode, config)}\n{_possible(beliefs[0])}"))
    for exchange, belief in zip(state.exchanges, beliefs[1:], strict=True):
        messages.append(say("assistant", exchange.text))
        messages.append(say("user", f"{exchange.reply}\n{_possible(belief)}"))
    return messages


def _scene(episode: GameEpisode, config: PromptConfig) -> str:
    speakers = ("Shopper", "Assistant")
    history = [f"{speakers[at % 2]}: {text}" for at, text in enumerate(episode.history)]
    shown = history[::-1][: config.history][::-1]
    ids = {candidate.id for candidate in episode.candidates}
    described = episode.candidates[: config.described]
    items = [_item(candidate, ids, config.positions) for candidate in described]
    return "\n".join([*shown, f"Shopper: {episode.utterance}", *items])


def _item(candidate: Candidate, ids: set[int], with_position: bool) -> str:
    facts = list(candidate.values.values())
    if with_position:
        facts.append(f"at ({candidate.x:.0f}, {candidate.y:.0f})")
        for way, others in candidate.neighbours.items():
            if among := sorted(ids.intersection(others)):
                facts.append(f"{way}: {' '.join(map(str, among))}")
    return f"{candidate.id}: {', '.join(facts)}"


def _possible(belief: Belief) -> str:
    return "Possible: " + " ".join(str(belief.episode.candidates[at].id) for at in belief.leaders)


class Turn(BaseModel):
    said: str
    seconds: float = 0  # its share of its batch
    tokens_read: int | None = 0  # None where an endpoint does not say
    tokens_written: int | None = 0
    ask_score: float | None = None  # higher means readier to ask
    considered: list[str] = []  # actions that were written too, but not made
    capped: bool = Field(False, exclude_if=operator.not_)

    @classmethod
    def of(cls, completion: Completion) -> Self:
        return cls(
            said=completion.text,
            tokens_read=completion.prompt_tokens,
            tokens_written=None if completion.logprobs is None else len(completion.logprobs),
            capped=not completion.finished,
        )


class GameTranscript(Versioned):
    episode: str
    turns: list[Turn]
    replies: list[str]
    chat: list[dict[str, str]] | None  # the last prompt, which holds all the earlier ones
