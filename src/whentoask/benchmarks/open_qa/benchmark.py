"""The settings and jobs of the open-domain sets: samples, rebuilt sets, evaluations and scoring."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import PositiveInt, StringConstraints, model_validator

from whentoask.benchmarks.open_qa.data import CHECK_TOKENS, REWRITE_TOKENS, REWRITES_PER_BATCH
from whentoask.benchmarks.open_qa.environment import HELD_OUT, OpenQAEnv
from whentoask.benchmarks.open_qa.score import HEADLINE, METRICS, OpenQAOutcome, OpenQARun, chats
from whentoask.core.settings import Settings
from whentoask.core.step import Step
from whentoask.environments.qa.benchmark import Lends, QABenchmark, QASettings, qa_policy_of
from whentoask.environments.qa.environment import QAPolicy
from whentoask.planning.alone import Alone
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.audit import Audit
from whentoask.planning.benchmark import Feature, MethodNames, PolicySpec, RunArguments, Task
from whentoask.planning.jobs import Job, Planner
from whentoask.planning.workload import EXCHANGE, VERDICT, Length, PreparedSplit, Trial, Usage

DEMO = Step("prepare.open_qa_demo", 1, f"{__package__}.data:write_demo")
SAMPLE = Step("prepare.open_qa", 1, f"{__package__}.data:sample")
REBUILD = Step(
    "predict.rebuild", 2, f"{__package__}.data:rebuild", f"{__package__}.data:RecordedRewrites"
)
SCORE = Step("score.open_qa", 5, f"{__package__}.score:score")

SOURCES = ("webquestions", "triviaqa", "freebaseqa")  # of clear questions, to be rewritten
REBUILT_QUESTIONS = 1000  # half of them ambiguous

SetName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$")]


class QuestionSet(Settings):
    file: str | None = None  # a name in data.yaml, or "demo"
    path: Path | None = None  # or a file of the user's
    layout: Literal["ambigqa", "situatedqa", "authors", "webquestions", "triviaqa", "freebaseqa"]
    questions: PositiveInt | None = None
    audit_file: str | None = None  # its own training split, if shortcuts are to be fitted on that

    @model_validator(mode="after")
    def _has_a_file(self) -> Self:
        if not (self.file or self.path):
            raise ValueError("give `file` or `path`")
        return self


class OpenQASettings(QASettings):
    methods_on_dev: MethodNames
    train: QuestionSet
    held_out: PositiveInt  # questions of the training file, set aside for choosing settings
    tests: dict[SetName, QuestionSet | None]  # None leaves one out
    rewriter: str | None = None
    questions_per_batch: PositiveInt
    later_questions: PositiveInt | None = None  # how many training questions DPO and GRPO get

    @model_validator(mode="after")
    def _sets_are_usable(self) -> Self:
        tests = {name: source for name, source in self.tests.items() if source}
        if not tests or HELD_OUT in tests:
            raise ValueError("`tests` needs at least one set, and none called `held_out`")
        if self.train.layout in SOURCES:
            raise ValueError(f"a {self.train.layout} file has no ambiguous question to train on")
        if not self.rewriter and any(source.layout in SOURCES for source in tests.values()):
            raise ValueError("a test set that is to be rebuilt needs a `rewriter`")
        return self


class OnlyOn(NamedTuple):
    """A task's option: the test sets of an ablation. None is all."""

    tests: list[str] | None = None


class OpenQA(QABenchmark[OpenQASettings]):
    name = "ambigqa"
    has = QABenchmark.has - {Feature.READINGS}  # a request gets no reply
    settings_kind, metrics, headline = OpenQASettings, METRICS, HEADLINE
    outcome_kind, quotes = OpenQAOutcome, staticmethod(chats)
    run_kind = OpenQARun
    environment_kind = OpenQAEnv
    scored_tokens = 12
    caveat = (
        "As in their paper, the open-domain questions do not say that the model may ask. "
        "--methods base,ambig_aware adds a prompt that does."
    )

    def __init__(self, planner: Planner, settings: OpenQASettings) -> None:
        super().__init__(planner, settings)
        self.environment = OpenQAEnv(prompts=settings.prompts)
        self.teacher = OpenQAEnv(prompts=settings.prompts, ask_weight=settings.ask_weight)
        self.batch = settings.questions_per_batch
        self.records_to_pair = self.records_to_play = settings.later_questions
        self.held_out = self._sample(HELD_OUT, settings.train, settings.held_out)
        self.tests = {
            name: self._test(name, source) for name, source in settings.tests.items() if source
        }

    @property
    def replied(self) -> float:
        return 0

    def training(self, task: Task, at_most: int | None = None) -> PreparedSplit:
        return self._training(at_most)

    def tuning_split(self) -> PreparedSplit:
        return self.held_out

    def split(self, name: str, dataset: str) -> PreparedSplit:
        splits = {"train": self._training(None), "dev": self.held_out}
        return splits.get(name) or self.tested()[dataset]

    def tested(self) -> dict[str, PreparedSplit]:
        return dict(self.tests.values())

    def for_testing(self, alone: Alone) -> Self:
        narrowed = super().for_testing(alone)
        narrowed.tests = {
            name: (dataset, narrowed.as_tested(data))
            for name, (dataset, data) in self.tests.items()
            if dataset == alone.dataset
        }
        return narrowed

    def audits(self) -> list[Audit]:
        audits = []
        for name, (dataset, data) in self.tests.items():
            source, training = self.settings.tests[name], self._training(None).file
            if source and source.audit_file and source.file != "demo":
                whole = {"layout": source.layout, "skip": 0, "take": None}
                file = self.planner.data(source.audit_file)
                job = self.planner.job(SAMPLE, f"{name}_train", file=file, **whole)
                training = job.output("questions.jsonl")
            audits.append(
                Audit(self.environment, training, {dataset: data.file}, self.held_out.file)
            )
        return audits

    def evaluate(self, task: Task, policy: PolicySpec) -> list[RunArguments]:
        chosen, behaviour = task.option(OnlyOn).tests or self.tests, qa_policy_of(policy)
        folds = {"test": dict(self.tests[name] for name in chosen if name in self.tests)}
        on_dev = task.arm.method in self.settings.methods_on_dev and not task.arm.variant
        is_reported = on_dev or behaviour.tunes or task.option(Lends).lends
        if is_reported or self.tunes(task, policy):
            folds["dev"] = {HELD_OUT: self.held_out}
        batch = max(self.batch // (behaviour.samples or 1), 1)
        environment = OpenQAEnv(prompts=self.settings.prompts, scores=type(behaviour) is QAPolicy)
        files: dict[str, KeyedArgument] = {}
        for fold, sets in folds.items():
            changes = {"batch": batch, "environment": environment}
            job = self.predict(f"{task.name}_{fold}", task.arm.labels, policy, sets, **changes)
            files |= {name: job.output(f"{name}.jsonl") for name in sets}
        tuning = files.get(HELD_OUT) if is_reported else files.pop(HELD_OUT, None)
        return [self.run(task, policy, files, tuning)]

    def score(self, runs: list[RunArguments], left_out: dict[str, str]) -> Job:
        return self.planner.job(SCORE, "outcomes", runs=runs, train=self.for_ask_rate())

    def trial(self) -> Trial:
        return Trial([EXCHANGE[:1]], 150 + 3 * self.settings.max_new_tokens)

    def _training(self, at_most: int | None) -> PreparedSplit:
        source = self.settings.train
        take = min(filter(None, [source.questions, at_most]), default=None)
        return self._sample("train", source, take, skip=self.settings.held_out)

    def _test(self, name: str, source: QuestionSet) -> tuple[str, PreparedSplit]:
        """Return a test set's name in the outcomes, and its questions."""
        if source.layout not in SOURCES:
            return name, self._sample(name, source, source.questions)
        name += "_rebuilt"  # so that it can never stand beside the published scores
        originals = self._sample(source.layout, source, None)
        pairs = ((source.questions or REBUILT_QUESTIONS) + 1) // 2
        job = self.planner.job(
            REBUILD,
            name,
            {"dataset": name, "step": "rebuild"},
            model=self.planner.helper(self.settings.rewriter),
            questions=originals.file,
            pairs=pairs,
        )
        if self.planner.rehearsal:
            pairs = min(pairs, int(originals.items))
        job.costs(model=_cost_of_rebuilding(originals, pairs))
        return name, _sized(job, 2 * pairs)

    def _sample(
        self, name: str, source: QuestionSet, take: int | None, skip: int = 0
    ) -> PreparedSplit:
        trains = source is self.settings.train
        if source.path:
            file = self.planner.own_file(source.path)
        elif source.file == "demo":
            file = self.planner.demo(DEMO).output(f"{'train' if trains else source.layout}.json")
        else:
            file = self.planner.data(str(source.file))
        job = self.planner.job(
            SAMPLE, name, {"dataset": name}, file=file, layout=source.layout, skip=skip, take=take
        )
        count = take or max(_questions_in(source, trains) - skip, 1)
        return self.as_used(_sized(job, count), label="ambiguous")


# Estimates of size and cost. No result depends on them.

TRAINING_QUESTIONS = 10_036
TEST_QUESTIONS = {"ambigqa/": 2_002, "geo.": 635, "temp.": 3_671}  # by a part of the file's name
INSTRUCTION_TOKENS, QUESTION_TOKENS = 8, 14
ANSWER, REWRITE = Length(2, 6), Length(8, 14)
TRIES = 1.5  # for each rewrite that passes the check


def _questions_in(source: QuestionSet, trains: bool) -> int:
    if source.file == "demo" and not source.path:
        return 40
    known = (size for part, size in TEST_QUESTIONS.items() if part in (source.file or ""))
    return TRAINING_QUESTIONS if trains else next(known, 1_000)


def _sized(job: Job, count: int) -> PreparedSplit:
    file = job.output("questions.jsonl")
    return PreparedSplit(file, count, QUESTION_TOKENS, ANSWER, shared=INSTRUCTION_TOKENS)


def _cost_of_rebuilding(originals: PreparedSplit, pairs: int) -> Usage:
    tried = PreparedSplit(originals.file, TRIES * pairs, QUESTION_TOKENS, REWRITE, shared=40)
    written = tried.batches(REWRITES_PER_BATCH, REWRITE_TOKENS)
    return Usage([written, written._replace(length=VERDICT, cap=CHECK_TOKENS)])
