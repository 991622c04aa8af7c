"""The reference game as an `Environment`: its prompts, a critic's features, and its evaluation."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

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
    Rules,
)
from whentoask.core.batches import resumable
from whentoask.core.files import Records
from whentoask.core.step import Workspace
from whentoask.core.stored import Versioned
from whentoask.environments.rollout import Playable
from whentoask.models.interface import Chat, say
from whentoask.planning.audit import Auditable, Labelled

# For estimates: the share of the games that reach each turn, if the player asks half of the time.
FREELY = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)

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

WIDTH = 13  # the state's seven, then a question's three and an answer's two, and which it is


class ReferenceGame(Playable, Auditable):
    name, version = "reference_game", 2

    stakes: RewardConfig
    view: PromptConfig

    @property
    def longest_episode(self) -> int:
        """The most turns of an episode: its questions, a warning and one more turn."""
        return self.stakes.max_questions + 2

    def problems(self, file: Path, at_most: int | None) -> list[tuple[str, GameEpisode]]:
        return [(episode.id, episode) for episode in Records(file, GameEpisode, at_most)]

    def labelled(self, file: Path) -> Iterator[Labelled]:
        for episode in Records(file, GameEpisode):
            shown = game_prompt(GameState.of(episode, self.stakes), self.view)[-1]["content"]
            yield Labelled(episode.id, episode.scene, shown, len(episode.candidates) > 1)

    def next_chat(self, problem: GameEpisode, said: Sequence[str]) -> Chat | None:
        state = GameState.of(problem, self.stakes, said)
        return None if state.over else game_prompt(state, self.view)

    def reward(self, problem: GameEpisode, said: Sequence[str]) -> float:
        return GameState.of(problem, self.stakes, said).reward(self.stakes.question_cost)

    def asking(self, problem: GameEpisode, said: Sequence[str]) -> tuple[int, bool]:
        return GameState.of(problem, self.stakes, said).questions, len(problem.candidates) > 1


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


def features(state: GameState, move: Move | None = None) -> list[float]:
    """Return the belief features of a state, or of a move in it."""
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


def features_without_a_belief(has_asked: bool, asks: bool) -> list[float]:
    """Where the readings are not listed, their number would give the label away."""
    return [0, 0, 0, float(has_asked), float(not has_asked), *[0] * (WIDTH - 6), float(asks)]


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


Player = Callable[[Sequence[GameState]], Sequence[Turn]]


def play(player: Player, starts: Sequence[GameState]) -> list[list[tuple[GameState, Turn]]]:
    """Play from each start, and return every state with the turn that was taken in it."""
    paths: list[list[tuple[GameState, Turn]]] = [[] for _ in starts]
    live = dict(enumerate(starts))
    while live := {at: state for at, state in live.items() if not state.over}:
        for (at, state), turn in zip(live.items(), player(list(live.values())), strict=True):
            paths[at].append((state, turn))
            live[at] = state.after(turn.said)
    return paths


def evaluate(
    workspace: Workspace,
    player: Player,
    shown: Callable[[GameState], Chat],
    episodes: Path,
    rules: Rules,
    episodes_per_batch: int,
) -> int:
    def transcripts(batch: Sequence[GameEpisode]) -> list[GameTranscript]:
        paths = play(player, [GameState.of(episode, rules) for episode in batch])
        return [transcript(path, shown(path[-1][0])) for path in paths]

    return resumable(
        "Playing",
        Records(episodes, GameEpisode),
        episodes_per_batch,
        transcripts,
        workspace.scratch,
        workspace.out / "transcripts.jsonl",
    )


def transcript(path: Sequence[tuple[GameState, Turn]], chat: Chat | None = None) -> GameTranscript:
    last = path[-1][0]
    return GameTranscript(
        episode=last.episode.id,
        turns=[turn for _, turn in path],
        replies=[exchange.reply or "" for exchange in last.exchanges],
        chat=chat,
    )
