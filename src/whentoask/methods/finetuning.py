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
from whentoask.planning.workload import PreparedSplit
from whentoask.training.settings import DPOTrainingConfig, GRPOTrainingConfig, TrainingConfig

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
    task: Task, step: Step, start: Sequence[Job], settings: Settings, **arguments: Any
) -> Job:
    """Plan a job that trains the arm's model with its seed, from where `start` left it."""
    model = task.model(start).for_trainer(
        runs_inference=not isinstance(settings, TrainingConfig),
        samples_rollouts=isinstance(settings, GRPOTrainingConfig),
    )
    if isinstance(settings, GRPOTrainingConfig) and model.sampler and settings.tuning != "lora":
        raise UserError(
            f"models.{task.arm.model}: `vllm` can follow only an adapter through training, so "
            f"{task.arm.method} needs `tuning: lora`."
        )
    arguments |= {"model": model, "seed": task.arm.seed, "settings": settings}
    return task.planner.job(step, task.name, task.arm.labels | task.benchmark.labels, **arguments)


def train_sft(task: Task, examples: PreparedSplit, settings: TrainingConfig) -> Job:
    job = train(task, TRAIN_SFT, [], settings, examples=examples.file)
    return job.costs(model=costs.of_sft(examples, settings))


def sft_job(task: Task) -> Job:
    """The job that makes the SFT model, from which several other methods start."""
    sft = task if task.arm.method == "sft" else task.but(method="sft", variant="")
    return train_sft(sft, task.benchmark.demonstrations(task), task.settings.part(SftSettings).sft)


def train_dpo(task: Task, start: Job, pairs: PreparedSplit) -> PolicySpec:
    settings = task.settings.part(DpoSettings).dpo
    job = train(task, TRAIN_DPO, [start], settings, examples=pairs.file)
    return task.tuned_policy([start, job.costs(model=costs.of_dpo(pairs, settings))])


def train_grpo(task: Task, reward: KeyedArgument | None = None) -> PolicySpec:
    """Train on the environment's reward, unless a user's `reward` is given."""
    settings, start = task.settings.part(GrpoSettings).grpo, sft_job(task)
    environment, data = task.benchmark.rl_environment(task)
    episodes = {"environment": environment, "records": data.file, "at_most": data.at_most}
    job = train(task, TRAIN_GRPO, [start], settings, reward=reward, **episodes)
    usage = costs.of_grpo(data.as_played(task.model([start])), settings)
    return task.tuned_policy([start, job.costs(model=usage)])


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
