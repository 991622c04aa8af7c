"""The planning that all benchmarks with questions have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from whentoask.core.schema import Settings
from whentoask.core.step import Step
from whentoask.core.stored import Labels
from whentoask.environments.questions.environment import Player, Questions
from whentoask.environments.questions.users import STRICT
from whentoask.planning.benchmark import (
    Benchmark,
    Data,
    Feature,
    Manner,
    Policy,
    Run,
    Task,
    files_of,
)
from whentoask.planning.jobs import Given, Job
from whentoask.planning.workload import Usage

_STEPS = "whentoask.environments.questions.steps"
PREDICT = Step("predict.questions", 1, f"{_STEPS}:predict")
DEMONSTRATIONS = Step("prepare.demonstrations", 1, f"{_STEPS}:demonstrations")
JUDGE = Step("predict.judge", 2, "whentoask.environments.questions.judge:judge")
PREFERENCES = Step("prepare.preferences", 1, f"{_STEPS}:preferences")

TEMPLATE_TOKENS = 60  # that an instruction adds to each prompt


class PromptSettings(Settings):
    prompts: dict[str, str] = Field(default_factory=dict)  # in place of the benchmark's own


class QuestionBenchmark(Benchmark):
    has = frozenset(Feature) - {Feature.CANDIDATES, Feature.IMAGES, Feature.TOOLS}
    turns: ClassVar[float] = 1  # how many replies a model writes for each question, for estimates

    outcome: ClassVar[str]  # "module:function" that scores one transcript of another program's

    environment_kind: ClassVar[type[Questions]]

    environment: Questions
    teacher: Questions  # the same, with the weights that examples are given
    records_to_pair: int | None  # how many training records DPO gets. None is all.
    records_to_play: int | None  # and how many GRPO gets

    @abstractmethod
    def split(self, name: str, dataset: str) -> Data:
        """The `train`, `dev` or `test` items. `dataset` says which, if there are several tests."""

    @classmethod
    def manner(cls, settings: Mapping[str, Any], dataset: str) -> Manner:
        return cls.environment_kind(prompts=settings.get("prompts", {})).manner

    def user_named(self, name: str | None) -> dict[str, Any] | None:
        return None if name == STRICT else self.planner.helper(name)

    def demonstrations(self, task: Task) -> Data:
        return self._examples(DEMONSTRATIONS, self.teacher, self.training(task))

    def preferences(self, task: Task) -> Data:
        return self.pairs(self.environment, self.training(task, self.records_to_pair))

    def pairs(self, environment: Questions, data: Data) -> Data:
        return self._examples(PREFERENCES, environment, data)

    def game(self, task: Task) -> tuple[Questions, Data]:
        return self.environment, self.training(task, self.records_to_play)

    def predict(
        self, name: str, labels: Labels, policy: Policy, sets: Mapping[str, Data], **changes: Any
    ) -> Job:
        """Plan one job that writes `<set>.jsonl` for each set."""
        arguments = {
            "environment": self.environment,
            "player": player_of(policy),
            "model": policy.model,
            "user": None,
            "sets": files_of(sets),
            "at_most": None,
            "max_new_tokens": self.settings.max_new_tokens,
            "batch": self.batch,
            **policy.arguments,
            **changes,
        }
        replies = read = written = sent = 0.0
        for data in sets.values():
            share = min((arguments["at_most"] or data.items) * data.items_per_group / data.items, 1)
            count = share * data.items * (self.turns - 1 + policy.replies)
            replies, written = replies + count, written + count * data.reply_tokens
            read += share * data.tokens * (1 + self.turns) / 2
            sent += count * (TEMPLATE_TOKENS + data.tokens * data.items_per_group / data.items)
        usage = Usage(replies, read, written, at_once=self.batch * data.items_per_group, sent=sent)
        return self.planner.job(
            policy.steps.get("predict", PREDICT), name, labels, **arguments
        ).costs(model=usage)

    def run(self, task: Task, policy: Policy, sets: dict[str, Given], tuning: Given | None) -> Run:
        """The arguments of a `runs.Run`."""
        player = player_of(policy)
        return task.arm.labels | {
            "environment": self.environment,
            "player": player,
            "sets": sets,
            "tuning": tuning if player.tunes else None,
            "lends": task.options.get("lends", False),
        }

    def judged(self, name: str, transcripts: Given, data: Data) -> Given | None:
        """Plan the judge's verdicts on the final answers, if the settings name a judge."""
        if not (judge := self.planner.helper(self.settings.judge)):
            return None
        given = {"model": judge, "environment": self.environment, "transcripts": transcripts}
        job, answers = self.planner.job(JUDGE, f"judge_{name}", **given), 2 * data.items
        return job.costs(model=Usage(answers, answers * 80, answers)).output("judgements.jsonl")

    def _examples(self, step: Step, environment: Questions, data: Data) -> Data:
        name = step.name.removeprefix("prepare.")
        identity = environment.identity | {
            "is": f"{environment.name}@{environment.examples_version}"
        }
        teacher = Given(environment.packed, identity)
        job = self.planner.job(step, name, environment=teacher, records=data.file)
        return data._replace(file=job.output("examples.jsonl"))


def player_of(policy: Policy) -> Player:
    assert isinstance(policy.player, Player | None)
    return policy.player or Player()
