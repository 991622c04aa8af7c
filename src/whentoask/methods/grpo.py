"""Group-relative policy optimisation on the environment's reward, from the SFT model."""

from whentoask.core.step import Step
from whentoask.methods.sft import SftSettings, sft
from whentoask.planning.benchmark import Feature, Look, Policy, Task
from whentoask.planning.jobs import Given
from whentoask.planning.method import Method
from whentoask.planning.workload import Usage
from whentoask.training.settings import RewardTraining

TRAIN = Step("train.grpo", 1, "whentoask.training.grpo:train")


class GrpoSettings(SftSettings):
    grpo: RewardTraining


def trained(task: Task, **reward: Given) -> Policy:
    """Train on the environment's reward, unless a user's `reward` is given."""
    settings, start = task.settings.grpo, sft(task)
    environment, data = task.benchmark.game(task)
    job = task.train(
        TRAIN,
        [start],
        environment=environment,
        records=data.file,
        at_most=data.at_most,
        settings=settings,
        **reward,
    )
    written = settings.epochs * settings.rollouts * data.items * data.reply_tokens
    learnt = settings.epochs * data.tokens + written
    # The longest rollout of a step holds up the others.
    at_once = max(settings.groups_per_step * data.items_per_group * settings.rollouts / 4, 1)
    job.costs(model=Usage(0, 2 * learnt, written, learnt, at_once))
    return task.tuned_policy([start, job])


METHODS = [
    GRPO := Method(
        "grpo",
        Look("GRPO", "#CC79A7", 100),
        [Feature.DEMONSTRATIONS, Feature.REWARD],
        trained,
        starts_from="sft",
        trains=True,
        settings_kind=GrpoSettings,
        check=lambda settings: settings.grpo.check_follows(settings.sft, "grpo"),
    )
]
