"""Supervised fine-tuning on the benchmark's own demonstrations."""

import math

from whentoask.core.schema import Settings
from whentoask.core.step import Step
from whentoask.planning.benchmark import Data, Feature, Look, Task
from whentoask.planning.jobs import Job
from whentoask.planning.method import Method
from whentoask.planning.workload import Usage
from whentoask.training.settings import Training

TRAIN = Step("train.sft", 1, "whentoask.training.sft:train")


class SftSettings(Settings):
    sft: Training


def train_on(task: Task, examples: Data, settings: Training) -> Job:
    job = task.train(TRAIN, [], examples=examples.file, settings=settings)
    epochs, size = settings.epochs, settings.groups_per_step
    learnt = epochs * examples.learnt(size, examples.exchange_tokens)
    return job.costs(model=Usage(learnt=learnt, lessons=epochs * math.ceil(examples.groups / size)))


def sft(task: Task) -> Job:
    """The job that makes the SFT model, from which several other methods start."""
    variant = task.arm.variant * (task.arm.method == "sft")
    return train_on(
        task.but(method="sft", variant=variant),
        task.benchmark.demonstrations(task),
        task.settings.sft,
    )


METHODS = [
    Method(
        "sft",
        Look("SFT", "#0072B2", 70),
        [Feature.DEMONSTRATIONS],
        lambda task: task.tuned_policy([sft(task)]),
        starts_from="base",
        trains=True,
        settings_kind=SftSettings,
    )
]
