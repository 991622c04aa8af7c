"""A listener: a vision-language model as it comes, or a small network that is trained here."""

from pydantic import Field, PositiveFloat, PositiveInt

from whentoask.core.schema import Settings
from whentoask.core.step import Step
from whentoask.planning.benchmark import Feature, Look, Policy, Task
from whentoask.planning.method import Method

LITERAL = "literal_listener"  # among `models`, though it has no entry and is trained from nothing
TRAIN = Step("train.literal_listener", 1, f"{__name__}.literal:train")
STEPS = {
    "listen": Step("predict.literal_listen", 1, f"{__name__}.literal:predict"),
    "follow_up": Step("predict.literal_follow_up", 1, f"{__name__}.literal:follow_up"),
}


class LiteralTraining(Settings):
    epochs: PositiveInt = 20
    learning_rate: PositiveFloat = 5e-3
    ask_below: float = Field(0.7, gt=0, le=1)


class ListenerSettings(Settings):
    literal_listener: LiteralTraining = LiteralTraining()


def _policy(task: Task) -> Policy:
    if task.arm.model != LITERAL:
        return Policy(task.planner.seeing_model(task.arm.model))
    settings = task.settings.literal_listener
    job = task.planner.job(
        TRAIN,
        LITERAL,
        task.arm.labels | {"method": "baseline"},
        rounds=task.benchmark.training(task).file,
        seed=task.arm.seed,
        epochs=settings.epochs,
        learning_rate=settings.learning_rate,
    )
    arguments = {"ask_below": settings.ask_below}
    return Policy(job.output(), trained=True, steps=STEPS, arguments=arguments)


METHODS = [
    Method(
        "listener",
        Look("Listener", "#4477AA", 235),
        [Feature.IMAGES],
        _policy,
        settings_kind=ListenerSettings,
    )
]
