"""PACIFIC's settings and jobs: folds, added turns, evaluations, judging and scoring."""

from typing import Any, ClassVar

from pydantic import PositiveFloat, PositiveInt

from whentoask.benchmarks.pacific.environment import Dialogues
from whentoask.benchmarks.pacific.metrics import HEADLINE, METRICS
from whentoask.core.schema import Settings
from whentoask.core.step import Step
from whentoask.environments.questions.benchmark import QuestionBenchmark, player_of
from whentoask.planning.benchmark import Data, Look, Policy, Run, Task
from whentoask.planning.folds import Fold, Folds
from whentoask.planning.jobs import Given, Job
from whentoask.planning.method import MethodNames
from whentoask.planning.planner import Planner
from whentoask.planning.workload import INSTRUCTED, Trial, Usage

DEMO = Step("prepare.pacific_demo", 1, f"{__package__}.demo:write")
FOLD = Step("prepare.pacific", 1, f"{__package__}.data:fold")
RULED_TURNS = Step("prepare.added_turns", 1, f"{__package__}.augment:augment")
WRITTEN_TURNS = Step("predict.added_turns", 1, f"{__package__}.augment:augment")
JUDGE = Step("predict.judge", 1, f"{__package__}.judge:judge")
SCORE = Step("score.pacific", 2, f"{__package__}.score:score")

DATASETS = {"test": "pacific", "dev": "pacific_dev"}
DIALOGUES_IN = {"pacific/train.json": 2201, "pacific/validation.json": 277}
REPLY_TOKENS, LONGEST_DIALOGUE = 14, 2_500


class DialogueFold(Fold):
    unit = "dialogues"
    dialogues: PositiveInt | None = None


class PacificSettings(Settings):
    methods_on_dev: MethodNames
    folds: Folds[DialogueFold]
    user: str | None = None  # a model; None uses the data set's replies
    judge: str | None = None  # a model; None uses the official exact match
    max_new_tokens: PositiveInt
    dialogues_per_batch: PositiveInt
    calibrate: bool = False

    action_weight: PositiveFloat = 1
    ask_weight: PositiveFloat = 1
    dpo_dialogues: PositiveInt | None = None
    clear_per_ambiguous: PositiveInt | None = None
    grpo_dialogues: PositiveInt | None = None


class Pacific(QuestionBenchmark):
    """A task's options may give `training` data, and ask for the `control` and `both_actions`."""

    name = "pacific"
    settings_kind, metrics, headline = PacificSettings, METRICS, HEADLINE
    quotes = f"{__package__}.quotes:chats"
    looks: ClassVar = {"sft_uncalibrated": Look("SFT, uncalibrated", "#56B4E9", 71)}
    turns = 2

    def __init__(self, planner: Planner, settings: Any) -> None:
        super().__init__(planner, settings)
        self.environment = Dialogues()
        self.teacher = Dialogues(
            action_weight=settings.action_weight, ask_weight=settings.ask_weight
        )
        self.batch = settings.dialogues_per_batch
        self.records_to_pair, self.records_to_play = settings.dpo_dialogues, settings.grpo_dialogues

    def fold(self, name: str, at_most: int | None = None) -> Data:
        fold, skip = getattr(self.settings.folds, name), self.settings.folds.taken_before(name)
        take = min(filter(None, [fold.dialogues, at_most]), default=None)
        if fold.file == "demo":
            file, tokens, queries = self.planner.demo(DEMO).output("demo.json"), 250, 3
        else:
            file, tokens, queries = self.planner.data(fold.file), 800, 6
        job = self.planner.job(FOLD, name, file=file, skip=skip, take=take)
        count = take or max(DIALOGUES_IN.get(fold.file, 277) - skip, 1)
        dialogues = job.output("dialogues.jsonl")
        return self.as_used(Data(dialogues, count * queries, count * tokens, REPLY_TOKENS, queries))

    def with_added_turns(
        self, name: str, data: Data, turns: int, rate: float, generator: str | None
    ) -> Data:
        """The same dialogues with synthetic queries at their end, by a model or by rules."""
        job = self.planner.job(
            WRITTEN_TURNS if generator else RULED_TURNS,
            name,
            dialogues=data.file,
            generator=self.planner.helper(generator),
            added_turns=turns,
            rate=rate,
        )
        added = turns * data.items / data.items_per_group
        job.costs(generator=Usage(added, read=turns * data.tokens, written=added * 60))
        return data._replace(file=job.output("dialogues.jsonl"))

    def training(self, task: Task, at_most: int | None = None) -> Data:
        return task.options.get("training") or self.fold("train", at_most)

    def preferences(self, task: Task) -> Data:
        environment = Dialogues(clear_per_ambiguous=self.settings.clear_per_ambiguous)
        return self.pairs(environment, self.training(task, self.records_to_pair))

    def evaluate(self, task: Task, policy: Policy) -> list[Run]:
        chosen = task.arm.method in self.settings.methods_on_dev and not task.arm.variant
        folds = ["dev"] * (chosen or player_of(policy).tunes) + ["test"]
        environment = Dialogues(
            control=task.options.get("control", False),
            both_actions=task.options.get("both_actions", False),
        )
        files = {fold: self._transcripts(task, policy, environment, fold) for fold in folds}
        return [
            self.run(task, policy, {DATASETS[fold]: file}, tuning=files.get("dev"))
            | {"lends": environment.both_actions, "judgements": self._judged(task, fold, file)}
            for fold, file in files.items()
        ]

    def score(self, runs: list[Run], left_out: dict[str, str]) -> Job:
        train, calibrate = self.fold("train").file, self.settings.calibrate
        return self.planner.job(SCORE, "outcomes", runs=runs, train=train, calibrate=calibrate)

    def trial(self) -> Trial:
        longest = 400 if self.settings.folds.test.file == "demo" else LONGEST_DIALOGUE
        return Trial([INSTRUCTED], longest + 2 * self.settings.max_new_tokens)

    def _transcripts(self, task: Task, policy: Policy, environment: Dialogues, fold: str) -> Given:
        data = self.fold(fold)
        job = self.predict(
            f"{task.name}_{fold}",
            task.arm.labels | {"dataset": DATASETS[fold]},
            policy,
            {"transcripts": data},
            environment=environment,
            user=self.planner.helper(self.settings.user),
        )
        asked = data.items * (1 if environment.both_actions or policy.player else 0.2)
        return job.costs(user=Usage(asked, asked * 90, asked * 10)).output("transcripts.jsonl")

    def _judged(self, task: Task, fold: str, transcripts: Given) -> Given | None:
        if not (judge := self.planner.helper(self.settings.judge)):
            return None
        name, answers = f"judge_{task.name}_{fold}", 2 * self.fold(fold).items
        job = self.planner.job(JUDGE, name, model=judge, transcripts=transcripts)
        return job.costs(model=Usage(answers, answers * 80, answers)).output("judgements.jsonl")
