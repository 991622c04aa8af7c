"""The game's prompting baselines, and the steps that evaluate a model or a critic in the game."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from pydantic import PositiveInt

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
from whentoask.core.batches import resumable
from whentoask.core.files import Records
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
) -> Statistics:
    """Evaluate a model as it is, or as a prompting `baseline` tells it to play."""
    game = ReferenceGame(stakes=RewardConfig(**dict(rules)), view=view, baseline=baseline)
    policy = ModelPolicy(connect(model), Sampling(max_new_tokens), baseline)
    count = _evaluate(workspace, game, policy, episodes, episodes_per_batch)
    return {"episodes": count, **policy.model.describe()}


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

    count = _evaluate(workspace, game, policy, episodes, episodes_per_batch)
    return {"episodes": count, "hidden_states_computed": backbone.states_computed}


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
                replies=[exchange.reply or "" for exchange in steps[-1].state.exchanges],
                chat=steps[-1].chat,
            )
            for steps in rollout(game, policy, starts)
        ]

    records, out = Records(episodes, GameEpisode), workspace.out / "transcripts.jsonl"
    return resumable("Playing", records, episodes_per_batch, transcripts, workspace.scratch, out)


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
            turns = self._generate(chats, openings)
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
        turns = self._generate(chats, [ASK] * len(chats))
        options = [[answer_action(one.id) for one in state.episode.candidates] for state in states]
        repeated = [chat for chat, answers in zip(chats, options, strict=True) for _ in answers]
        scores = iter(self.model.score(repeated, list(chain.from_iterable(options))))
        for state, turn, answers in zip(states, turns, options, strict=True):
            logprobs = {answer: sum(next(scores)) for answer in answers}
            best = max(logprobs, key=logprobs.__getitem__)
            confidence = 1 / sum(math.exp(other - logprobs[best]) for other in logprobs.values())
            turn.ask_score = 1 - confidence
            if confidence >= SURE or not state.may_ask:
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
