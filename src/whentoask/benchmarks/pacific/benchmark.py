"""PACIFIC's settings and jobs: folds, added turns, evaluations, judging and scoring."""

from functools import partial
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field, PositiveFloat, PositiveInt

from whentoask.benchmarks.pacific import augment, reply_use
from whentoask.benchmarks.pacific.environment import PacificEnv
from whentoask.benchmarks.pacific.score import HEADLINE, METRICS, PacificOutcome, PacificRun, chats
from whentoask.core.settings import each_once
from whentoask.core.step import Step
from whentoask.data.folds import Fold, Folds
from whentoask.environments.qa.benchmark import QABenchmark, QASettings, qa_policy_of
from whentoask.environments.qa.users import STRICT
from whentoask.planning.arguments import KeyedArgument, ModelArgument
from whentoask.planning.audit import Audit
from whentoask.planning.benchmark import MethodNames, PlotStyle, PolicySpec, RunArguments, Task
from whentoask.planning.jobs import Job, Planner
from whentoask.planning.workload import (
    INSTRUCTED,
    TURN_TOKENS,
    Length,
    PreparedSplit,
    Trial,
    Usage,
    files_of,
    is_fluent,
    length_of,
)

DEMO = Step("prepare.pacific_demo", 1, f"{__package__}.data:write_demo")
FOLD = Step("prepare.pacific", 1, f"{__package__}.data:fold")
RULED_TURNS = Step("prepare.added_turns", 1, f"{__package__}.augment:augment")
WRITTEN_TURNS = Step("predict.added_turns", 1, f"{__package__}.augment:augment")
REPLY_USE = Step(
    "predict.reply_use",
    2,
    f"{__package__}.reply_use:predict",
    f"{__package__}.reply_use:RecordedAttempts",
)
SCORE = Step("score.pacific", 7, f"{__package__}.score:score")

DATASETS = {"test": "pacific", "dev": "pacific_dev"}
EXAMPLES = 6  # dialogues


class DialogueFold(Fold):
    unit = "dialogues"
    dialogues: PositiveInt | None = None


class ReplyUse(DialogueFold):
    """Untrained models only, so it may take dialogues that other methods train on."""

    more_models: Annotated[list[str], each_once("model")] = Field(default_factory=list)


class PacificSettings(QASettings):
    methods_on_dev: MethodNames
    folds: Folds[DialogueFold]
    user: str | None = None  # a model; None uses the data set's replies
    judge: str | None = None  # a model; None uses the official exact match
    dialogues_per_batch: PositiveInt
    calibrate: bool = False
    reply_use: ReplyUse | None = None

    action_weight: PositiveFloat = 1
    dpo_dialogues: PositiveInt | None = None
    clear_per_ambiguous: PositiveInt | None = None
    grpo_dialogues: PositiveInt | None = None


class PacificOptions(NamedTuple):
    training: PreparedSplit | None = None  # in place of the training fold
    control: bool = False  # these two are `PacificEnv`'s
    both_actions: bool = False


class Pacific(QABenchmark[PacificSettings]):
    name = "pacific"
    settings_kind, metrics, headline = PacificSettings, METRICS, HEADLINE
    outcome_kind, quotes = PacificOutcome, staticmethod(chats)
    styles: ClassVar = {
        "sft_uncalibrated": PlotStyle("SFT, uncalibrated", "#56B4E9", 71),
        "self_contained": PlotStyle("Self-contained wording", "#332288", 400),
        "true_reply": PlotStyle("True reply", "#117733", 410),
        "shuffled_reply": PlotStyle("Another query's reply", "#DDCC77", 420),
        "no_reply": PlotStyle("No reply", "#888888", 430),
    }
    run_kind = PacificRun
    environment_kind = PacificEnv
    environment: PacificEnv

    def __init__(self, planner: Planner, settings: PacificSettings) -> None:
        super().__init__(planner, settings)
        self._with = partial(PacificEnv, prompts=settings.prompts)
        self.environment = self._with(strict_user=settings.user == STRICT)
        self.teacher = self._with(
            action_weight=settings.action_weight, ask_weight=settings.ask_weight
        )
        self.batch, self.judge = settings.dialogues_per_batch, settings.judge
        self.records_to_pair, self.records_to_play = settings.dpo_dialogues, settings.grpo_dialogues

    def fold(self, name: str, at_most: int | None = None) -> PreparedSplit:
        folds = self.settings.folds
        data = self._dialogues(name, getattr(folds, name), folds.taken_before(name), at_most)
        return self.as_tested(data, within="queries") if name == "test" else data

    def with_added_turns(
        self, name: str, data: PreparedSplit, turns: int, rate: float, generator: str | None
    ) -> PreparedSplit:
        """Return the same dialogues with synthetic queries at their end, by a model or by rules."""
        step, writer = WRITTEN_TURNS if generator else RULED_TURNS, self.planner.helper(generator)
        job = self.planner.job(
            step, name, dialogues=data.file, generator=writer, added_turns=turns, rate=rate
        )
        job.costs(generator=_cost_of_adding(data, turns, writer))
        return _lengthened(data, turns)._replace(file=job.output("dialogues.jsonl"))

    def training(self, task: Task, at_most: int | None = None) -> PreparedSplit:
        return task.option(PacificOptions).training or self.fold("train", at_most)

    def preferences_of(self, data: PreparedSplit) -> PreparedSplit:
        environment = self._with(clear_per_ambiguous=self.settings.clear_per_ambiguous)
        pairs = self.pairs(environment, data)
        # Under a limit, a dialogue without an ambiguous query gives no pair.
        share = WITH_AMBIGUITY if environment.clear_per_ambiguous else 1
        return pairs.first(share * pairs.groups)

    def evaluate(self, task: Task, policy: PolicySpec) -> list[RunArguments]:
        on_dev = task.arm.method in self.settings.methods_on_dev and not task.arm.variant
        _, control, lends = task.option(PacificOptions)
        both = {"control": control, "both_actions": lends or self.calibrates(task, policy)}
        environment = self.environment.model_copy(update=both)
        played = {"dev": environment} if on_dev or qa_policy_of(policy).tunes else {}
        files = {
            fold: self._transcripts(task, policy, how, fold)
            for fold, how in (played | {"test": environment}).items()
        }
        tuning = files.get("dev")
        if not tuning and self.tunes(task, policy):
            tuning = self._transcripts(task, policy, self.environment, "dev")
        runs = []
        for fold, file in files.items():
            run = self.run(task, policy, {DATASETS[fold]: file}, tuning)
            judgements = self.judged(f"{task.name}_{fold}", file, self.fold(fold))
            runs.append(run | {"lends": lends, "judgements": judgements})
        first = self.settings.models[0], self.planner.config.seeds[0]
        if lends and (task.arm.model, task.arm.seed) == first:
            runs[-1]["example"] = self._example(policy, environment)
        return runs

    def score(self, runs: list[RunArguments], left_out: dict[str, str]) -> Job:
        train, calibrate = self.fold("train").file, self.settings.calibrate
        probe = self.settings.reply_use
        ladder = [*self.settings.models, *probe.more_models] if probe else []
        attempts = {name: self._attempts(name) for name in ladder}
        attempts = {name: file for name, file in attempts.items() if self.planner.takes(file)}
        return self.planner.job(
            SCORE, "outcomes", runs=runs, train=train, calibrate=calibrate, attempts=attempts
        )

    def split(self, name: str, dataset: str) -> PreparedSplit:
        return self.fold(name)

    def tested(self) -> dict[str, PreparedSplit]:
        return {DATASETS["test"]: self.fold("test")}

    def sizes(self) -> dict[str, float]:
        sizes = super().sizes()
        if self.settings.reply_use:
            sizes[reply_use.DATASET] = AMBIGUOUS_SPANS * self._for_reply_use().items
        return sizes

    def audits(self) -> list[Audit]:
        train, dev = self.fold("train").file, self.fold("dev").file
        return [Audit(self.environment, train, files_of(self.tested()), dev)]

    def trial(self) -> Trial:
        longest = 400 if self.settings.folds.test.file == "demo" else LONGEST_DIALOGUE
        return Trial([INSTRUCTED], longest + 2 * self.settings.max_new_tokens)

    def _dialogues(
        self, name: str, fold: DialogueFold, skip: int = 0, at_most: int | None = None
    ) -> PreparedSplit:
        take = min(filter(None, [fold.dialogues, at_most]), default=None)
        if fold.file == "demo":
            file = self.planner.demo(DEMO).output("demo.json")
        else:
            file = self.planner.data(fold.file)
        job = self.planner.job(FOLD, name, file=file, skip=skip, take=take)
        return self.as_used(_sized(job, fold.file, skip, take))

    def _transcripts(
        self, task: Task, policy: PolicySpec, environment: PacificEnv, fold: str
    ) -> KeyedArgument:
        name, labels = f"{task.name}_{fold}", task.arm.labels | {"dataset": DATASETS[fold]}
        sets, user = {"transcripts": self.fold(fold)}, self.user_named(self.settings.user)
        job = self.predict(name, labels, policy, sets, environment=environment, user=user)
        return job.output("transcripts.jsonl")

    def _example(self, policy: PolicySpec, environment: PacificEnv) -> KeyedArgument:
        """Plan transcripts on invented reports, which unlike the benchmark's may be published."""
        invented = self.planner.job(DEMO, "demo").output("demo.json")
        job = self.planner.job(FOLD, "example", file=invented, skip=0, take=EXAMPLES)
        sets = {"transcripts": _sized(job, "demo", 0, EXAMPLES)}
        job = self.predict("example", {"step": "example"}, policy, sets, environment=environment)
        return job.output("transcripts.jsonl")

    def _for_reply_use(self) -> PreparedSplit:
        assert self.settings.reply_use
        return self._dialogues("reply_use", self.settings.reply_use)

    def _attempts(self, model: str) -> KeyedArgument:
        data = self._for_reply_use()
        job = self.planner.job(
            REPLY_USE,
            "reply_use",
            {"model": model, "dataset": reply_use.DATASET},
            model=self.planner.model(model),
            dialogues=data.file,
            max_new_tokens=self.settings.max_new_tokens,
            batch=self.batch,
        )
        return job.costs(model=_cost_of_reply_use(data, self.settings)).output("attempts.jsonl")


# Estimates of size and cost, as measured on the validation file. No result depends on them.

DIALOGUES_IN = {"pacific/train.json": 2201, "pacific/validation.json": 277}
LONGEST_DIALOGUE, INSTRUCTION_TOKENS = 2_500, 64
WITH_AMBIGUITY = 218 / 277  # the share of the dialogues that have an ambiguous query
AMBIGUOUS_SPANS = 187 / 1_662  # the share of the queries that are ambiguous, and answered by spans
ADDED_QUERY = Length(40, 70)  # as a model writes it
RETRIED = 0.1  # the share of those that cannot be read


def _sized(job: Job, source: str, skip: int, take: int | None) -> PreparedSplit:
    if source == "demo":
        queries, tokens, reply, ambiguous = 3, 37, Length(8, 9), 1 / 3
    else:
        queries, tokens, reply, ambiguous = 6, 110, Length(4, 14), 320 / 1_662
    items = queries * (take or max(DIALOGUES_IN.get(source, 277) - skip, 1))
    data = PreparedSplit(job.output("dialogues.jsonl"), items, tokens, reply, queries)
    return data._replace(shared=INSTRUCTION_TOKENS, turns=(1, ambiguous))


def _lengthened(data: PreparedSplit, turns: int) -> PreparedSplit:
    queries = data.items_per_group + turns
    tokens = (data.items_per_group * data.tokens + turns * TURN_TOKENS) / queries
    return data._replace(items=data.groups * queries, tokens=tokens, items_per_group=queries)


def _cost_of_adding(data: PreparedSplit, turns: int, writer: ModelArgument | None) -> Usage:
    """Each request has the whole report, and begins differently."""
    length, tokens = length_of(writer, ADDED_QUERY), data.group_tokens + INSTRUCTION_TOKENS
    requests = PreparedSplit(data.file, turns * data.groups, tokens, length)
    first = requests.batches(turns * augment.DIALOGUES_PER_BATCH, augment.QUERY_CAP)
    retried = RETRIED if is_fluent(writer) else 1
    return Usage([first._replace(share=retried**at) for at in range(augment.ATTEMPTS)])


def _cost_of_reply_use(data: PreparedSplit, settings: PacificSettings) -> Usage:
    """About half of the dialogues have a query that suits, which is put in four ways."""
    half = data.first(data.groups / 2)
    calls = half.batches(settings.dialogues_per_batch, settings.max_new_tokens)
    return Usage([calls._replace(replies=2 * 4 * AMBIGUOUS_SPANS * data.items_per_group)])
