"""The reference game as an `Environment`: its prompts, a critic's features, and its evaluation."""

import math
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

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
    Move,
    PromptConfig,
    RewardConfig,
    parse_move,
)
from whentoask.core.batches import resumable
from whentoask.core.files import Records
from whentoask.core.step import Workspace
from whentoask.core.stored import Versioned
from whentoask.environments.rollout import Policy, rollout
from whentoask.models.interface import Chat, say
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
        return belief_features(state, None if action is None else parse_move(action))

    def labelled(self, file: Path) -> Iterator[Labelled]:
        for start in self.starts(file, None):
            shown = game_prompt(start, self.view)[-1]["content"]
            yield Labelled(start.episode.id, start.episode.scene, shown, start.should_ask)


def game_prompt(state: GameState, view: PromptConfig, instruction: str | None = None) -> Chat:
    instruction = (view.instruction or INSTRUCTION) if instruction is None else instruction
    beliefs = [*(exchange.before for exchange in state.exchanges), state.belief]
    messages = [say("system", instruction)] if instruction else []
    messages.append(say("user", f"{_scene(state.episode, view)}\n{_possible(beliefs[0])}"))
    for exchange, belief in zip(state.exchanges, beliefs[1:], strict=True):
        messages.append(say("assistant", exchange.said))
        messages.append(say("user", f"{exchange.reply}\n{_possible(belief)}"))
    return messages


def _scene(episode: GameEpisode, view: PromptConfig) -> str:
    speakers = ("Shopper", "Assistant")
    history = [f"{speakers[at % 2]}: {text}" for at, text in enumerate(episode.history)]
    shown = history[::-1][: view.history][::-1]
    ids = {candidate.id for candidate in episode.candidates}
    items = [
        _item(candidate, ids, view.positions) for candidate in episode.candidates[: view.described]
    ]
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


def belief_features(state: GameState, move: Move | None = None) -> list[float]:
    """Return BACE's features: the state's seven, a question's three, an answer's two, and which.

    With noise, 1/b is the top probability and log b the entropy.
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
    of_question, of_answer = [0.0] * 3, [0.0] * 2
    if move and move.asks:
        repeated = move.question in belief.asked
        heard = move.question in QUESTIONS and not repeated and state.may_ask
        left = belief.entropy_after(str(move.question)) if heard else belief.entropy
        of_question = [left / bits, move.question == VISUAL, repeated]
    elif move:
        chances = zip(state.episode.candidates, belief.probabilities, strict=True)
        chance = next((own for candidate, own in chances if candidate.id == move.choice), 0)
        of_answer = [chance > top - TIE, chance]
    return [
        float(feature)
        for feature in (*of_state, *of_question, *of_answer, bool(move and move.asks))
    ]


class Turn(BaseModel):
    said: str
    seconds: float = 0  # its share of its batch
    tokens_read: int | None = 0  # None where an endpoint does not say
    tokens_written: int | None = 0
    ask_score: float | None = None  # higher means readier to ask
    considered: list[str] = []  # moves that were written too, but not made
    capped: bool = Field(False, exclude_if=operator.not_)


class GameTranscript(Versioned):
    episode: str
    turns: list[Turn]
    replies: list[str]
    chat: list[dict[str, str]] | None  # the last prompt, which holds all the earlier ones


def evaluate(
    workspace: Workspace,
    game: ReferenceGame,
    policy: Policy[GameState, Turn],
    episodes: Path,
    episodes_per_batch: int,
) -> int:
    """Write the transcript of each episode, and return their number."""

    def transcripts(batch: Sequence[GameEpisode]) -> list[GameTranscript]:
        starts = [GameState.of(episode, game.stakes) for episode in batch]
        return [
            GameTranscript(
                episode=steps[-1].state.episode.id,
                turns=[step.info for step in steps],
                replies=[exchange.reply or "" for exchange in steps[-1].state.exchanges],
                chat=steps[-1].chat,
            )
            for steps in rollout(game, policy, starts)
        ]

    records, out = Records(episodes, GameEpisode), workspace.out / "transcripts.jsonl"
    return resumable("Playing", records, episodes_per_batch, transcripts, workspace.scratch, out)
