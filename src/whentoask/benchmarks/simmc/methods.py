"""How a model plays the reference game: as it is told by a prompting baseline, or as it likes."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import PositiveInt

from whentoask.benchmarks.simmc.environment import ReferenceGame, Turn, evaluate
from whentoask.benchmarks.simmc.game import (
    ANSWER,
    ASK,
    GameState,
    PromptConfig,
    RewardConfig,
    Rules,
    answer_move,
)
from whentoask.core.settings import Settings
from whentoask.core.step import Statistics, Workspace
from whentoask.methods.critics import Proposals
from whentoask.models.connect import connect
from whentoask.models.interface import (
    Chat,
    Completion,
    LanguageModel,
    Sampling,
    continue_from,
    first_words_by_scoring,
)
from whentoask.models.source import ModelSource
from whentoask.planning.benchmark import Feature, Method, PlotStyle, PolicySpec, Task
from whentoask.planning.workload import FREELY, Batches, Length, length_of

# For estimates. A model that was not tuned asks in whole sentences.
IN_ITS_OWN_WORDS, AFTER_REASONING = Length(6, 12), Length(20, 50)
# The turns of those that are given their first word, the last as in the reference run. With that
# word, any model keeps to the form.
STEERED = {"answer_at_once": (1,), "one_question": (1, 1), "ask_if_unsure": (1, 0.19, 0.06, 0.05)}
OPTION_TOKENS = 12  # of the answers that `ask_if_unsure` scores

SURE = 0.6  # the authors' threshold on the likeliest candidate's probability


class ProcotSettings(Settings):
    max_new_tokens: PositiveInt
    reasoning_tokens: PositiveInt  # that it gets on top of `max_new_tokens`


def _told(task: Task, length: Length = IN_ITS_OWN_WORDS, **arguments: int) -> PolicySpec:
    method, model = task.arm.method, task.model()
    if method not in STEERED:
        length = length_of(model, length)

    def calls(plain: Batches) -> list[Batches]:
        moves = plain._replace(length=length)
        return [moves, moves.scoring(OPTION_TOKENS)] if method == "ask_if_unsure" else [moves]

    turns = STEERED.get(method, FREELY)
    return PolicySpec(model, arguments={"baseline": method, **arguments}, calls=calls, turns=turns)


def _ask_if_unsure(task: Task) -> PolicySpec | None:
    return _told(task) if task.model().folder else None  # scoring needs a tokenizer


def _procot(task: Task) -> PolicySpec:
    settings = task.settings.part(ProcotSettings)
    cap = settings.max_new_tokens + settings.reasoning_tokens
    return _told(task, AFTER_REASONING, max_new_tokens=cap)


_method = partial(Method, needs=[Feature.CANDIDATES])
METHODS = [
    _method("no_instruction", PlotStyle("No instruction", "#EEDD88", 20), policy=_told),
    _method("answer_at_once", PlotStyle("Told to answer", "#FFAABB", 30), policy=_told),
    _method("one_question", PlotStyle("Told to ask once", "#99DDFF", 40), policy=_told),
    _method("ask_if_unsure", PlotStyle("Ask if unsure", "#44BB99", 50), policy=_ask_if_unsure),
    _method(
        "procot", PlotStyle("ProCoT", "#BBCC33", 60), policy=_procot, settings_kind=ProcotSettings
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
) -> Statistics:
    """Evaluate a model as it is, or as a prompting `baseline` tells it to play."""
    game = ReferenceGame(stakes=RewardConfig(**dict(rules)), view=view, baseline=baseline)
    policy = ModelPolicy(connect(model), Sampling(max_new_tokens), baseline)
    played = evaluate(workspace, game, policy, episodes, episodes_per_batch)
    return {"episodes": played, **policy.model.describe()}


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
    episodes_per_batch: int,
) -> Statistics:
    """Evaluate the policy in which a critic chooses between a question and an answer."""
    from whentoask.methods.critics.policy import CriticPolicy  # here, since planning needs no torch

    game = ReferenceGame(stakes=RewardConfig(**dict(rules)), view=view)
    chooser = CriticPolicy.load(game, model, actor, critic, proposals, seed, cache)
    backbone = chooser.inputs.backbone

    def policy(states: Sequence[GameState], _: Sequence[Chat]) -> list[tuple[str, Turn]]:
        start = time.perf_counter() + backbone.seconds_saved
        choices = chooser.choose(states)
        seconds = (time.perf_counter() + backbone.seconds_saved - start) / len(states)
        turns = [
            Turn(
                said=chosen.text,
                seconds=seconds,
                tokens_read=proposed[0].prompt_tokens,
                tokens_written=sum(len(completion.logprobs or ()) for completion in proposed),
                ask_score=asking - answering if state.may_ask else None,
                considered=[other.text for other in proposed if other.text != chosen.text],
            )
            for state, (chosen, asking, answering, proposed) in zip(states, choices, strict=True)
        ]
        return [(turn.said, turn) for turn in turns]

    played = evaluate(workspace, game, policy, episodes, episodes_per_batch)
    return {"episodes": played, "hidden_states_computed": backbone.states_computed}


@dataclass(frozen=True)
class ModelPolicy:
    """The policy that does whatever the model writes."""

    model: LanguageModel
    sampling: Sampling
    baseline: str | None = None

    def __call__(
        self, states: Sequence[GameState], chats: Sequence[Chat]
    ) -> list[tuple[str, Turn]]:
        start = time.perf_counter()
        if self.baseline == "ask_if_unsure":
            turns = self._ask_if_unsure(states, chats)
        else:
            openings = [self._opening(state) if self.model.can_steer else "" for state in states]
            turns = list(map(_turn, continue_from(self.model, chats, openings, self.sampling)))
        for turn in turns:
            turn.seconds = (time.perf_counter() - start) / len(turns)
        if not self.baseline and self.model.can_steer and not states[0].exchanges:
            scores = first_words_by_scoring(self.model, chats, [ASK, ANSWER])
            for turn, (asking, answering) in zip(turns, scores, strict=True):
                turn.ask_score = asking - answering
        return [(turn.said, turn) for turn in turns]

    def _opening(self, state: GameState) -> str:
        if self.baseline == "one_question":
            return ANSWER if state.exchanges else ASK
        return ANSWER if self.baseline == "answer_at_once" else ""

    def _ask_if_unsure(self, states: Sequence[GameState], chats: Sequence[Chat]) -> list[Turn]:
        # The question comes first, needed or not: scoring then finds the prompts already encoded.
        turns = list(
            map(_turn, continue_from(self.model, chats, [ASK] * len(chats), self.sampling))
        )
        options = [
            [answer_move(candidate.id) for candidate in state.episode.candidates]
            for state in states
        ]
        repeated = [chat for chat, answers in zip(chats, options, strict=True) for _ in answers]
        scores = iter(
            self.model.score(repeated, [answer for answers in options for answer in answers])
        )
        for state, turn, answers in zip(states, turns, options, strict=True):
            logprobs = {answer: sum(next(scores)) for answer in answers}
            best = max(logprobs, key=logprobs.__getitem__)
            confidence = 1 / sum(
                math.exp(logprob - logprobs[best]) for logprob in logprobs.values()
            )
            turn.ask_score = 1 - confidence
            if confidence >= SURE or not state.may_ask:
                turn.said, turn.considered, turn.capped = best, [turn.said], False
        return turns


def _turn(completion: Completion) -> Turn:
    written = None if completion.logprobs is None else len(completion.logprobs)
    return Turn(
        said=completion.text,
        tokens_read=completion.prompt_tokens,
        tokens_written=written,
        capped=not completion.finished,
    )
