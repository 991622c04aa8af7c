"""Direct preference optimisation on the benchmark's own pairs, from the SFT model."""

from whentoask.core.step import Step
from whentoask.methods.sft import SftSettings, sft
from whentoask.planning.benchmark import Data, Feature, Look, Policy, Task
from whentoask.planning.jobs import Job
from whentoask.planning.method import Method
from whentoask.planning.workload import Usage
from whentoask.training.settings import PreferenceTraining

TRAIN = Step("train.dpo", 1, "whentoask.training.dpo:train")


class DpoSettings(SftSettings):
    dpo: PreferenceTraining


def train_on(task: Task, start: Job, pairs: Data) -> Policy:
    settings = task.settings.dpo
    job = task.train(TRAIN, [start], examples=pairs.file, settings=settings)
    rejected = pairs.items_per_group * sum(pairs.turns) * pairs.reply.mean
    said = pairs.exchange_tokens + rejected
    tokens = settings.epochs * pairs.learnt(settings.groups_per_step, said)
    return task.tuned_policy([start, job.costs(model=Usage(learnt=tokens, compared=tokens))])


def check_adapter(settings: DpoSettings) -> None:
    settings.dpo.check_follows(settings.sft, "dpo")


METHODS = [
    Method(
        "dpo",
        Look("DPO", "#009E73", 90),
        [Feature.DEMONSTRATIONS, Feature.PREFERENCES],
        lambda task: train_on(task, sft(task), task.benchmark.preferences(task)),
        starts_from="sft",
        trains=True,
        settings_kind=DpoSettings,
        check=check_adapter,
    )
]
