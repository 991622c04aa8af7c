"""SFT on a benchmark's demonstrations, then DPO on its pairs or GRPO on its reward.

This module plans their jobs, and `whentoask.training` has the trainers. GRPO's reward is the
environment's: see `rewards` in a benchmark's environment.py, or in the class that it extends.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.settings import Settings
from whentoask.core.step import Step
from whentoask.methods import costs
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.benchmark import Feature, Method, PlotStyle, PolicySpec, StudySettings, Task
from whentoask.planning.jobs import Job
from whentoask.planning.workload import FLUENT_AFTER_UPDATES, PreparedSplit, Usage
from whentoask.training.settings import (
    EPISODES_SCORED_AT_ONCE,
    MOST_RECORDS_SCORED,
    DPOTrainingConfig,
    GRPOTrainingConfig,
    SnapshotConfig,
    TrainingConfig,
)

TRAIN_SFT = Step("train.sft", 1, "whentoask.training.sft:train")

TRAIN_DPO = Step("train.dpo", 1, "whentoask.training.dpo:train")

TRAIN_GRPO = Step("train.grpo", 1, "whentoask.training.grpo:train")


class SftSettings(Settings):
    sft: TrainingConfig


class DpoSettings(SftSettings):
    dpo: DPOTrainingConfig


class GrpoSettings(SftSettings):
    grpo: GRPOTrainingConfig


def train(
    task: Task,
    step: Step,
    start: Sequence[Job],
    settings: SnapshotConfig,
    usage: Usage,
    cost_of_scoring: costs.CostOfSnapshots = costs.of_snapshots,
    *,
    steps: int | None = None,
    **arguments: Any,
) -> Job:
    """Plan a job that trains the arm's model with its seed, from where `start` left it.

    Its snapshots are scored in the `environment` that it trains in, or else in the benchmark's.
    A training of few `steps` has no more snapshots than those, which only the estimate needs.
    """
    development = None
    if settings.snapshots and (fold := task.benchmark.development()):
        environment = arguments.get("environment", fold.environment)
        development = {"environment": environment, "records": fold.data.file}
        development |= {"max_new_tokens": fold.max_new_tokens, "balanced": fold.balanced}
        data = fold.data.first(MOST_RECORDS_SCORED)
        if usage.lessons < FLUENT_AFTER_UPDATES:
            data = data.as_played(task.model(start))
        first = data.batches(EPISODES_SCORED_AT_ONCE / data.items_per_group, fold.max_new_tokens)
        count = min(settings.snapshots, steps or settings.snapshots)
        scoring = cost_of_scoring(first, data.turns, count)
        usage = usage._replace(batches=[*usage.batches, *scoring])
    model = task.model(start).for_trainer(
        runs_inference=not isinstance(settings, TrainingConfig),
        samples_rollouts=isinstance(settings, GRPOTrainingConfig),
        scores_snapshots=bool(development),
    )
    if isinstance(settings, GRPOTrainingConfig) and model.sampler and settings.tuning != "lora":
        raise UserError(
            f"models.{task.arm.model}: `vllm` can follow only an adapter through training, so "
            f"{task.arm.method} needs `tuning: lora`."
        )
    arguments |= {"model": model, "seed": task.arm.seed, "settings": settings}
    arguments |= {"development": development} if development else {}
    labels = task.arm.labels | task.benchmark.labels
    return task.planner.job(step, task.name, labels, **arguments).costs(model=usage)


def train_sft(task: Task, examples: PreparedSplit, settings: TrainingConfig) -> Job:
    usage, steps = costs.of_sft(examples, settings), costs.steps_of(examples, settings)
    return train(task, TRAIN_SFT, [], settings, usage, steps=steps, examples=examples.file)


def sft_job(task: Task) -> Job:
    """The job that makes the SFT model, from which several other methods start."""
    sft = task if task.arm.method == "sft" else task.but(method="sft", variant="")
    return train_sft(sft, task.benchmark.demonstrations(task), task.settings.part(SftSettings).sft)


def train_dpo(task: Task, start: Job, pairs: PreparedSplit) -> PolicySpec:
    settings = task.settings.part(DpoSettings).dpo
    usage, steps = costs.of_dpo(pairs, settings), costs.steps_of(pairs, settings)
    job = train(task, TRAIN_DPO, [start], settings, usage, steps=steps, examples=pairs.file)
    return task.tuned_policy([start, job])


def train_grpo(task: Task, reward: KeyedArgument | None = None) -> PolicySpec:
    """Train on the environment's reward, unless a user's `reward` is given."""
    settings, start = task.settings.part(GrpoSettings).grpo, sft_job(task)
    environment, data = task.benchmark.rl_environment(task)
    episodes: dict[str, Any] = {"environment": environment, "records": data.file}
    episodes["at_most"] = data.at_most
    usage = costs.of_grpo(data.as_played(task.model([start])), settings)
    steps = costs.steps_of(data, settings)
    job = train(task, TRAIN_GRPO, [start], settings, usage, steps=steps, reward=reward, **episodes)
    return task.tuned_policy([start, job])


def check_follows_sft(name: str, settings: StudySettings) -> None:
    """Refuse settings by which the method of this name cannot go on training SFT's adapter."""
    getattr(settings, name).check_follows(settings.part(SftSettings).sft, name)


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
        check=partial(check_follows_sft, "dpo"),
    ),
    GRPO := Method(
        "grpo",
        PlotStyle("GRPO", "#CC79A7", 100),
        [Feature.DEMONSTRATIONS, Feature.REWARD],
        train_grpo,
        starts_from="sft",
        trains=True,
        settings_kind=GrpoSettings,
        check=partial(check_follows_sft, "grpo"),
    ),
]
