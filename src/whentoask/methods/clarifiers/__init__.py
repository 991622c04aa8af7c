"""Clarifiers for an agent with tools (Deng et al.), and the two bounds that have no clarifier."""

from functools import partial
from typing import Any, Self

from pydantic import PositiveInt, model_validator

from whentoask.core.schema import Settings
from whentoask.core.step import Step
from whentoask.environments.clarifier import workload
from whentoask.methods import grpo, sft
from whentoask.planning.benchmark import Feature, Look, Policy, Task
from whentoask.planning.jobs import Job
from whentoask.planning.method import Method
from whentoask.planning.workload import VERDICT, Usage
from whentoask.training.settings import RewardTraining, Training

LESSONS = Step("prepare.lessons", 1, f"{__name__}.lessons:write")
TRAIN = Step("train.dapo", 2, f"{__name__}.dapo:train")


class ClarifierSettings(Settings):
    lessons: PositiveInt | None = None  # examples of the reply format, taught first
    sft: Training | None = None
    dapo: RewardTraining
    scorer: str | None = None  # in training; None is the policy itself
    strict_user: str | None = None  # None is the rule
    judge: str | None = None

    @model_validator(mode="after")
    def _can_teach(self) -> Self:
        if self.lessons:
            if not self.sft:
                raise ValueError("`lessons` needs `sft`")
            self.dapo.check_follows(self.sft, "dapo")
        return self


def _taught(task: Task) -> list[Job]:
    """The job that teaches the reply format, if there is to be one."""
    count = task.settings.lessons
    if not (count and task.planner.trainable(task.arm.model)):
        return []
    data = task.benchmark.training(task)
    job = task.planner.job(LESSONS, "lessons", contexts=data.file, count=count)
    lessons = data._replace(file=job.output("examples.jsonl"), items=count, turns=(1,))
    return [sft.train_on(task.but(method="sft"), lessons, task.settings.sft)]


def _clarifier(task: Task, tuned: list[Job]) -> Policy:
    sampling = task.settings.dapo.model_dump(include={"max_new_tokens", "temperature"})
    return Policy(task.model(tuned), trained=bool(tuned), arguments=sampling)


def _with_dapo(task: Task) -> Policy:
    settings, dapo, start = task.settings, task.settings.dapo, _taught(task)
    data, judged = task.benchmark.training(task), task.arm.method == "llm_judge"
    roles = {"scorer": not judged, "strict_user": not judged, "judge": judged}
    helpers = {
        role: task.planner.helper(getattr(settings, role) if needed else None)
        for role, needed in roles.items()
    }
    job = task.train(
        TRAIN, start, method=task.arm.method, contexts=data.file, settings=dapo, **helpers
    )
    length = partial(task.benchmark.length, usual=workload.ANSWER)
    data = task.benchmark.as_played(data, task.model(start))
    usage, asks = grpo.on_rewards(data._replace(turns=(1,)), dapo), data.turns[1]
    (questions,) = usage.batches
    scoring = workload.likelihoods(questions, asks)
    if not (judged or helpers["scorer"]):
        usage = usage._replace(batches=[questions, *scoring])
    job.costs(
        model=usage,
        scorer=Usage(scoring),
        strict_user=Usage([workload.answers(questions, asks, length(helpers["strict_user"]))]),
        judge=Usage([workload.ratings(questions, asks, length(helpers["judge"], usual=VERDICT))]),
    )
    return _clarifier(task, [*start, job])


def _has_judge(settings: Any) -> None:
    if not settings.judge:
        raise ValueError("`llm_judge` needs a `judge`")


_method = partial(Method, needs=[Feature.TOOLS], settings_kind=ClarifierSettings)
_trained = partial(_method, policy=_with_dapo, starts_from="untrained", trains=True)
METHODS = [
    _method("no_clarifier", Look("No clarifier", "#994455", 290), policy=lambda _: Policy(None)),
    _method(
        "untrained",
        Look("Untrained clarifier", "#66CCEE", 300),
        policy=lambda task: _clarifier(task, _taught(task)),
    ),
    _trained("likelihood_only", Look("Likelihood only", "#CCBB44", 310)),
    _trained("llm_judge", Look("Model as judge", "#AA3377", 320), check=_has_judge),
    _trained("infogain", Look("Trained clarifier", "#117733", 330)),
    _method(
        "full_intent",
        Look("Full intent", "#004488", 340),
        policy=lambda _: Policy(None, arguments={"full_intent": True}),
    ),
]
