"""The base of every benchmark that is a plain list of items, such as a user's file."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from whentoask.core.files import write_records
from whentoask.core.schema import Settings
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.environments.items.environment import Items
from whentoask.environments.items.metrics import HEADLINE, METRICS
from whentoask.environments.items.records import Item
from whentoask.environments.questions.benchmark import QuestionBenchmark, player_of
from whentoask.environments.questions.queries import STOCK_QUESTION
from whentoask.planning.benchmark import Data, Policy, Run, Task
from whentoask.planning.jobs import Job
from whentoask.planning.planner import Planner
from whentoask.planning.workload import INSTRUCTED, Trial

SCORE = Step("score.items", 1, "whentoask.environments.items.score:score")
TUNING_ITEMS = 200  # of the training split, on which to choose a threshold if there is no dev split


class ItemSettings(Settings):
    max_new_tokens: PositiveInt
    items_per_batch: PositiveInt
    action_weight: PositiveFloat = 1
    later_items: PositiveInt | None = None  # how many training items DPO and GRPO get


class ItemBenchmark(QuestionBenchmark):
    """A subclass says which `splits` it has, and plans the job that writes each."""

    settings_kind, metrics, headline = ItemSettings, METRICS, HEADLINE
    quotes = "whentoask.environments.items.quotes:chats"
    turns = 2
    splits: Sequence[str] = ("train", "dev", "test")

    def __init__(self, planner: Planner, settings: Any, name: str) -> None:
        super().__init__(planner, settings)
        self.name, self.labels = name, {"source": name}
        self.environment, self.teacher = Items(), Items(action_weight=settings.action_weight)
        self.batch = settings.items_per_batch
        self.records_to_pair = self.records_to_play = settings.later_items

    @abstractmethod
    def prepare(self, split: str, take: int | None) -> Job:
        """Plan a job that ends with `write_split`."""

    def size(self, split: str) -> tuple[int, float]:
        """Roughly how many items a split has, and how many tokens each takes, for estimates."""
        return 1_000, 200

    def split(self, name: str, take: int | None = None) -> Data:
        job = self.prepare(name, take)
        if not take:
            job.labels = {**self.labels, "split": name}
        count, tokens = self.size(name)
        count = min(count, take or count)
        data = Data(job.output("items.jsonl"), count, count * tokens, reply_tokens=8)
        return self.as_used(data, label="clarification")

    def training(self, task: Task, at_most: int | None = None) -> Data:
        return self.split("train", at_most)

    def evaluate(self, task: Task, policy: Policy) -> list[Run]:
        tuning, tested = f"{self.name}_dev", {self.name: self.split("test")}
        extra = {}
        if "dev" in self.splits:
            tested[tuning] = self.split("dev")
        elif player_of(policy).tunes:
            tuning = "train.sample"
            extra[tuning] = self.split("train", TUNING_ITEMS)
        labels = task.arm.labels | self.labels
        job = self.predict(f"{task.name}_{self.name}", labels, policy, tested | extra)
        sets = {name: job.output(f"{name}.jsonl") for name in tested}
        known = self.split("train" if "train" in self.splits else "test").file
        return [self.run(task, policy, sets, job.output(f"{tuning}.jsonl")) | {"known": known}]

    def score(self, runs: list[Run], left_out: dict[str, str]) -> Job:
        return self.planner.job(SCORE, "outcomes", runs=runs, left_out=left_out)

    def trial(self) -> Trial:
        return Trial([INSTRUCTED], int(self.size("test")[1]) + 2 * self.settings.max_new_tokens)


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
