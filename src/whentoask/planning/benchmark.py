"""The two interfaces of the package: `Benchmark` and `Method`.

A method turns a model and a benchmark's training split into a policy, which the benchmark
evaluates and scores. Both only plan jobs, and neither loads a model.
"""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, ValidationInfo

from whentoask.analysis.metrics import Metric
from whentoask.core.files import Record, read_records
from whentoask.core.settings import Settings, each_once
from whentoask.core.step import Component, Step
from whentoask.core.stored import Arm
from whentoask.planning.arguments import KeyedArgument, ModelArgument
from whentoask.planning.audit import Audit
from whentoask.planning.jobs import Job, Planner, job_name
from whentoask.planning.rehearsal import LONGEST, records_to_rehearse
from whentoask.planning.workload import RAMBLING, TURN_TOKENS, Batches, Length, Trial, in_passes

RunArguments = dict[str, Any]  # an arm's labels and its transcripts, as the scoring step takes them
SPARE_COLOURS = ("#AA3377", "#228833", "#EE6677", "#332288", "#997700", "#33BBEE", "#CC3311")
# For estimates, a model is taken to keep to the form of a reply if it has so many parameters, or
# has had so many updates of SFT. Any other rambles, and in the reference run it seldom asked.
FLUENT_PARAMETERS, FLUENT_AFTER_UPDATES, RAMBLER_ASKS = 1e9, 10, 0.02

DECLARATION = "declaration"


class TranscriptQuery(NamedTuple):
    folder: Path
    inputs: dict[str, Path]  # the files that it read, by the name of the step's argument
    dataset: str
    arm: Arm
    asked: dict[str, bool]  # the items that are wanted, and whether each asked

    def read(self, file: str, kind: type[Record]) -> Iterator[Record]:
        """Yield a file's records, or nothing if this run is of another step or data set."""
        if (self.folder / file).exists():
            yield from read_records(self.folder / file, kind)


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


class PlotStyle(NamedTuple):
    """How a method or policy appears in tables and figures, which are ordered by `rank`.

    Colours are from Okabe and Ito's palette and Paul Tol's, so that readers with any common colour
    blindness can tell bars and lines apart.
    """

    label: str
    colour: str
    rank: float = 500


def default_style(name: str) -> PlotStyle:
    """A look for a method that brings none: always the same, and unlike the trivial policies'."""
    return PlotStyle(name, SPARE_COLOURS[zlib.crc32(name.encode()) % len(SPARE_COLOURS)])


class PromptFormat(Settings):
    """How a benchmark addresses a model, which whoever takes that model away must keep to."""

    system: str = ""
    template: str = "{question}"  # of the user's turn
    asking: list[str]  # how a question can begin
    answering: str = ""  # and an answer, if all begin alike


class PreparedSplit(NamedTuple):
    """A prepared file, with its rough size for estimates."""

    file: KeyedArgument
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

    def first(self, groups: float | None) -> "PreparedSplit":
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


def files_of(sets: Mapping[str, PreparedSplit]) -> dict[str, KeyedArgument]:
    return {name: data.file for name, data in sets.items()}


@dataclass(frozen=True)
class PolicySpec:
    """What a method has made, as a benchmark needs it for an evaluation."""

    model: ModelArgument | None
    trained: bool = False  # if so, it is made once for each seed
    weights: KeyedArgument | None = None  # of a network that stands in for a language model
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

    def model(self, tuned: Sequence[Job] = ()) -> ModelArgument:
        """The arm's model, after these training jobs."""
        return self.planner.model(self.arm.model, tuned)

    def tuned_policy(self, tuned: Sequence[Job]) -> PolicySpec:
        return PolicySpec(self.model(tuned), trained=True)


class Benchmark(ABC):
    """Items in splits, an environment in which they are played, a scorer and metrics."""

    name: str
    batch: int  # records in each batch of an evaluation
    has: ClassVar[frozenset[Feature]]
    settings_kind: ClassVar[type[Settings]]  # its keys in a study's section of the config
    metrics: ClassVar[Mapping[str, Metric]]
    headline: ClassVar[tuple[str, ...]]  # the metrics that a finished run prints
    quotes: ClassVar[str]  # "module:function" that finds its transcripts for `whentoask show`
    looks: ClassVar[Mapping[str, PlotStyle]] = {}  # of rows that it adds to the methods' own

    def __init__(self, planner: Planner, settings: Any) -> None:
        self.planner, self.settings = planner, settings
        self.labels: dict[str, str] = {}  # that tell its jobs from another benchmark's in the study
        self.lacks: dict[Feature, str] = {}  # what it `has` in kind but not in this data

    @abstractmethod
    def training(self, task: Task, at_most: int | None = None) -> PreparedSplit:
        """The training split, or its first records."""

    @abstractmethod
    def evaluate(self, task: Task, policy: PolicySpec) -> list[RunArguments]:
        """Plan the jobs that let the policy act on the test items."""

    @abstractmethod
    def score(self, runs: list[RunArguments], left_out: dict[str, str]) -> Job:
        """Plan the job that writes the outcomes. `left_out` goes into its statistics."""

    @abstractmethod
    def tested(self) -> dict[str, PreparedSplit]:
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
    def manner(cls, settings: Mapping[str, Any], dataset: str) -> PromptFormat | None:
        """None if what it trains is no language model. `settings` are those that a run stored."""
        return None

    def as_used(self, data: PreparedSplit, label: str | None = None) -> PreparedSplit:
        """Return a prepared split or, in a rehearsal, just its longest records.

        `label` is a field of the records, if the rehearsal needs some with it and some without.
        """
        if not self.planner.rehearsal:
            return data
        count = records_to_rehearse(self.settings)
        job = self.planner.job(LONGEST, "longest", records=data.file, count=count, label=label)
        return data.first(count)._replace(file=job.output(Path(data.file.value).name))

    def is_fluent(self, model: ModelArgument | None) -> bool:
        """Whether estimates take this model to keep to the form of a reply."""
        if not model or model.is_endpoint or model.entry.plain:  # a plain one stops at a newline
            return True
        size = model.entry.parameters
        lessons = sum(job.workload["model"].lessons for job in model.tuned)
        return (size or math.inf) >= FLUENT_PARAMETERS or lessons >= FLUENT_AFTER_UPDATES

    def length(self, model: ModelArgument | None, usual: Length) -> Length:
        return usual if self.is_fluent(model) else RAMBLING

    def as_played(self, data: PreparedSplit, model: ModelArgument | None) -> PreparedSplit:
        """Return the data with the replies and turns that this model is expected to make of it."""
        if self.is_fluent(model):
            return data
        return data._replace(reply=RAMBLING, turns=(1, RAMBLER_ASKS)[: len(data.turns)])

    def demonstrations(self, task: Task) -> PreparedSplit:
        """Examples for SFT."""
        raise NotImplementedError

    def preferences(self, task: Task) -> PreparedSplit:
        """Pairs for DPO."""
        raise NotImplementedError

    def game(self, task: Task) -> tuple[Any, PreparedSplit]:
        """The environment that gives rewards, and the problems to play in it."""
        raise NotImplementedError


@dataclass(frozen=True)
class Method:
    """A module in whentoask.methods lists its own in `METHODS`, and that is all it takes."""

    name: str
    look: PlotStyle
    needs: Sequence[Feature]
    policy: Callable[[Task], PolicySpec | None]  # plans its jobs. None leaves this model out.
    starts_from: str | None = None  # the method whose policy its training changes
    trains: bool = False  # if so, an endpoint cannot take part
    settings_kind: type[Settings] = Settings  # its keys in a study's section of the config
    check: Callable[[Any], object] = lambda settings: None  # raises ValueError at a bad setting

    def lack_in(self, lacks: Mapping[Feature, str]) -> str | None:
        """The first of a data set's `lacks` that keeps this method from running."""
        return next((lacks[need] for need in self.needs if need in lacks), None)


def _check_methods(names: list[str], info: ValidationInfo) -> list[str]:
    for name in names:
        assert info.context is not None
        info.context["check_method"](name)
    return names


# For a setting that lists methods. The study that reads it says which of them fit.
MethodNames = Annotated[list[str], each_once("method"), AfterValidator(_check_methods)]


class SimulatedUser(NamedTuple):
    name: str
    function: str


class ItemRows(NamedTuple):
    name: str
    function: str


Declaration = Method | SimulatedUser | ItemRows
