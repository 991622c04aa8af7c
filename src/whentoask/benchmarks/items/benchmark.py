"""The settings and jobs of every benchmark that is a list of items, such as a user's file."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from whentoask.benchmarks.items.environment import ItemEnv
from whentoask.benchmarks.items.score import HEADLINE, METRICS, ItemOutcome, ItemRun, chats
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.data.items.layout import Layout
from whentoask.data.items.stored import stored
from whentoask.data.records import STOCK_QUESTION, Item
from whentoask.environments.qa.benchmark import QABenchmark, QASettings
from whentoask.environments.qa.users import STRICT
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.audit import Audit
from whentoask.planning.benchmark import Feature, PolicySpec, RunArguments, Task
from whentoask.planning.jobs import Job, Planner
from whentoask.planning.workload import (
    CHARACTERS_PER_TOKEN,
    INSTRUCTED,
    Length,
    PreparedSplit,
    Trial,
    files_of,
)

SPLIT = Step("prepare.user_file", 1, f"{__name__}:split")
SCORE = Step("score.items", 4, f"{__package__}.score:score")
TUNING_ITEMS = 200  # of the training split, which stand in for a dev split that the data lacks

ItemLimits = dict[Literal["train", "dev", "test"], NonNegativeInt]


class ItemSettings(QASettings):
    items_per_batch: PositiveInt
    action_weight: PositiveFloat = 1
    later_items: PositiveInt | None = None  # how many training items DPO and GRPO get
    most_items: ItemLimits = Field(default_factory=dict)
    user: str | None = None  # `strict`, a model or a plug-in. None always gives the data's reply.
    judge: str | None = None  # a model. None matches words.


class TestOnly(NamedTuple):
    """A task's option: whether it leaves out the dev split, since nothing is chosen for it."""

    only: bool = False


class ItemBenchmark(QABenchmark[ItemSettings]):
    """A subclass says which `splits` it has, and plans the job that writes each."""

    settings_kind, metrics, headline = ItemSettings, METRICS, HEADLINE
    outcome_kind, quotes = ItemOutcome, staticmethod(chats)
    run_kind = ItemRun
    environment_kind = ItemEnv
    environment: ItemEnv
    splits: Sequence[str] = ("train", "dev", "test")
    # For estimates.
    ambiguous: ClassVar[float] = 0.4  # the share of the items
    reply: ClassVar[Length] = Length(4, 8)

    def __init__(self, planner: Planner, settings: ItemSettings, name: str) -> None:
        super().__init__(planner, settings)
        self.name, self.labels = name, {"source": name}
        self.environment = ItemEnv(prompts=settings.prompts, strict_user=settings.user == STRICT)
        self.teacher = ItemEnv(
            prompts=settings.prompts,
            action_weight=settings.action_weight,
            ask_weight=settings.ask_weight,
        )
        self.batch, self.judge = settings.items_per_batch, settings.judge
        self.records_to_pair = self.records_to_play = settings.later_items

    @abstractmethod
    def prepare(self, split: str, take: int | None) -> Job:
        """Plan a job that ends with `write_split`."""

    def size(self, split: str) -> tuple[int, float]:
        """Roughly how many items a split has, and how many tokens each takes, for estimates."""
        return 1_000, 200

    def part(self, name: str, take: int | None = None) -> PreparedSplit:
        most = next((n for split, n in self.settings.most_items.items() if split == name), None)
        take = min(filter(None, [take, most]), default=None)
        job = self.prepare(name, take)
        if take == most:
            job.labels = {**self.labels, "split": name}
        return self.as_used(_sized(self, job, name, take), label="clarification")

    def _uses(self, split: str) -> bool:
        """The settings leave the dev split out by giving it no items."""
        return split in self.splits and (split != "dev" or self.settings.most_items.get("dev") != 0)

    @property
    def replied(self) -> float:
        """Without readings, only the user of a clear item replies, by saying it again."""
        return 1 - self.ambiguous if Feature.READINGS in self.lacks else 1

    def split(self, name: str, dataset: str) -> PreparedSplit:
        if name not in self.splits:
            raise UserError(f"{self.name} has no {name} split.")
        return self.part(name)

    def tuning_split(self) -> PreparedSplit:
        return self.part("dev") if self._uses("dev") else self.part("train", TUNING_ITEMS)

    def calibrates(self, task: Task, policy: PolicySpec) -> bool:
        has_labels = self._uses("dev") or "train" in self.splits
        return has_labels and super().calibrates(task, policy)

    def for_ask_rate(self) -> KeyedArgument | None:
        return self.part("train").file if "train" in self.splits else None

    def known_answers(self) -> list[PreparedSplit]:
        return [self.part(name) for name in ("test", "dev", "train") if self._uses(name)]

    def training(self, task: Task, at_most: int | None = None) -> PreparedSplit:
        return self.part("train", at_most)

    def evaluate(self, task: Task, policy: PolicySpec) -> list[RunArguments]:
        tuning, tested, extra = f"{self.name}_dev", self.tested(), {}
        tunes = self.tunes(task, policy)
        if self._uses("dev") and (tunes or not (self.alone or task.option(TestOnly).only)):
            tested[tuning] = self.tuning_split()
        elif tunes:
            tuning = "train.sample"
            extra[tuning] = self.tuning_split()
        both = {"both_actions": self.calibrates(task, policy)}
        changes = {
            "environment": self.environment.model_copy(update=both),
            "user": self.user_named(self.settings.user),
        }
        name, labels = f"{task.name}_{self.name}", task.arm.labels | self.labels
        job = self.predict(name, labels, policy, tested | extra, **changes)
        sets = {name: job.output(f"{name}.jsonl") for name in tested}
        run = self.run(task, policy, sets, job.output(f"{tuning}.jsonl"))
        verdicts = {
            name: self.judged(f"{task.name}_{name}", sets[name], tested[name]) for name in tested
        }
        judged = {"judgements": verdicts} if self.settings.judge else {}
        return [run | {"known": self.for_ask_rate()} | judged]

    def score(self, runs: list[RunArguments], left_out: dict[str, str]) -> Job:
        return self.planner.job(SCORE, "outcomes", runs=runs, left_out=left_out)

    def tested(self) -> dict[str, PreparedSplit]:
        return {self.name: self.as_tested(self.part("test"))}

    def audits(self) -> list[Audit]:
        if "train" not in self.splits:
            return []
        train, tuning = self.part("train").file, self.tuning_split().file
        return [Audit(self.environment, train, files_of(self.tested()), tuning)]

    def trial(self) -> Trial:
        prompt = INSTRUCTION_TOKENS + int(self.size("test")[1])
        return Trial([INSTRUCTED], prompt + 2 * self.settings.max_new_tokens)


def write_split(workspace: Workspace, split: Sequence[Item], take: int | None) -> Statistics:
    """Write the first `take` items of a split, or all, and count what they have."""
    items = list(split[:take])
    pairable = [item for item in split if item.clarification and item.answers]
    if pairable and pairable[0] not in items:  # DPO needs one, however rare they are
        items[-1] = pairable[0]
    write_records(workspace.out / "items.jsonl", items)
    asked = [item.clarification for item in items if item.clarification]
    return {
        "items": len(items),
        "groups": len({item.group for item in items}),
        "ambiguous": len(asked),
        "with_a_question": sum(exchange.question != STOCK_QUESTION for exchange in asked),
        "with_a_reply": sum(exchange.reply is not None for exchange in asked),
    }


class UserFile(ItemBenchmark):
    def __init__(self, planner: Planner, settings: ItemSettings, name: str, layout: Layout) -> None:
        super().__init__(planner, settings, name)
        self.folder, self.summary = stored(layout)
        self.splits, self.lacks = list(self.summary.splits), self.summary.lacks
        planner.notices += [f"{name}: {caution}" for caution in self.summary.cautions]

    def prepare(self, split: str, take: int | None) -> Job:
        file = KeyedArgument(str(self.folder / f"{split}.jsonl"), self.summary.splits[split].digest)
        name = f"{self.name}_{split}"
        return self.planner.job(SPLIT, name, file=file, name=split, take=take)

    def size(self, split: str) -> tuple[int, float]:
        summary = self.summary.splits[split]
        return summary.items, 20 + summary.characters / CHARACTERS_PER_TOKEN

    def trial(self) -> Trial:
        posed = self.environment.posed(self.summary.longest, self.environment.prompt("may_ask"))
        chats = [query.history + query.exchange[:-1] for query in posed]
        return Trial(chats, room=2 * self.settings.max_new_tokens + 30)  # with a needless question


def split(workspace: Workspace, file: Path, name: str, take: int | None) -> Statistics:
    """Write a split of a user's file. `name` is only for the key, where it tells splits apart."""
    return write_split(workspace, list(read_records(file, Item)), take)


# Estimates of size. No result depends on them.

INSTRUCTION_TOKENS = 36


def _sized(benchmark: ItemBenchmark, job: Job, split: str, take: int | None) -> PreparedSplit:
    file, reply = job.output("items.jsonl"), benchmark.reply
    turns = (1,) if Feature.READINGS in benchmark.lacks else (1, benchmark.ambiguous)
    count, tokens = benchmark.size(split)
    count = min(count, take or count)
    return PreparedSplit(file, count, tokens, reply, shared=INSTRUCTION_TOKENS, turns=turns)
