"""Clarifiers for an agent with tools (Deng et al.), and the two bounds that have no clarifier."""

import random
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Self

from pydantic import PositiveInt, model_validator

from whentoask.benchmarks.taubench import costs, reward
from whentoask.benchmarks.taubench.data import DialogueContext
from whentoask.core.files import read_records, write_records
from whentoask.core.settings import Settings
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.data.examples import Demonstration
from whentoask.methods.finetuning import train, train_sft
from whentoask.planning.benchmark import Feature, Method, PlotStyle, PolicySpec, StudySettings, Task
from whentoask.planning.jobs import Job
from whentoask.planning.workload import Usage
from whentoask.training.settings import GRPOTrainingConfig, TrainingConfig

LESSONS = Step("prepare.lessons", 1, f"{__name__}:write_lessons")
TRAIN = Step("train.dapo", 2, f"{__package__}.dapo:train")


class ClarifierSettings(Settings):
    lessons: PositiveInt | None = None  # examples of the reply format, taught first
    sft: TrainingConfig | None = None
    dapo: GRPOTrainingConfig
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


def _format_sft(task: Task) -> list[Job]:
    """Plan the job that teaches the reply format, if there is to be one."""
    settings = task.settings.part(ClarifierSettings)
    may_train = task.planner.trainable(task.arm.model) and not task.benchmark.alone
    if not (settings.lessons and settings.sft and may_train):
        return []
    contexts, count = task.benchmark.training(task), settings.lessons
    job = task.planner.job(LESSONS, "lessons", contexts=contexts.file, count=count)
    lessons = contexts._replace(file=job.output("examples.jsonl"), items=count, turns=(1,))
    # Its last step is kept, since a choice by the reward would be training on the reward.
    sft = settings.sft.model_copy(update={"snapshots": 0})
    return [train_sft(task.but(method="sft"), lessons, sft)]


def _untrained(task: Task) -> PolicySpec:
    start = _format_sft(task)
    return PolicySpec(task.model(start), trained=bool(start))


def _with_dapo(task: Task) -> PolicySpec:
    settings, method = task.settings.part(ClarifierSettings), task.arm.method
    start, contexts = _format_sft(task), task.benchmark.training(task)
    needed = ("judge",) if method == "llm_judge" else ("scorer", "strict_user")
    helpers = {
        role: task.planner.helper(getattr(settings, role) if role in needed else None)
        for role in ("scorer", "strict_user", "judge")
    }
    arguments: dict[str, Any] = {"method": method, "contexts": contexts.file, **helpers}
    job = train(task, TRAIN, start, settings.dapo, Usage(), **arguments)
    job.costs(**costs.of_dapo(job, contexts, settings.dapo))
    return task.tuned_policy([*start, job])


def _has_judge(settings: StudySettings) -> None:
    if not settings.part(ClarifierSettings).judge:
        raise ValueError("`llm_judge` needs a `judge`")


_method = partial(Method, needs=[Feature.TOOLS], settings_kind=ClarifierSettings)
_trained = partial(_method, policy=_with_dapo, starts_from="untrained", trains=True)
METHODS = [
    _method(
        "no_clarifier", PlotStyle("No clarifier", "#994455", 290), policy=lambda _: PolicySpec(None)
    ),
    _method("untrained", PlotStyle("Untrained clarifier", "#66CCEE", 300), policy=_untrained),
    _trained("likelihood_only", PlotStyle("Likelihood only", "#CCBB44", 310)),
    _trained("llm_judge", PlotStyle("Model as judge", "#AA3377", 320), check=_has_judge),
    _trained("infogain", PlotStyle("Trained clarifier", "#117733", 330)),
    _method(
        "full_intent",
        PlotStyle("Full intent", "#004488", 340),
        policy=lambda _: PolicySpec(None, arguments={"full_intent": True}),
    ),
]


def write_lessons(workspace: Workspace, contexts: Path, count: int) -> Statistics:
    """Write examples of the reply format alone: a reply has nothing to do with its context."""
    questions = [reward.CATCH_ALL, *(topic.question for topic in reward.TOPICS.values())]
    replies = list(islice(cycle([reward.SILENCE] * 4 + [*map(reward.asking, questions)]), count))
    random.Random(0).shuffle(replies)
    chats = (reward.clarifier_prompt(c.dialogue) for c in read_records(contexts, DialogueContext))
    examples = [
        Demonstration(group=str(number), chat=chat, reply=reply)
        for number, (reply, chat) in enumerate(zip(replies, cycle(chats)))
    ]
    write_records(workspace.out / "examples.jsonl", examples)
    return {"examples": len(examples)}
