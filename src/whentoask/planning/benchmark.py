"""The two interfaces of the package: `Benchmark` and `Method`.

A method turns a model and a benchmark's training split into a policy, which the benchmark
evaluates and scores. Both only plan jobs, and neither loads a model.
"""

import copy
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from pydantic import AfterValidator, Field, PositiveInt, ValidationInfo, model_validator

from whentoask.analysis.metrics import Metric
from whentoask.core.files import Record, read_records
from whentoask.core.outcomes import Outcome
from whentoask.core.settings import Settings, each_once
from whentoask.core.step import Component, Step
from whentoask.core.stored import Arm
from whentoask.models.interface import Chat
from whentoask.planning.alone import PART, Alone
from whentoask.planning.arguments import KeyedArgument, ModelArgument
from whentoask.planning.audit import Audit
from whentoask.planning.jobs import Job, Planner, job_name
from whentoask.planning.rehearsal import LONGEST, records_to_rehearse
from whentoask.planning.workload import Batches, PreparedSplit, Trial

RunArguments = dict[str, Any]  # an arm's labels and its transcripts, as the scoring step takes them
SPARE_COLOURS = ("#AA3377", "#228833", "#EE6677", "#332288", "#997700", "#33BBEE", "#CC3311")
DECLARATION = "declaration"  # the attribute in which a plug-in's function has its `Declaration`

Part = TypeVar("Part")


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


def _check_methods(names: list[str], info: ValidationInfo) -> list[str]:
    for name in names:
        assert info.context is not None
        info.context["method_named"](name)
    return names


# For a setting that lists methods. The study that reads it says which of them fit.
MethodNames = Annotated[list[str], each_once("method"), AfterValidator(_check_methods)]


def _compiles(pattern: str) -> str:
    """It stays text, as every other key of the settings is."""
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


class StudySettings(Settings):
    """A study's section of the config. Its benchmark and its methods each add keys to these."""

    models: Annotated[list[str], each_once("model")] = Field(min_length=1)
    methods: MethodNames = Field(default_factory=list)
    # By a pattern in "method/variant", how many of the seeds an arm gets. The first match counts.
    most_seeds: dict[Annotated[str, AfterValidator(_compiles)], PositiveInt] = Field(
        default_factory=dict
    )
    claims: dict[str, dict[str, Any]] = Field(default_factory=dict)  # a user's own

    def seeds_of(self, method: str, variant: str, seeds: Sequence[int]) -> Sequence[int]:
        caps = (n for arm, n in self.most_seeds.items() if re.search(arm, f"{method}/{variant}"))
        return seeds[: next(caps, None)]

    def part(self, kind: type[Part]) -> Part:
        """Return these settings as one of the kinds that they join, such as a method's."""
        assert isinstance(self, kind)
        return self

    @model_validator(mode="after")
    def _methods_can_run(self, info: ValidationInfo) -> Self:
        for name in self.methods:
            assert info.context is not None
            info.context["method_named"](name).check(self)
        return self


BenchmarkSettings = TypeVar("BenchmarkSettings", bound=StudySettings, covariant=True)
Evaluation = TypeVar("Evaluation")  # what `evaluate` hands to `score`, most often `RunArguments`


class PlotStyle(NamedTuple):
    """How a method or policy appears in tables and figures, which are ordered by `rank`.

    Colours are from Okabe and Ito's palette and Paul Tol's, so that readers with any common colour
    blindness can tell bars and lines apart.
    """

    label: str
    colour: str
    rank: float = 500


def default_style(name: str) -> PlotStyle:
    """A style for a method that brings none: always the same, and unlike the trivial policies'."""
    return PlotStyle(name, SPARE_COLOURS[zlib.crc32(name.encode()) % len(SPARE_COLOURS)])


class PromptFormat(Settings):
    """How a benchmark addresses a model, which whoever takes that model away must keep to."""

    system: str = ""
    template: str = "{question}"  # of the user's turn
    asking: list[str]  # how a question can begin
    answering: str = ""  # and an answer, if all begin alike


@dataclass(frozen=True)
class PolicySpec:
    """What a method has made: all that a benchmark needs to plan the policy's evaluation."""

    model: ModelArgument | None
    trained: bool = False  # if so, it is made once for each seed
    weights: KeyedArgument | None = None  # of a network that stands in for a language model
    behaviour: Component | None = None  # such as a `QAPolicy`, if the model does not simply reply
    step: Step | None = None  # that evaluates it, in place of the benchmark's own
    arguments: dict[str, Any] = field(default_factory=dict)  # more for the step that evaluates it
    # For estimates: the calls that it makes in the place of a plain model's for one turn, and the
    # share of the episodes that reach each turn, if that is not the data's.
    calls: Callable[[Batches], Sequence[Batches]] = lambda plain: [plain]
    turns: Sequence[float] | None = None


@dataclass(frozen=True)
class Task:
    """One arm of a study: a model, a method, a variant and a seed, on one benchmark."""

    benchmark: "Benchmark[StudySettings, Any]"
    arm: Arm
    options: Sequence[object] = ()  # what sets this arm apart. Each is of a class of its reader's.

    @property
    def planner(self) -> Planner:
        return self.benchmark.planner

    @property
    def settings(self) -> StudySettings:
        return self.benchmark.settings

    @property
    def name(self) -> str:
        return job_name(self.arm.labels)

    def option(self, kind: type[Part]) -> Part:
        """Return the arm's options of this class, or else its defaults."""
        return next((given for given in self.options if isinstance(given, kind)), kind())

    def but(self, **labels: Any) -> "Task":
        return replace(self, arm=self.arm.but(**labels))

    def variant(self, name: str, *options: object) -> "Task":
        return replace(self.but(variant=name), options=options)

    def model(self, tuned: Sequence[Job] = ()) -> ModelArgument:
        """The arm's model, after these training jobs."""
        return self.planner.model(self.arm.model, tuned)

    def tuned_policy(self, tuned: Sequence[Job]) -> PolicySpec:
        return PolicySpec(self.model(tuned), trained=True)


class DevelopmentFold(NamedTuple):
    """The episodes on which a trainer's snapshots are scored."""

    environment: Component | None  # None if the trainer makes its own
    data: PreparedSplit
    max_new_tokens: int
    balanced: bool = False  # whether those that need a question weigh as much as all the others


class TranscriptQuery(NamedTuple):
    """A stored run, and the items whose transcripts `whentoask show` wants from it."""

    folder: Path
    inputs: dict[str, Path]  # the files that it read, by the name of the step's argument
    dataset: str
    arm: Arm
    asked: dict[str, bool]  # the items that are wanted, and whether each asked

    def read(self, file: str, kind: type[Record]) -> Iterator[Record]:
        """Yield a file's records, or nothing if this run is of another step or data set."""
        if (self.folder / file).exists():
            yield from read_records(self.folder / file, kind)


class Benchmark(ABC, Generic[BenchmarkSettings, Evaluation]):
    """Plans a data set's jobs: its splits, its training examples, evaluations and scoring."""

    name: str
    batch: int  # records in each batch of an evaluation
    has: ClassVar[frozenset[Feature]]
    settings_kind: ClassVar[type[StudySettings]]  # its keys in a study's section of the config
    outcome_kind: ClassVar[type[Outcome]]
    metrics: ClassVar[Mapping[str, Metric]]
    headline: ClassVar[tuple[str, ...]]  # the metrics that a finished run prints
    # A table across benchmarks shows the first of these that a data set has.
    main_metrics: ClassVar[tuple[str, ...]] = ("macro_f1",)
    styles: ClassVar[Mapping[str, PlotStyle]] = {}  # of rows that it adds to the methods' own
    # If one run gives the outcomes of several methods, their names, with the main one first.
    readings: ClassVar[tuple[str, ...]] = ()
    caveat: ClassVar[str] = ""  # which `eval` prints with the results of its usual methods

    def __init__(self, planner: Planner, settings: BenchmarkSettings) -> None:
        self.planner, self.settings = planner, settings
        self.labels: dict[str, str] = {}  # that tell its jobs from another benchmark's in the study
        self.lacks: dict[Feature, str] = {}  # what it `has` in kind but not in this data
        self.alone: Alone | None = None  # unless it is part of a study

    @abstractmethod
    def training(self, task: Task, at_most: int | None = None) -> PreparedSplit:
        """The training split, or its first records."""

    @abstractmethod
    def evaluate(self, task: Task, policy: PolicySpec) -> list[Evaluation]:
        """Plan the jobs that let the policy act on the test items."""

    @abstractmethod
    def score(self, runs: list[Evaluation], left_out: dict[str, str]) -> Job:
        """Plan the job that writes the outcomes. `left_out` goes into its statistics."""

    @abstractmethod
    def tested(self) -> dict[str, PreparedSplit]:
        """The test items, by the name of their data set in the outcomes."""

    @staticmethod
    @abstractmethod
    def quotes(query: TranscriptQuery) -> dict[str, Chat]:
        """What was said in a stored run, by item."""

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
    def prompt_format(cls, settings: Mapping[str, Any], dataset: str) -> PromptFormat | None:
        """None if what it trains is no language model. `settings` are those that a run stored."""
        return None

    def dataset_named(self, name: str) -> str | None:
        """The data set that a user means by a name, if it is one of this benchmark's."""
        datasets = list(self.tested())
        return name if name in datasets else datasets[0] if name == self.name else None

    def for_testing(self, alone: Alone) -> Self:
        """Return a copy whose `evaluate` plans only these test items, and trains nothing."""
        narrowed = copy.copy(self)
        narrowed.alone = alone
        return narrowed

    def usual_methods(self) -> list[str]:
        """Those by which a model is tested alone. The first takes the model as it is."""
        return ["base"]

    def score_alone(self, runs: list[Evaluation]) -> Job:
        """Like `score`, but the runs need no other model's or method's beside them."""
        return self.score(runs, {})

    def test_records(self, dataset: str) -> PreparedSplit:
        """The records that a model meets when it is tested alone."""
        return self.tested()[dataset]

    def as_tested(self, data: PreparedSplit, within: str | None = None) -> PreparedSplit:
        """Return a test split, or the part of it that a model meets alone.

        `within` is the field that lists a record's items, if it has several.
        """
        if not self.alone or self.alone.stop is None:
            return data
        start, stop = self.alone.start, self.alone.stop
        job = self.planner.job(
            PART, "part", records=data.file, start=start, stop=stop, within=within
        )
        items = min(data.items, stop - start)
        return data._replace(file=job.output(Path(data.file.value).name), items=items)

    def as_used(self, data: PreparedSplit, label: str | None = None) -> PreparedSplit:
        """Return a prepared split or, in a rehearsal, just its longest records.

        `label` is a field of the records, if the rehearsal needs some with it and some without.
        """
        if not self.planner.rehearsal:
            return data
        count = records_to_rehearse(self.settings)
        job = self.planner.job(LONGEST, "longest", records=data.file, count=count, label=label)
        return data.first(count)._replace(file=job.output(Path(data.file.value).name))

    def development(self) -> DevelopmentFold | None:
        """None if its settings give it no development fold."""
        return None

    def demonstrations(self, task: Task) -> PreparedSplit:
        """Examples for SFT."""
        raise NotImplementedError

    def preferences(self, task: Task) -> PreparedSplit:
        """Pairs for DPO."""
        raise NotImplementedError

    def rl_environment(self, task: Task) -> tuple[Component, PreparedSplit]:
        """The `Environment` that gives rewards, and the split whose episodes are played in it."""
        raise NotImplementedError


@dataclass(frozen=True)
class Method:
    """Plans the jobs that make a policy. A module lists its own in `METHODS`, and that is all."""

    name: str
    style: PlotStyle
    needs: Sequence[Feature]
    policy: Callable[[Task], PolicySpec | None]  # plans its jobs. None leaves this model out.
    starts_from: str | None = None  # the method whose policy its training changes
    trains: bool = False  # if so, an endpoint cannot take part
    settings_kind: type[Settings] = Settings  # its keys in a study's section of the config
    check: Callable[[StudySettings], object] = lambda settings: None  # raises a ValueError

    def lack_in(self, lacks: Mapping[Feature, str]) -> str | None:
        """The first of a data set's `lacks` that keeps this method from running."""
        return next((lacks[need] for need in self.needs if need in lacks), None)


class SimulatedUser(NamedTuple):
    name: str
    function: str


class ItemRows(NamedTuple):
    name: str
    function: str


Declaration = Method | SimulatedUser | ItemRows
