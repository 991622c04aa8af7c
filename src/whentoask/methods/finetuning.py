"""SFT on a benchmark's demonstrations, then DPO on its pairs or GRPO on its reward."""

import math
from collections.abc import Sequence
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.settings import Settings
from whentoask.core.step import Step
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.benchmark import Feature, Method, PlotStyle, PolicySpec, PreparedSplit, Task
from whentoask.planning.jobs import Job
from whentoask.planning.workload import TURN_TOKENS, Usage
from whentoask.training.settings import DPOTrainingConfig, GRPOTrainingConfig, TrainingConfig

TRAIN_SFT = Step("train.sft", 1, "whentoask.training.sft:train")

TRAIN_DPO = Step("train.dpo", 1, "whentoask.training.dpo:train")

TRAIN_GRPO = Step("train.grpo", 1, "whentoask.training.grpo:train")


class SftSettings(Settings):
    sft: TrainingConfig


def train(task: Task, step: Step, start: Sequence[Job], /, **arguments: Any) -> Job:
    """Plan a job that trains the arm's model with its seed, from where `start` left it."""
    labels = task.arm.labels | task.benchmark.labels
    settings, seed = arguments.get("settings"), task.arm.seed
    model = task.model(start).for_trainer(
        runs_inference=not isinstance(settings, TrainingConfig),
        samples_rollouts=isinstance(settings, GRPOTrainingConfig),
    )
    if isinstance(settings, GRPOTrainingConfig) and model.sampler and settings.tuning != "lora":
        raise UserError(
            f"models.{task.arm.model}: `vllm` can follow only an adapter through training, so "
            f"{task.arm.method} needs `tuning: lora`."
        )
    return task.planner.job(step, task.name, labels, model=model, seed=seed, **arguments)


def train_sft(task: Task, examples: PreparedSplit, settings: TrainingConfig) -> Job:
    job = train(task, TRAIN_SFT, [], examples=examples.file, settings=settings)
    epochs, size = settings.epochs, settings.groups_per_step
    learnt = epochs * examples.learnt(size, examples.exchange_tokens)
    return job.costs(model=Usage(learnt=learnt, lessons=epochs * math.ceil(examples.groups / size)))


def sft_job(task: Task) -> Job:
    """The job that makes the SFT model, from which several other methods start."""
    variant = task.arm.variant * (task.arm.method == "sft")
    return train_sft(
        task.but(method="sft", variant=variant),
        task.benchmark.demonstrations(task),
        task.settings.sft,
    )


class DpoSettings(SftSettings):
    dpo: DPOTrainingConfig


def train_dpo(task: Task, start: Job, pairs: PreparedSplit) -> PolicySpec:
    settings = task.settings.dpo
    job = train(task, TRAIN_DPO, [start], examples=pairs.file, settings=settings)
    rejected = pairs.items_per_group * sum(pairs.turns) * pairs.reply.mean
    said = pairs.exchange_tokens + rejected
    tokens = settings.epochs * pairs.learnt(settings.groups_per_step, said)
    return task.tuned_policy([start, job.costs(model=Usage(learnt=tokens, compared=tokens))])


def check_dpo_adapter(settings: DpoSettings) -> None:
    settings.dpo.check_follows(settings.sft, "dpo")


class GrpoSettings(SftSettings):
    grpo: GRPOTrainingConfig


def train_grpo(task: Task, **reward: KeyedArgument) -> PolicySpec:
    """Train on the environment's reward, unless a user's `reward` is given."""
    settings, start = task.settings.grpo, sft_job(task)
    environment, data = task.benchmark.game(task)
    job = train(
        task,
        TRAIN_GRPO,
        [start],
        environment=environment,
        records=data.file,
        at_most=data.at_most,
        settings=settings,
        **reward,
    )
    usage = on_rewards(task.benchmark.as_played(data, task.model([start])), settings)
    return task.tuned_policy([start, job.costs(model=usage)])


def on_rewards(data: PreparedSplit, settings: GRPOTrainingConfig) -> Usage:
    """What it takes to play each step's rollouts and to learn from them, if no step is left out."""
    size, cap = settings.groups_per_step, settings.max_new_tokens
    first = data.batches(size, cap, settings.rollouts)
    rollouts = first._replace(times=settings.epochs * first.times).in_turns(data.turns)
    # Rollouts that began alike hear the same reply, so they go on sharing.
    replies = data.reply.in_a_tree(settings.rollouts, cap)
    heard = TURN_TOKENS * replies / data.reply.within(cap)
    said = data.items_per_group * (sum(data.turns) * (replies + heard) - heard)
    tokens = settings.epochs * data.learnt(size, said)
    # The reference model reads them too, and so does the policy before it makes several updates.
    readings = bool(settings.beta) + (settings.updates_per_batch > 1)
    return Usage(rollouts, settings.updates_per_batch * tokens, readings * tokens)


METHODS = [
    Method(
        "sft",
        PlotStyle("SFT", "#0072B2", 70),
        [Feature.DEMONSTRATIONS],
        lambda task: task.tuned_policy([sft_job(task)]),
        starts_from="base",
        trains=True,
        settings_kind=SftSettings,
    ),
    Method(
        "dpo",
        PlotStyle("DPO", "#009E73", 90),
        [Feature.DEMONSTRATIONS, Feature.PREFERENCES],
        lambda task: train_dpo(task, sft_job(task), task.benchmark.preferences(task)),
        starts_from="sft",
        trains=True,
        settings_kind=DpoSettings,
        check=check_dpo_adapter,
    ),
    GRPO := Method(
        "grpo",
        PlotStyle("GRPO", "#CC79A7", 100),
        [Feature.DEMONSTRATIONS, Feature.REWARD],
        train_grpo,
        starts_from="sft",
        trains=True,
        settings_kind=GrpoSettings,
        check=lambda settings: settings.grpo.check_follows(settings.sft, "grpo"),
    ),
]
