"""Clarifiers for an agent with tools (Deng et al.), and the two bounds that have no clarifier."""

import random
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Self

from pydantic import PositiveInt, model_validator

from whentoask.benchmarks.taubench import prompts
from whentoask.benchmarks.taubench.costs import ANSWER, answers, likelihoods, ratings
from whentoask.benchmarks.taubench.data import Context
from whentoask.benchmarks.taubench.reward import CATCH_ALL, TOPICS
from whentoask.core.files import read_records, write_records
from whentoask.core.settings import Settings
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.data.examples import Demonstration
from whentoask.methods import finetuning
from whentoask.methods.costs import of_grpo
from whentoask.methods.finetuning import train
from whentoask.planning.benchmark import Feature, Method, PlotStyle, PolicySpec, StudySettings, Task
from whentoask.planning.jobs import Job
from whentoask.planning.workload import VERDICT, Usage, length_of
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


def _taught(task: Task) -> list[Job]:
    """The job that teaches the reply format, if there is to be one."""
    settings = task.settings.part(ClarifierSettings)
    if not (
        (count := settings.lessons) and settings.sft and task.planner.trainable(task.arm.model)
    ):
        return []
    data = task.benchmark.training(task)
    job = task.planner.job(LESSONS, "lessons", contexts=data.file, count=count)
    lessons = data._replace(file=job.output("examples.jsonl"), items=count, turns=(1,))
    return [finetuning.train_sft(task.but(method="sft"), lessons, settings.sft)]


def _clarifier(task: Task, tuned: list[Job]) -> PolicySpec:
    sampling = task.settings.part(ClarifierSettings).dapo.model_dump(
        include={"max_new_tokens", "temperature"}
    )
    return PolicySpec(task.model(tuned), trained=bool(tuned), arguments=sampling)


def _with_dapo(task: Task) -> PolicySpec:
    settings, dapo, start = (
        task.settings.part(ClarifierSettings),
        task.settings.part(ClarifierSettings).dapo,
        _taught(task),
    )
    data, judged = task.benchmark.training(task), task.arm.method == "llm_judge"
    roles = {"scorer": not judged, "strict_user": not judged, "judge": judged}
    helpers = {
        role: task.planner.helper(getattr(settings, role) if needed else None)
        for role, needed in roles.items()
    }
    job = train(
        task, TRAIN, start, method=task.arm.method, contexts=data.file, settings=dapo, **helpers
    )
    length = partial(length_of, usual=ANSWER)
    data = data.as_played(task.model(start))
    usage, asks = of_grpo(data._replace(turns=(1,)), dapo), data.turns[1]
    (questions,) = usage.batches
    scoring = likelihoods(questions, asks)
    if not (judged or helpers["scorer"]):
        usage = usage._replace(batches=[questions, *scoring])
    job.costs(
        model=usage,
        scorer=Usage(scoring),
        strict_user=Usage([answers(questions, asks, length(helpers["strict_user"]))]),
        judge=Usage([ratings(questions, asks, length(helpers["judge"], usual=VERDICT))]),
    )
    return _clarifier(task, [*start, job])


def _has_judge(settings: StudySettings) -> None:
    if not settings.part(ClarifierSettings).judge:
        raise ValueError("`llm_judge` needs a `judge`")


_method = partial(Method, needs=[Feature.TOOLS], settings_kind=ClarifierSettings)
_trained = partial(_method, policy=_with_dapo, starts_from="untrained", trains=True)
METHODS = [
    _method(
        "no_clarifier", PlotStyle("No clarifier", "#994455", 290), policy=lambda _: PolicySpec(None)
    ),
    _method(
        "untrained",
        PlotStyle("Untrained clarifier", "#66CCEE", 300),
        policy=lambda task: _clarifier(task, _taught(task)),
    ),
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
    questions = [CATCH_ALL, *(topic.question for topic in TOPICS.values())]
    replies = list(
        islice(cycle([prompts.SILENCE] * 4 + list(map(prompts.asking, questions))), count)
    )
    random.Random(0).shuffle(replies)
    pairs = zip(replies, cycle(read_records(contexts, Context)))
    examples = [
        Demonstration(
            group=str(number), chat=prompts.clarifier_prompt(context.dialogue), reply=reply
        )
        for number, (reply, context) in enumerate(pairs)
    ]
    write_records(workspace.out / "examples.jsonl", examples)
    return {"examples": len(examples)}
