"""What all benchmarks of questions share: their jobs, and the steps that those jobs run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from pydantic import Field, PositiveInt

from whentoask.core.batches import resumable
from whentoask.core.files import Records, read_records, write_records
from whentoask.core.outcomes import Outcome, score_runs
from whentoask.core.plugin_files import reference_to, resolve
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.core.stored import Arm, Labels
from whentoask.data.examples import UNTRAINED
from whentoask.data.predictions import Prediction
from whentoask.environments.playable import Playable, PlayableSettings
from whentoask.environments.qa.environment import (
    Decision,
    EvalModels,
    QAEnvironment,
    QAPolicy,
    QARun,
)
from whentoask.environments.qa.judge import ANSWERS_PER_BATCH, CASES, JUDGE_CAP, VERDICTS
from whentoask.environments.qa.users import STRICT, USER_CAP
from whentoask.models.connect import connect
from whentoask.models.interface import Completion, Sampling
from whentoask.models.source import ModelSource
from whentoask.planning.arguments import KeyedArgument, ModelArgument
from whentoask.planning.benchmark import (
    DevelopmentFold,
    Feature,
    PolicySpec,
    PromptFormat,
    RunArguments,
    Task,
)
from whentoask.planning.jobs import Job
from whentoask.planning.workload import (
    USER_REPLY,
    VERDICT,
    Batches,
    PreparedSplit,
    Usage,
    files_of,
    length_of,
)

RECORDER = f"{__package__}.environment:RecordedAnswers"
PREDICT = Step("predict.questions", 1, f"{__name__}:predict", RECORDER)
DEMONSTRATIONS = Step("prepare.demonstrations", 1, f"{__name__}:demonstrations")
JUDGE = Step(
    "predict.judge", 3, f"{__package__}.judge:judge", f"{__package__}.judge:RecordedVerdicts"
)
JUDGE_CHECK = Step(
    "predict.judge_check", 2, f"{__package__}.judge:check", f"{__package__}.judge:RecordedCheck"
)
PREFERENCES = Step("prepare.preferences", 1, f"{__name__}:preferences")
SCORE_ALONE = Step("score.alone", 1, f"{__name__}:score_alone")


class QASettings(PlayableSettings):
    prompts: dict[str, str] = Field(default_factory=dict)  # in place of the benchmark's own
    max_new_tokens: PositiveInt


class Lends(NamedTuple):
    """A task's option: whether the trivial policies speak this arm's words."""

    lends: bool = False


Kind = TypeVar("Kind", bound=QASettings, covariant=True)


class QABenchmark(Playable[Kind]):
    """A benchmark whose episodes are played in a `QAEnvironment`."""

    has = frozenset(Feature) - {Feature.CANDIDATES, Feature.IMAGES, Feature.TOOLS}
    scored_tokens: ClassVar[float] = 4  # of the openings that show how ready a model is to ask
    run_kind: ClassVar[type[QARun]]  # which scores its transcripts
    environment_kind: ClassVar[type[QAEnvironment]]

    environment: QAEnvironment
    teacher: QAEnvironment  # the same, with the weights that examples are given
    judge: str | None = None  # the model that grades final answers
    records_to_pair: int | None  # how many training records DPO gets. None is all.
    records_to_play: int | None  # and how many GRPO gets

    @classmethod
    def prompt_format(cls, settings: Mapping[str, Any], dataset: str) -> PromptFormat:
        return cls.environment_kind(prompts=settings.get("prompts", {})).prompt_format

    def for_ask_rate(self) -> KeyedArgument | None:
        """The training split, whose labels give the rate of `random_ask`, if there is one."""
        return self.split("train", self.name).file

    @property
    def replied(self) -> float:
        """The share of the items at which the data has a reply to a request, for estimates."""
        return 1

    def tuning_split(self) -> PreparedSplit:
        """The items on which snapshots and thresholds are chosen."""
        return self.split("dev", self.name)

    def development(self) -> DevelopmentFold:
        cap = self.settings.max_new_tokens
        return DevelopmentFold(self.environment, self.tuning_split(), cap, balanced=True)

    def calibrates(self, task: Task, policy: PolicySpec) -> bool:
        """A policy that decides for its model has a threshold of its own, or no score."""
        return type(qa_policy_of(policy)) is QAPolicy and super().calibrates(task, policy)

    def tunes(self, task: Task, policy: PolicySpec) -> bool:
        """Whether a threshold is to be chosen for a policy, which then plays the `tuning_split`."""
        return qa_policy_of(policy).tunes or self.calibrates(task, policy)

    def known_answers(self) -> list[PreparedSplit]:
        """The splits on which a judge is checked. Later ones only make up the numbers."""
        return [self.split(name, self.name) for name in ("test", "train")]

    def user_named(self, name: str | None) -> ModelArgument | None:
        return None if name == STRICT else self.planner.helper(name)

    def demonstrations(self, task: Task) -> PreparedSplit:
        return self.demonstrations_of(self.training(task))

    def preferences(self, task: Task) -> PreparedSplit:
        return self.preferences_of(self.training(task, self.records_to_pair))

    def demonstrations_of(self, data: PreparedSplit) -> PreparedSplit:
        return self._examples(DEMONSTRATIONS, self.teacher, data)

    def preferences_of(self, data: PreparedSplit) -> PreparedSplit:
        return self.pairs(self.environment, data)

    def pairs(self, environment: QAEnvironment, data: PreparedSplit) -> PreparedSplit:
        return self._examples(PREFERENCES, environment, data)

    def rl_environment(self, task: Task) -> tuple[QAEnvironment, PreparedSplit]:
        return self.environment, self.training(task, self.records_to_play)

    def predict(
        self,
        name: str,
        labels: Labels,
        policy: PolicySpec,
        sets: Mapping[str, PreparedSplit],
        **changes: Any,
    ) -> Job:
        """Plan one job that writes `<set>.jsonl` for each set."""
        arguments = {
            "environment": self.environment,
            "policy": qa_policy_of(policy),
            "model": policy.model,
            "user": None,
            "sets": files_of(sets),
            "at_most": None,
            "max_new_tokens": self.settings.max_new_tokens,
            "batch": self.batch,
            **policy.arguments,
            **changes,
        }
        step = policy.step or PREDICT
        workloads = [_calls_to_predict(self, policy, data, arguments) for data in sets.values()]
        return self.planner.job(step, name, labels, **arguments).costs(
            model=Usage([batches for model, _ in workloads for batches in model]),
            user=Usage([batches for _, user in workloads for batches in user]),
        )

    def run(
        self,
        task: Task,
        policy: PolicySpec,
        sets: dict[str, KeyedArgument],
        tuning: KeyedArgument | None,
    ) -> RunArguments:
        """The arguments of a `QARun`."""
        return task.arm.labels | {
            "environment": self.environment,
            "policy": qa_policy_of(policy),
            "sets": sets,
            "tuning": tuning if self.tunes(task, policy) else None,
            "lends": task.option(Lends).lends,
        }

    def score_alone(self, runs: list[RunArguments]) -> Job:
        return self.planner.job(
            SCORE_ALONE, "outcomes", kind=reference_to(self.run_kind), runs=runs
        )

    def outcome_of(
        self, arm: Arm, dataset: str, start: Any, turns: Sequence[Completion]
    ) -> Outcome:
        texts: dict[str, Any] = dict(
            zip(("output", "answer"), (turn.text for turn in turns), strict=False)
        )
        given = Prediction(id=start.item, capped=not all(turn.finished for turn in turns), **texts)
        return self.outcome_of_prediction(arm, dataset, start, given)

    def outcome_of_prediction(
        self, arm: Arm, dataset: str, start: Any, given: Prediction
    ) -> Outcome:
        run = self.run_kind(**arm.labels, environment=self.environment, sets={})
        transcript = self.environment.transcribed(start, given)
        return run.outcome(dataset, transcript, Decision(given.asked, given.ask_score))

    def judged(
        self, name: str, transcripts: KeyedArgument, data: PreparedSplit
    ) -> KeyedArgument | None:
        """Plan the judge's verdicts on the final answers, if the settings name a judge.

        Whatever reads them rests on the judge's check too.
        """
        if not (judge := self.planner.helper(self.judge)):
            return None
        check = self._checked(judge).output()
        given = {"model": judge, "environment": self.environment, "transcripts": transcripts}
        job = self.planner.job(JUDGE, f"judge_{name}", **given)
        verdicts = job.costs(model=_cost_of_judging(judge, data, data.items)).output(VERDICTS)
        identity = [verdicts.identity, check.identity]
        return KeyedArgument(verdicts.value, identity, verdicts.needs + check.needs)

    def _checked(self, judge: ModelArgument) -> Job:
        """Plan the judge's trial on known answers, which comes before the study's costly work."""
        splits = self.known_answers()
        labels: Labels = {"step": "judge_check", "judge": judge.name, "judged": self.name}
        records = [data.file for data in splits]
        given = {"model": judge, "environment": self.environment, "records": records}
        job = self.planner.job(JUDGE_CHECK, f"judge_check_{self.name}", labels, **given)
        self.planner.checks.add(job)
        queries = min(sum(data.items for data in splits), CASES)
        return job.costs(model=_cost_of_judging(judge, splits[0], queries))

    def _examples(
        self, step: Step, environment: QAEnvironment, data: PreparedSplit
    ) -> PreparedSplit:
        name = step.name.removeprefix("prepare.")
        version = {"is": f"{environment.name}@{environment.examples_version}"}
        teacher = KeyedArgument(environment.packed, environment.identity | version)
        job = self.planner.job(step, name, environment=teacher, records=data.file)
        return data._replace(file=job.output("examples.jsonl"))


def qa_policy_of(policy: PolicySpec) -> QAPolicy:
    assert isinstance(policy.behaviour, QAPolicy | None)
    return policy.behaviour or QAPolicy()


def predict(
    workspace: Workspace,
    environment: QAEnvironment,
    policy: QAPolicy,
    model: ModelSource,
    sets: dict[str, Path],
    max_new_tokens: int,
    batch: int,
    user: ModelSource | None,
    at_most: int | None,
) -> Statistics:
    """Write the transcripts of each set to `<set>.jsonl`, loading the model once."""
    if any((folder / UNTRAINED).exists() for folder in model.tuned):
        for name in sets:
            write_records(workspace.out / f"{name}.jsonl", [])
        return {"questions": 0}
    models = EvalModels(connect(model), Sampling(max_new_tokens), connect(user) if user else None)
    count = 0
    for name, file in sets.items():
        count += resumable(
            f"Predicting {name}",
            Records(file, environment.record, at_most),
            batch,
            lambda records: policy.play(environment, models, records),
            workspace.scratch / name,
            workspace.out / f"{name}.jsonl",
        )
    return {"questions": count, **models.model.describe()}


def score_alone(workspace: Workspace, kind: str, runs: list[dict[str, Any]]) -> Statistics:
    """Write the outcomes of runs of this `kind`, with none of a trivial policy."""
    return score_runs(workspace, map(resolve(kind).model_validate, runs))


def demonstrations(workspace: Workspace, environment: QAEnvironment, records: Path) -> Statistics:
    examples = environment.demonstrations(list(read_records(records, environment.record)))
    write_records(workspace.out / "examples.jsonl", examples)
    return {"examples": len(examples)}


def preferences(workspace: Workspace, environment: QAEnvironment, records: Path) -> Statistics:
    pairs = environment.preferences(list(read_records(records, environment.record)))
    write_records(workspace.out / "examples.jsonl", pairs)
    return {"pairs": len(pairs)}


# Estimates of cost, on which no result depends.

# Tokens of the simulated user's or the judge's instruction, and of what follows it.
ROLE_TOKENS, CASE_TOKENS = 70, 50


def _calls_to_predict(
    benchmark: QABenchmark, policy: PolicySpec, data: PreparedSplit, arguments: Mapping[str, Any]
) -> tuple[list[Batches], list[Batches]]:
    """The calls that one set takes of the model, and those that it takes of the user."""
    environment, user = arguments["environment"], arguments["user"]
    data = data.first(arguments["at_most"]).as_played(policy.model)
    plain = data.batches(arguments["batch"], arguments["max_new_tokens"])
    decides = type(qa_policy_of(policy)) is QAPolicy  # any other plays a request to every item
    asked = sum((policy.turns or data.turns)[1:2]) if decides or policy.turns else 1
    has_control = decides and getattr(environment, "control", False)
    calls = [*policy.calls(plain._replace(replies=(2 if has_control else 1) * plain.replies))]
    if decides and policy.model and not policy.model.is_endpoint and not policy.step:
        calls.append(plain.scoring(benchmark.scored_tokens))
    if decides and getattr(environment, "both_actions", False):
        calls.append(plain._replace(new=0))
        asked = 1
    if not benchmark.replied:
        return calls, []
    calls += plain.in_turns([1, asked if user else asked * benchmark.replied])[1:]
    replies = plain.groups * plain.replies
    length = length_of(user, USER_REPLY)
    heard = Batches(plain.times, replies, 1, length, USER_CAP, CASE_TOKENS, ROLE_TOKENS)
    return calls, [heard._replace(share=asked)]


def _cost_of_judging(judge: ModelArgument, data: PreparedSplit, queries: float) -> Usage:
    """The calls that two answers to each query take."""
    cases = PreparedSplit(data.file, 2 * queries, CASE_TOKENS, VERDICT, shared=ROLE_TOKENS)
    return Usage([cases.as_played(judge).batches(ANSWERS_PER_BATCH, JUDGE_CAP)])
