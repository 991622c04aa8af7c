"""Train the clarifier with DAPO, on information gain or on one of its two rivals."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from whentoask.benchmarks.taubench import reward
from whentoask.benchmarks.taubench.data import DialogueContext
from whentoask.core.files import Records
from whentoask.core.step import Statistics, Workspace
from whentoask.models.chat import format_of
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, LanguageModel
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import TrainableModel, fit
from whentoask.training.settings import GRPOTrainingConfig
from whentoask.training.snapshots import Development, Snapshots, train_and_keep_best


def train(
    workspace: Workspace,
    model: ModelSource,
    method: Literal["infogain", "likelihood_only", "llm_judge"],
    contexts: Path,
    scorer: ModelSource | None,
    strict_user: ModelSource | None,
    judge: ModelSource | None,
    settings: GRPOTrainingConfig,
    seed: int,
    development: Development | None = None,
) -> Statistics:
    """Train a clarifier with DAPO. Without a `scorer`, the policy scores its own questions.

    Its snapshots are then scored by the model that it started from, so that all have one measure.
    """
    frozen = reward.frozen_scorer(scorer) if scorer else None
    user = connect(strict_user) if strict_user else None
    rater = reward.JudgeReward(connect(judge), is_noise=workspace.stand_ins) if judge else None
    plain = format_of(model.model_copy(update={"plain": True}))
    by_likelihood = reward.information_gain if method == "infogain" else reward.likelihood_only

    def scored_by(reader: Callable[[], LanguageModel]) -> OneQuestion:
        def by_scorer(exchanges: Sequence[reward.ContextQA]) -> list[float]:
            return by_likelihood(frozen or reader(), reward.answered(user, exchanges))

        return OneQuestion(rater or by_scorer)

    def run(snapshots: Snapshots) -> Statistics:
        policy = TrainableModel(model, settings, seed)
        environment = scored_by(lambda: LocalModel(policy.network, plain, policy.budget))
        starts = environment.starts(contexts, None)
        trainer = SharedGRPOTrainer(
            policy, environment, starts, settings, workspace, logs_ask_rate=True
        )
        return fit(trainer, snapshots)

    if development:
        development.environment = scored_by(cache(partial(reward.frozen_scorer, model)))
    statistics = train_and_keep_best(workspace, model, settings, development, run)
    return statistics | ({"rated": rater.rated, "unrated": rater.unrated} if rater else {})


class ContextState(NamedTuple):
    context: DialogueContext
    action: str | None = None

    @property
    def group(self) -> str:
        return self.context.id

    @property
    def should_ask(self) -> bool:
        return reward.lacks_a_fact(self.context)

    @property
    def exchange(self) -> reward.ContextQA:
        return reward.ContextQA(self.context, reward.question_in(self.action or ""))

    @property
    def questions(self) -> int:
        return int(self.exchange.question is not None)

    @property
    def readable(self) -> bool:
        return reward.is_valid(self.action or "")


class OneQuestion(NamedTuple):
    """The `Environment` in which a clarifier reads a dialogue, and asks once or stays silent."""

    reward_of: Callable[[Sequence[reward.ContextQA]], list[float]]
    max_turns: int = 1

    def starts(self, split: Path, limit: int | None) -> list[ContextState]:
        return list(map(ContextState, Records(split, DialogueContext, limit)))

    def observe(self, state: ContextState) -> Chat | None:
        return reward.clarifier_prompt(state.context.dialogue) if state.action is None else None

    def step(self, states: Sequence[ContextState], actions: Sequence[str]) -> list[ContextState]:
        return list(map(ContextState, (state.context for state in states), actions))

    def rewards(self, states: Sequence[ContextState]) -> list[float]:
        return self.reward_of([state.exchange for state in states])
