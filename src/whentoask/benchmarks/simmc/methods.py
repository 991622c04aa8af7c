"""The game's prompting baselines, and the steps that evaluate a model or a critic in the game."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from whentoask.analysis.decisions import threshold_of
from whentoask.benchmarks.simmc.environment import GameTranscript, ReferenceGame, Turn
from whentoask.benchmarks.simmc.game import (
    ANSWER,
    ASK,
    GameEpisode,
    GameState,
    PromptConfig,
    RewardConfig,
    Rules,
    answer_action,
)
from whentoask.benchmarks.simmc.solvers import gold_moves
from whentoask.core.batches import resumable
from whentoask.core.files import Records
from whentoask.core.recording import Fields, Recorder, text_in, with_copies, without_copies
from whentoask.core.settings import Settings
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.rollout import Policy, rollout
from whentoask.methods.critics import Proposals
from whentoask.models.connect import connect
from whentoask.models.interface import (
    Chat,
    LanguageModel,
    Sampling,
    continue_from,
    first_words_by_scoring,
)
from whentoask.models.source import ModelSource
from whentoask.planning.arguments import ModelArgument
from whentoask.planning.benchmark import Feature, Method, PlotStyle, PolicySpec, Task
from whentoask.planning.workload import FREELY, Batches, Length, length_of

SURE = 0.6  # the authors' threshold on the likeliest candidate's probability


class ProcotSettings(Settings):
    max_new_tokens: PositiveInt
    reasoning_tokens: PositiveInt  # that it gets on top of `max_new_tokens`


def _prompted(task: Task, **arguments: int) -> PolicySpec:
    """The untrained model, with the instruction of the baseline that the task names."""
    baseline, model = task.arm.method, task.model()
    calls, turns = partial(_calls_of, baseline, model), STEERED.get(baseline, FREELY)
    return PolicySpec(model, arguments={"baseline": baseline} | arguments, calls=calls, turns=turns)


def _if_unsure(task: Task) -> PolicySpec | None:
    return _prompted(task) if task.model().folder else None  # scoring needs a tokenizer


def _procot(task: Task) -> PolicySpec:
    settings = task.settings.part(ProcotSettings)
    return _prompted(task, max_new_tokens=settings.max_new_tokens + settings.reasoning_tokens)


NEEDS = [Feature.CANDIDATES]
METHODS = [
    Method("no_instruction", PlotStyle("No instruction", "#EEDD88", 20), NEEDS, _prompted),
    Method("answer_at_once", PlotStyle("Told to answer", "#FFAABB", 30), NEEDS, _prompted),
    Method("one_question", PlotStyle("Told to ask once", "#99DDFF", 40), NEEDS, _prompted),
    Method("ask_if_unsure", PlotStyle("Ask if unsure", "#44BB99", 50), NEEDS, _if_unsure),
    Method(
        "procot", PlotStyle("ProCoT", "#BBCC33", 60), NEEDS, _procot, settings_kind=ProcotSettings
    ),
]


def predict(
    workspace: Workspace,
    model: ModelSource,
    baseline: str | None,
    episodes: Path,
    rules: Rules,
    view: PromptConfig,
    max_new_tokens: int,
    episodes_per_batch: int,
    tuning: Path | None = None,
) -> Statistics:
    """Evaluate a model as it is, or as a prompting `baseline` tells it to play.

    With `tuning` episodes, it asks where its score is above the threshold that is chosen on those.
    """
    game = _game_of(rules, view, baseline)
    policy = ModelPolicy(connect(model), Sampling(max_new_tokens), baseline)
    chosen = (
        _threshold(game, policy.scores, tuning, episodes_per_batch)
        if policy.model.can_steer
        else {}
    )
    count = _evaluate(workspace, game, replace(policy, **chosen), episodes, episodes_per_batch)
    return {"episodes": count, **chosen, **policy.model.describe()}


def predict_with_critic(
    workspace: Workspace,
    model: ModelSource,
    actor: ModelSource | None,
    critic: Path,
    proposals: Proposals,
    seed: int,
    cache: Path,
    episodes: Path,
    rules: Rules,
    view: PromptConfig,
    max_new_tokens: int,
    episodes_per_batch: int,
    tuning: Path | None = None,
) -> Statistics:
    """Evaluate the policy in which a critic chooses between a question and an answer.

    If its training kept its start, there is no critic, and the model plays as it is.
    """
    from whentoask.methods.critics.critic import Critic  # here, since planning needs no torch
    from whentoask.methods.critics.policy import CriticPolicy

    if not Critic.is_in(critic):
        common = episodes, rules, view, max_new_tokens, episodes_per_batch, tuning
        return predict(workspace, model, None, *common)
    game = _game_of(rules, view)
    chooser = CriticPolicy.load(game, model, actor, critic, proposals, seed, cache)
    backbone = chooser.inputs.backbone

    def scores(states: Sequence[GameState], _: Sequence[Chat]) -> list[float | None]:
        return [choice.score for choice in chooser.choose(states)]

    found = _threshold(game, scores, tuning, episodes_per_batch)

    def policy(states: Sequence[GameState], _: Sequence[Chat]) -> list[tuple[str, Turn]]:
        start = time.perf_counter() + backbone.seconds_saved
        choices = chooser.choose(states)
        seconds = (time.perf_counter() + backbone.seconds_saved - start) / len(states)
        turns = [
            Turn(
                said=chosen.text,
                seconds=seconds,
                tokens_read=choice.proposals[0].prompt_tokens,
                tokens_written=sum(len(one.logprobs or ()) for one in choice.proposals),
                ask_score=choice.score if state.may_ask else None,
                considered=[other.text for other in choice.proposals if other.text != chosen.text],
            )
            for state, choice in zip(states, choices, strict=True)
            for chosen in [choice.action(**found)]
        ]
        return [(turn.said, turn) for turn in turns]

    count = _evaluate(workspace, game, policy, episodes, episodes_per_batch)
    return {"episodes": count, **found, "hidden_states_computed": backbone.states_computed}


def _threshold(
    game: ReferenceGame,
    scores: Callable[[Sequence[GameState], Sequence[Chat]], Sequence[float | None]],
    tuning: Path | None,
    batch: int,
) -> dict[str, Any]:
    """Choose it on the states that the gold questions lead through, if there is one to choose."""
    moves = gold_moves(tuning, game.stakes) if tuning else []
    states = [(state, gold.startswith(ASK)) for state, gold in moves if state.may_ask]
    scored: list[tuple[float | None, bool]] = []
    for at in range(0, len(states), batch):
        some, labels = zip(*states[at : at + batch], strict=True)
        scored += zip(scores(some, [game.observe(one) or [] for one in some]), labels, strict=True)
    return {} if (threshold := threshold_of(scored)) is None else {"threshold": threshold}


def _evaluate(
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
                **_last_prompt(game, steps[-1].state),
            )
            for steps in rollout(game, policy, starts)
        ]

    records, out = Records(episodes, GameEpisode), workspace.out / "transcripts.jsonl"
    return resumable("Playing", records, episodes_per_batch, transcripts, workspace.scratch, out)


def _last_prompt(game: ReferenceGame, state: GameState) -> Fields:
    return {"replies": [one.reply or "" for one in state.exchanges], "chat": game.observe(state)}


class RecordedGames(Recorder):
    """The shopper is scripted, so the model's turns give all the rest."""

    kind, item_at, derived = GameTranscript, ("episode",), ("replies", "chat")
    episodes: Path
    rules: Rules
    view: PromptConfig
    baseline: str | None = None

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        return ((name, {}) for name in self._starts)

    def hidden(self, item: str, own: Fields, given: Fields) -> Fields:
        state, turns = self._starts[item], []
        for turn in own["turns"]:
            turns.append(without_copies(turn, text_in(self._game.observe(state))))
            state = state.after(turn["said"])
        return own | {"turns": turns}

    def revealed(self, item: str, own: Fields, given: Fields) -> Fields:
        state, turns = self._starts[item], []
        for turn in own["turns"]:
            turns.append(with_copies(turn, text_in(self._game.observe(state))))
            state = state.after(turns[-1]["said"])
        return own | {"turns": turns}

    def completed(self, item: str, record: Fields) -> Fields:
        said = (turn["said"] for turn in record["turns"][:-1])
        state = GameState.of(self._starts[item].episode, self.rules, said)
        return record | _last_prompt(self._game, state)

    @cached_property
    def _game(self) -> ReferenceGame:
        return _game_of(self.rules, self.view, self.baseline)

    @cached_property
    def _starts(self) -> dict[str, GameState]:
        return {start.item: start for start in self._game.starts(self.episodes, None)}


def _game_of(rules: Rules, view: PromptConfig, baseline: str | None = None) -> ReferenceGame:
    return ReferenceGame(stakes=RewardConfig(**dict(rules)), view=view, baseline=baseline)


@dataclass(frozen=True)
class ModelPolicy:
    """The policy that does whatever the model writes."""

    model: LanguageModel
    sampling: Sampling
    baseline: str | None = None
    threshold: float | None = None  # if it has one, its score decides whether it asks

    def __call__(
        self, states: Sequence[GameState], chats: Sequence[Chat]
    ) -> list[tuple[str, Turn]]:
        start = time.perf_counter()
        if self.baseline == "ask_if_unsure":
            turns = self._ask_if_unsure(states, chats)
        elif self.threshold is not None:
            turns = self._by_threshold(states, chats, self.threshold)
        else:
            openings = [self._opening(state) if self.model.can_steer else "" for state in states]
            turns = self._generate(chats, openings)
        for turn in turns:
            turn.seconds = (time.perf_counter() - start) / len(turns)
        is_unscored = self.threshold is None and not (self.baseline or states[0].exchanges)
        if is_unscored and self.model.can_steer:
            for turn, score in zip(turns, self.scores(states, chats), strict=True):
                turn.ask_score = score
        return [(turn.said, turn) for turn in turns]

    def scores(self, states: Sequence[GameState], chats: Sequence[Chat]) -> list[float | None]:
        """Return how ready it is to ask in each state."""
        if self.baseline == "ask_if_unsure":
            return [turn.ask_score for turn in self._ask_if_unsure(states, chats)]
        openings = first_words_by_scoring(self.model, chats, [ASK, ANSWER])
        return [asking - answering for asking, answering in openings]

    def _by_threshold(
        self, states: Sequence[GameState], chats: Sequence[Chat], threshold: float
    ) -> list[Turn]:
        scores: list[Any] = self.scores(states, chats)
        pairs = zip(states, scores, strict=True)
        openings = [
            ASK if state.may_ask and score > threshold else ANSWER for state, score in pairs
        ]
        turns = self._generate(chats, openings)
        for turn, score in zip(turns, scores, strict=True):
            turn.ask_score = score
        return turns

    def _opening(self, state: GameState) -> str:
        if self.baseline == "one_question":
            return ANSWER if state.exchanges else ASK
        return ANSWER if self.baseline == "answer_at_once" else ""

    def _ask_if_unsure(self, states: Sequence[GameState], chats: Sequence[Chat]) -> list[Turn]:
        # The question comes first, needed or not: scoring then finds the prompts already encoded.
        turns = self._generate(chats, [ASK] * len(chats))
        options = [[answer_action(one.id) for one in state.episode.candidates] for state in states]
        repeated = [chat for chat, answers in zip(chats, options, strict=True) for _ in answers]
        scores = iter(self.model.score(repeated, list(chain.from_iterable(options))))
        for state, turn, answers in zip(states, turns, options, strict=True):
            logprobs = {answer: sum(next(scores)) for answer in answers}
            best = max(logprobs, key=logprobs.__getitem__)
            confidence = 1 / sum(math.exp(other - logprobs[best]) for other in logprobs.values())
            turn.ask_score = 1 - confidence
            least = SURE if self.threshold is None else 1 - self.threshold
            if confidence >= least or not state.may_ask:
                turn.said, turn.considered, turn.capped = best, [turn.said], False
        return turns

    def _generate(self, chats: Sequence[Chat], openings: Sequence[str]) -> list[Turn]:
        return list(map(Turn.of, continue_from(self.model, chats, openings, self.sampling)))


# Estimates of cost. No result depends on them.

IN_ITS_OWN_WORDS, AFTER_REASONING = Length(6, 12), Length(20, 50)  # untuned, it writes sentences
# The turns of those that are given their first word, the last as in the reference run. With that
# word, any model keeps to the form.
STEERED = {"answer_at_once": (1,), "one_question": (1, 1), "ask_if_unsure": (1, 0.19, 0.06, 0.05)}
OPTION_TOKENS = 12  # of the answers that `ask_if_unsure` scores


def _calls_of(baseline: str, model: ModelArgument, plain: Batches) -> list[Batches]:
    length = AFTER_REASONING if baseline == "procot" else IN_ITS_OWN_WORDS
    calls = plain._replace(length=length if baseline in STEERED else length_of(model, length))
    return [calls, calls.scoring(OPTION_TOKENS)] if baseline == "ask_if_unsure" else [calls]
