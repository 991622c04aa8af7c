"""What a benchmark offers to methods, and how it evaluates the policies that they make."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from whentoask.analysis.metrics import Metric
from whentoask.core.errors import UserError
from whentoask.core.schema import Settings
from whentoask.core.step import Component, Step
from whentoask.core.stored import Arm
from whentoask.planning.audit import Audit
from whentoask.planning.jobs import Given, Job
from whentoask.planning.planner import Planner, job_name
from whentoask.planning.rehearsal import LONGEST, records_to_rehearse
from whentoask.planning.workload import RAMBLING, TURN_TOKENS, Batches, Length, Trial, in_passes
from whentoask.training.settings import RewardTraining, Training

Run = dict[str, Any]  # an arm's labels and its transcripts, as the scoring step takes them
SPARE_COLOURS = ("#AA3377", "#228833", "#EE6677", "#332288", "#997700", "#33BBEE", "#CC3311")
# For estimates, a model is taken to keep to the form of a reply if it has so many parameters, or
# has had so many updates of SFT. Any other rambles, and in the reference run it seldom asked.
FLUENT_PARAMETERS, FLUENT_AFTER_UPDATES, RAMBLER_ASKS = 1e9, 10, 0.02


class Feature(Enum):
    """What a method may need of a benchmark. Each value completes the words "it needs"."""

    DIALOGUE = "a dialogue in text, in which the model itself answers or asks"
    DEMONSTRATIONS = "training items that show when to ask and what to answer"
    PREFERENCES = "training items with a better and a worse reply"
    REWARD = "episodes that end in a reward"
    QUESTIONS = "questions that are answered in words"
    TUNING_QUESTIONS = "labelled questions on which to choose a threshold"
    CLEAR_QUESTIONS = "clear training questions with their answers"
    READINGS = "candidate readings, between which a reply decides"
    CANDIDATES = "a list of candidates, which questions narrow down"
    IMAGES = "images to choose between"
    TOOLS = "an agent that serves a user with tools"


class Look(NamedTuple):
    """How a method or policy appears in tables and figures, which are ordered by `rank`.

    Colours are from Okabe and Ito's palette and Paul Tol's, so that readers with any common colour
    blindness can tell bars and lines apart.
    """

    label: str
    colour: str
    rank: float = 500


def look_of(name: str) -> Look:
    """A look for a method that brings none: always the same, and unlike the trivial policies'."""
    return Look(name, SPARE_COLOURS[zlib.crc32(name.encode()) % len(SPARE_COLOURS)])


class Manner(Settings):
    """How a benchmark addresses a model, which whoever takes that model away must keep to."""

    system: str = ""
    template: str = "{question}"  # of the user's turn
    asking: list[str]  # how a question can begin
    answering: str = ""  # and an answer, if all begin alike


class Data(NamedTuple):
    """A prepared file, with its rough size for estimates."""

    file: Given
    items: float
    tokens: float  # of an item's prompt, without what it shares with earlier items
    reply: Length  # of one turn
    items_per_group: float = 1
    at_most: int | None = None  # how many of the file's records are to be used
    shared: float = 0  # tokens of the instruction, with which every prompt begins
    turns: Sequence[float] = (1,)  # the share of the items that reach each turn

    @property
    def groups(self) -> float:
        return self.items / self.items_per_group

    @property
    def exchange_tokens(self) -> float:
        """Those that follow an item's prompt in the data."""
        return sum(self.turns) * (self.reply.mean + TURN_TOKENS) - TURN_TOKENS

    @property
    def group_tokens(self) -> float:
        """Those of a group's prompts, each of which has the exchanges before it."""
        earlier = (self.items_per_group - 1) * self.exchange_tokens
        return self.items_per_group * self.tokens + earlier

    def first(self, groups: float | None) -> "Data":
        return self._replace(items=min(self.groups, groups or math.inf) * self.items_per_group)

    def batches(self, size: float, cap: int, samples: int = 1) -> Batches:
        """The calls that put each item's first turn to a model, `size` groups at a time."""
        count, replies = math.ceil(self.groups / size), self.items_per_group * samples
        groups = self.groups / count
        return Batches(count, groups, replies, self.reply, cap, self.group_tokens, self.shared)

    def learnt(self, size: float, said: float) -> float:
        """An epoch's tokens, in updates of `size` groups that each add `said` to their prompts."""
        updates = math.ceil(self.groups / size)
        group = in_passes(self.group_tokens, said)
        return updates * in_passes(self.shared, group * self.groups / updates)


def files_of(sets: Mapping[str, Data]) -> dict[str, Given]:
    return {name: data.file for name, data in sets.items()}


@dataclass(frozen=True)
class Policy:
    """What a method has made, as a benchmark needs it for an evaluation."""

    model: Any  # the argument that stands for the model, if there is one
    trained: bool = False  # if so, it is made once for each seed
    player: Component | None = None  # how it acts, if the model does not simply reply
    steps: Mapping[str, Step] = field(default_factory=dict)  # in place of the benchmark's own
    arguments: dict[str, Any] = field(default_factory=dict)  # more for the step that evaluates it
    # For estimates: the calls that it makes in the place of a plain model's for one turn, and the
    # share of the episodes that reach each turn, if that is not the data's.
    calls: Callable[[Batches], Sequence[Batches]] = lambda plain: [plain]
    turns: Sequence[float] | None = None


@dataclass(frozen=True)
class Task:
    """One arm of a study: a model, a method, a variant and a seed, on one benchmark."""

    planner: Planner
    benchmark: "Benchmark"
    settings: Any  # the study's, which include the benchmark's and the method's
    arm: Arm
    options: Mapping[str, Any] = field(default_factory=dict)  # the study's, for this arm alone

    @property
    def name(self) -> str:
        return job_name(self.arm.labels)

    def but(self, **labels: Any) -> "Task":
        return replace(self, arm=self.arm.but(**labels))

    def variant(self, name: str, **options: Any) -> "Task":
        return replace(self.but(variant=name), options=options)

    def model(self, tuned: Sequence[Job] = ()) -> dict[str, Any]:
        """The arm's model, after these training jobs."""
        return self.planner.model(self.arm.model, tuned)

    def train(self, step: Step, start: Sequence[Job], /, **arguments: Any) -> Job:
        """A job that trains the arm's model with its seed, from where `start` left it."""
        labels = self.arm.labels | self.benchmark.labels
        model, seed = self.model(start), self.arm.seed
        if isinstance(settings := arguments.get("settings"), Training):
            model.pop("precision", None)  # which is of inference, so a change retrains nothing
            if not isinstance(settings, RewardTraining):
                model.pop("decoding", None)  # since SFT and DPO write nothing
        if not isinstance(settings, RewardTraining):  # only GRPO's rollouts are worth a server
            model.pop("sampler", None)
        elif "sampler" in model and settings.tuning != "lora":
            raise UserError(
                f"models.{self.arm.model}: `vllm` can follow only an adapter through training, so "
                f"{self.arm.method} needs `tuning: lora`."
            )
        return self.planner.job(step, self.name, labels, model=model, seed=seed, **arguments)

    def tuned_policy(self, tuned: Sequence[Job]) -> Policy:
        return Policy(self.model(tuned), trained=True)


class Benchmark(ABC):
    """Items in splits, an environment in which they are played, a scorer and metrics."""

    name: str
    batch: int  # records in each batch of an evaluation
    has: ClassVar[frozenset[Feature]]
    settings_kind: ClassVar[type[Settings]]  # its keys in a study's section of the config
    metrics: ClassVar[Mapping[str, Metric]]
    headline: ClassVar[tuple[str, ...]]  # the metrics that a finished run prints
    quotes: ClassVar[str]  # "module:function" that finds its transcripts for `whentoask show`
    looks: ClassVar[Mapping[str, Look]] = {}  # of rows that it adds to the methods' own

    def __init__(self, planner: Planner, settings: Any) -> None:
        self.planner, self.settings = planner, settings
        self.labels: dict[str, str] = {}  # that tell its jobs from another benchmark's in the study
        self.lacks: dict[Feature, str] = {}  # what it `has` in kind but not in this data

    @abstractmethod
    def training(self, task: Task, at_most: int | None = None) -> Data:
        """The training split, or its first records."""

    @abstractmethod
    def evaluate(self, task: Task, policy: Policy) -> list[Run]:
        """Plan the jobs that let the policy act on the test items."""

    @abstractmethod
    def score(self, runs: list[Run], left_out: dict[str, str]) -> Job:
        """Plan the job that writes the outcomes. `left_out` goes into its statistics."""

    @abstractmethod
    def tested(self) -> dict[str, Data]:
        """The test items, by the name of their data set in the outcomes."""

    def sizes(self) -> dict[str, float]:
        """Roughly how many items each data set of the outcomes has."""
        return {name: data.items for name, data in self.tested().items()}

    def audits(self) -> list[Audit]:
        """The splits on which shortcuts are to be fitted, each with those to try them on."""
        return []

    @abstractmethod
    def trial(self) -> Trial:
        """The prompts that a model must be able to take."""

    @classmethod
    def manner(cls, settings: Mapping[str, Any], dataset: str) -> Manner | None:
        """None if what it trains is no language model. `settings` are those that a run stored."""
        return None

    def as_used(self, data: Data, label: str | None = None) -> Data:
        """Return a prepared split or, in a rehearsal, just its longest records.

        `label` is a field of the records, if the rehearsal needs some with it and some without.
        """
        if not self.planner.rehearsal:
            return data
        count = records_to_rehearse(self.settings)
        job = self.planner.job(LONGEST, "longest", records=data.file, count=count, label=label)
        return data.first(count)._replace(file=job.output(Path(data.file.value).name))

    def is_fluent(self, model: Mapping[str, Any] | None) -> bool:
        """Whether estimates take this model to keep to the form of a reply."""
        if not model or "endpoint" in model or model["plain"]:  # a plain one stops at a line's end
            return True
        planner = self.planner
        size = planner.config.models[planner.model_names[model["folder"].value]].parameters
        trainings = [planner.jobs[output.identity.rstrip("/")] for output in model["tuned"]]
        lessons = sum(job.workload["model"].lessons for job in trainings)
        return (size or math.inf) >= FLUENT_PARAMETERS or lessons >= FLUENT_AFTER_UPDATES

    def length(self, model: Mapping[str, Any] | None, usual: Length) -> Length:
        return usual if self.is_fluent(model) else RAMBLING

    def as_played(self, data: Data, model: Mapping[str, Any] | None) -> Data:
        """Return the data with the replies and turns that this model is expected to make of it."""
        if self.is_fluent(model):
            return data
        return data._replace(reply=RAMBLING, turns=(1, RAMBLER_ASKS)[: len(data.turns)])

    def demonstrations(self, task: Task) -> Data:
        """Examples for SFT."""
        raise NotImplementedError

    def preferences(self, task: Task) -> Data:
        """Pairs for DPO."""
        raise NotImplementedError

    def game(self, task: Task) -> tuple[Any, Data]:
        """The environment that gives rewards, and the problems to play in it."""
        raise NotImplementedError
