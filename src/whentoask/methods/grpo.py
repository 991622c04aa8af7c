"""Group-relative policy optimisation on the environment's reward, from the SFT model."""

from whentoask.core.step import Step
from whentoask.methods.sft import SftSettings, sft
from whentoask.planning.benchmark import Data, Feature, Look, Policy, Task
from whentoask.planning.jobs import Given
from whentoask.planning.method import Method
from whentoask.planning.workload import TURN_TOKENS, Usage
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
    usage = on_rewards(task.benchmark.as_played(data, task.model([start])), settings)
    return task.tuned_policy([start, job.costs(model=usage)])


def on_rewards(data: Data, settings: RewardTraining) -> Usage:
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
