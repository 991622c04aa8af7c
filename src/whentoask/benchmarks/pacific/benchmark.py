"""PACIFIC's settings and jobs: folds, added turns, evaluations, judging and scoring."""

from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field, PositiveFloat, PositiveInt

from whentoask.benchmarks.pacific import augment
from whentoask.benchmarks.pacific.environment import PacificEnv
from whentoask.benchmarks.pacific.score import HEADLINE, METRICS, PacificRun, chats
from whentoask.core.settings import each_once
from whentoask.core.step import Step
from whentoask.data.folds import Fold, Folds
from whentoask.environments.qa.benchmark import QABenchmark, QASettings, qa_policy_of
from whentoask.environments.qa.users import STRICT
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.audit import Audit
from whentoask.planning.benchmark import (
    MethodNames,
    PlotStyle,
    PolicySpec,
    RunArguments,
    Task,
)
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
REPLY_USE = Step("predict.reply_use", 2, f"{__package__}.reply_use:predict")
SCORE = Step("score.pacific", 6, f"{__package__}.score:score")

DATASETS = {"test": "pacific", "dev": "pacific_dev"}
DIALOGUES_IN = {"pacific/train.json": 2201, "pacific/validation.json": 277}
# For estimates, as measured on the validation file and on the invented one.
LONGEST_DIALOGUE, INSTRUCTION_TOKENS = 2_500, 64
REAL = {"items_per_group": 6, "tokens": 110, "reply": Length(4, 14), "turns": (1, 320 / 1_662)}
INVENTED = {"items_per_group": 3, "tokens": 37, "reply": Length(8, 9), "turns": (1, 1 / 3)}
WITH_AMBIGUITY = 218 / 277  # the share of the dialogues that have an ambiguous query
ADDED_QUERY = Length(40, 70)  # as a model writes it
RETRIED = 0.1  # the share of those that cannot be read
EXAMPLES = 6  # dialogues
AMBIGUOUS_SPANS = 187 / 1_662  # the share of the queries that are ambiguous, and answered by spans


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
    ask_weight: PositiveFloat = 1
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
    quotes = staticmethod(chats)
    styles: ClassVar = {
        "sft_uncalibrated": PlotStyle("SFT, uncalibrated", "#56B4E9", 71),
        "self_contained": PlotStyle("Self-contained wording", "#332288", 400),
        "true_reply": PlotStyle("True reply", "#117733", 410),
        "shuffled_reply": PlotStyle("Another query's reply", "#DDCC77", 420),
        "no_reply": PlotStyle("No reply", "#888888", 430),
    }
    run_kind = PacificRun
    environment_kind = PacificEnv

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
        fold, skip = getattr(self.settings.folds, name), self.settings.folds.taken_before(name)
        return self._dialogues(name, fold, skip, at_most)

    def _dialogues(
        self, name: str, fold: DialogueFold, skip: int, at_most: int | None
    ) -> PreparedSplit:
        take = min(filter(None, [fold.dialogues, at_most]), default=None)
        if fold.file == "demo":
            file, sizes = self.planner.demo(DEMO).output("demo.json"), INVENTED
        else:
            file, sizes = self.planner.data(fold.file), REAL
        job = self.planner.job(FOLD, name, file=file, skip=skip, take=take)
        count = take or max(DIALOGUES_IN.get(fold.file, 277) - skip, 1)
        return self.as_used(_data(job, count, sizes))

    def with_added_turns(
        self, name: str, data: PreparedSplit, turns: int, rate: float, generator: str | None
    ) -> PreparedSplit:
        """The same dialogues with synthetic queries at their end, by a model or by rules."""
        writer = self.planner.helper(generator)
        job = self.planner.job(
            WRITTEN_TURNS if generator else RULED_TURNS,
            name,
            dialogues=data.file,
            generator=writer,
            added_turns=turns,
            rate=rate,
        )
        # Each request has the whole report, and begins differently.
        length, tokens = length_of(writer, ADDED_QUERY), data.group_tokens + INSTRUCTION_TOKENS
        requests = PreparedSplit(data.file, turns * data.groups, tokens, length)
        first = requests.batches(turns * augment.DIALOGUES_PER_BATCH, augment.QUERY_CAP)
        retried = RETRIED if is_fluent(writer) else 1
        attempts = [first._replace(share=retried**at) for at in range(augment.ATTEMPTS)]
        job.costs(generator=Usage(attempts))
        queries = data.items_per_group + turns
        return data._replace(
            file=job.output("dialogues.jsonl"),
            items=data.groups * queries,
            tokens=(data.items_per_group * data.tokens + turns * TURN_TOKENS) / queries,
            items_per_group=queries,
        )

    def training(self, task: Task, at_most: int | None = None) -> PreparedSplit:
        return task.option(PacificOptions).training or self.fold("train", at_most)

    def preferences(self, task: Task) -> PreparedSplit:
        environment = self._with(clear_per_ambiguous=self.settings.clear_per_ambiguous)
        pairs = self.pairs(environment, self.training(task, self.records_to_pair))
        # Under a limit, a dialogue without an ambiguous query gives no pair.
        share = WITH_AMBIGUITY if environment.clear_per_ambiguous else 1
        return pairs.first(share * pairs.groups)

    def evaluate(self, task: Task, policy: PolicySpec) -> list[RunArguments]:
        chosen = task.arm.method in self.settings.methods_on_dev and not task.arm.variant
        folds = ["dev"] * (chosen or qa_policy_of(policy).tunes) + ["test"]
        environment = self._with(
            strict_user=self.settings.user == STRICT,
            control=task.option(PacificOptions).control,
            both_actions=task.option(PacificOptions).both_actions,
        )
        files = {fold: self._transcripts(task, policy, environment, fold) for fold in folds}
        runs = [
            self.run(task, policy, {DATASETS[fold]: file}, tuning=files.get("dev"))
            | {"lends": environment.both_actions, "judgements": self._judged(task, fold, file)}
            for fold, file in files.items()
        ]
        first = self.settings.models[0], self.planner.config.seeds[0]
        if environment.both_actions and (task.arm.model, task.arm.seed) == first:
            runs[-1]["example"] = self._example(policy, environment)
        return runs

    def score(self, runs: list[RunArguments], left_out: dict[str, str]) -> Job:
        train, calibrate = self.fold("train").file, self.settings.calibrate
        reply_use = self.settings.reply_use
        ladder = [*self.settings.models, *reply_use.more_models] if reply_use else []
        attempts = {name: self._attempts(name) for name in ladder}
        return self.planner.job(
            SCORE, "outcomes", runs=runs, train=train, calibrate=calibrate, attempts=attempts
        )

    def split(self, name: str, dataset: str) -> PreparedSplit:
        return self.fold(name)

    def tested(self) -> dict[str, PreparedSplit]:
        return {DATASETS["test"]: self.fold("test")}

    def sizes(self) -> dict[str, float]:
        if not self.settings.reply_use:
            return super().sizes()
        return super().sizes() | {"pacific_spans": AMBIGUOUS_SPANS * self._for_reply_use().items}

    def audits(self) -> list[Audit]:
        return [Audit(self.environment, self.fold("train").file, files_of(self.tested()))]

    def trial(self) -> Trial:
        longest = 400 if self.settings.folds.test.file == "demo" else LONGEST_DIALOGUE
        return Trial([INSTRUCTED], longest + 2 * self.settings.max_new_tokens)

    def _transcripts(
        self, task: Task, policy: PolicySpec, environment: PacificEnv, fold: str
    ) -> KeyedArgument:
        data = self.fold(fold)
        job = self.predict(
            f"{task.name}_{fold}",
            task.arm.labels | {"dataset": DATASETS[fold]},
            policy,
            {"transcripts": data},
            environment=environment,
            user=self.user_named(self.settings.user),
        )
        return job.output("transcripts.jsonl")

    def _example(self, policy: PolicySpec, environment: PacificEnv) -> KeyedArgument:
        """Transcripts on invented reports, which may be published where the benchmark's may not."""
        invented = self.planner.job(DEMO, "demo").output("demo.json")
        job = self.planner.job(FOLD, "example", file=invented, skip=0, take=EXAMPLES)
        sets = {"transcripts": _data(job, EXAMPLES, INVENTED)}
        job = self.predict("example", {"step": "example"}, policy, sets, environment=environment)
        return job.output("transcripts.jsonl")

    def _for_reply_use(self) -> PreparedSplit:
        assert self.settings.reply_use
        return self._dialogues("reply_use", self.settings.reply_use, 0, None)

    def _attempts(self, model: str) -> KeyedArgument:
        data = self._for_reply_use()
        job = self.planner.job(
            REPLY_USE,
            "reply_use",
            {"model": model, "dataset": "pacific_spans"},
            model=self.planner.model(model),
            dialogues=data.file,
            max_new_tokens=self.settings.max_new_tokens,
            batch=self.batch,
        )
        # About half of the dialogues have such a query, which is put in four ways.
        chosen = data.first(data.groups / 2).batches(self.batch, self.settings.max_new_tokens)
        answers = chosen._replace(replies=2 * 4 * AMBIGUOUS_SPANS * data.items_per_group)
        return job.costs(model=Usage([answers])).output("attempts.jsonl")

    def _judged(self, task: Task, fold: str, transcripts: KeyedArgument) -> KeyedArgument | None:
        return self.judged(f"{task.name}_{fold}", transcripts, self.fold(fold))


def _data(job: Job, dialogues: int, sizes: dict[str, Any]) -> PreparedSplit:
    queries = dialogues * sizes["items_per_group"]
    return PreparedSplit(job.output("dialogues.jsonl"), queries, shared=INSTRUCTION_TOKENS, **sizes)
