"""Train the clarifier with DAPO, on information gain or on one of its two rivals."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from whentoask.benchmarks.taubench import prompts
from whentoask.benchmarks.taubench.data import Context
from whentoask.benchmarks.taubench.reward import (
    Exchange,
    Rater,
    answered,
    frozen_scorer,
    likelihoods,
)
from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.models.chat import format_of
from whentoask.models.connect import connect
from whentoask.models.interface import Chat
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import TrainableModel, fit
from whentoask.training.settings import GRPOTrainingConfig

Reward = Callable[[Sequence[Exchange]], list[float]]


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
) -> Statistics:
    """Train a clarifier with DAPO. Without a `scorer`, the policy scores its own questions."""
    frozen = frozen_scorer(scorer) if scorer else None
    user = connect(strict_user) if strict_user else None
    rater = Rater(connect(judge), is_noise=workspace.stand_ins) if judge else None
    plain = format_of(model.model_copy(update={"plain": True}))
    policy = TrainableModel(model, settings, seed)

    def reward(exchanges: Sequence[Exchange]) -> list[float]:
        if rater:
            return rater(exchanges)
        reader = frozen or LocalModel(policy.network, plain, policy.budget)
        found = likelihoods(reader, answered(user, exchanges))
        if method == "infogain":
            return [after - before for before, after in found]
        return [
            after if exchange.question else 0
            for exchange, (_, after) in zip(exchanges, found, strict=True)
        ]

    problems = [(context.id, context) for context in read_records(contexts, Context)]
    trainer = SharedGRPOTrainer(
        policy,
        OneQuestion(reward),
        problems,
        settings,
        workspace,
        asks=lambda said: prompts.question_in(said) is not None,
    )
    statistics = fit(trainer, policy, workspace)
    return statistics | ({"rated": rater.rated, "unrated": rater.unrated} if rater else {})


class OneQuestion:
    def __init__(self, reward: Reward) -> None:
        self.reward = reward

    def next_chats(
        self, problems: Sequence[Context], replies: Sequence[Sequence[str]]
    ) -> list[Chat | None]:
        pairs = zip(problems, replies, strict=True)
        return [
            None if said else prompts.clarifier_prompt(context.dialogue) for context, said in pairs
        ]

    def rewards(self, problems: Sequence[Context], replies: Sequence[Sequence[str]]) -> list[float]:
        questions = (prompts.question_in(said[0]) for said in replies)
        return self.reward(list(map(Exchange, problems, questions)))
