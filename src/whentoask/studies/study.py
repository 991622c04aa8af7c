"""A study: some methods and models on one kind of benchmark, with variants of some arms."""

import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from itertools import chain, product
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveInt, create_model, model_validator

from whentoask.core.errors import UserError, unknown
from whentoask.core.settings import Settings, each_once
from whentoask.core.stored import Arm
from whentoask.models.interface import Chat
from whentoask.planning.arguments import identity_of
from whentoask.planning.audit import AUDIT
from whentoask.planning.benchmark import (
    Benchmark,
    Feature,
    Method,
    MethodNames,
    PromptFormat,
    RunArguments,
    Task,
    TranscriptQuery,
    files_of,
)
from whentoask.planning.jobs import Job, Planner


def modules_of(package: str) -> list[str]:
    folders = importlib.import_module(package).__path__
    return [module.name for module in pkgutil.iter_modules(folders, f"{package}.")]


def discover(attribute: str, modules: Iterable[str]) -> dict[str, Any]:
    """Return, by name, what these modules list in this attribute, so that it needs no registry."""
    entries: dict[str, Any] = {}
    for module in modules:
        for entry in getattr(importlib.import_module(module), attribute, ()):
            if entries.setdefault(entry.name, entry) is not entry:
                raise UserError(f"{module} uses the name '{entry.name}', which is taken.")
    return entries


# A method that fits only one benchmark is in that benchmark's methods.py.
_OWN = filter(find_spec, (f"{name}.methods" for name in modules_of("whentoask.benchmarks")))
_FOUND = discover("METHODS", [*modules_of("whentoask.methods"), *_OWN]).values()
SHIPPED_METHODS: dict[str, Method] = {
    method.name: method for method in sorted(_FOUND, key=lambda method: method.look.rank)
}
METHODS = dict(SHIPPED_METHODS)  # and those of the plug-ins


def _compiles(pattern: str) -> str:
    """It stays text, as every other key of the settings is."""
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


class StudySettings(Settings):
    models: Annotated[list[str], each_once("model")] = Field(min_length=1)
    methods: MethodNames = Field(default_factory=list)
    # By a pattern in "method/variant", how many of the seeds an arm gets. The first match counts.
    most_seeds: dict[Annotated[str, AfterValidator(_compiles)], PositiveInt] = Field(
        default_factory=dict
    )
    claims: dict[str, dict[str, Any]] = Field(default_factory=dict)  # a user's own

    def seeds_of(self, method: str, variant: str, seeds: Sequence[int]) -> Sequence[int]:
        limits = self.most_seeds.items()
        return seeds[
            : next((n for arm, n in limits if re.search(arm, f"{method}/{variant}")), None)
        ]

    @model_validator(mode="after")
    def _methods_can_run(self) -> "StudySettings":
        for name in self.methods:
            METHODS[name].check(self)
        return self


@dataclass(frozen=True)
class Study:
    name: str
    benchmark: type[Benchmark]
    always: Sequence[str] = ()  # methods that run whether or not the config names them
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by method
    variants: Callable[[Task], Iterable[Task]] = lambda main: ()
    settings_kind: type[Settings] = Settings  # its own keys, such as those of its variants
    instances: Callable[[Planner, Any], list[Benchmark]] | None = None  # if it is not just one
    warns_of_misfits: bool = True

    @property
    def methods(self) -> dict[str, Method]:
        """The methods whose needs the study's benchmark meets."""
        return {name: method for name, method in METHODS.items() if not self._unmet(method)}

    @property
    def shows_images(self) -> bool:
        return Feature.IMAGES in self.benchmark.has

    def read_settings(self, values: Mapping[str, Any]) -> Any:
        """Check its section of the config, which has the keys of its benchmark and its methods."""
        return self.settings_model.model_validate(values, context={"check_method": self._check})

    def benchmarks(self, planner: Planner, settings: Any) -> list[Benchmark]:
        if self.instances:
            return self.instances(planner, settings)
        return [self.benchmark(planner, settings)]

    def plan(self, benchmarks: Sequence[Benchmark], sweep: Mapping[str, Any] = {}) -> Job:
        """Add every job to the benchmarks' planner, and return the one that scores.

        `sweep` has other settings to try, each by the name of its variant.
        """
        planner, settings = benchmarks[0].planner, benchmarks[0].settings
        left_out: dict[str, str] = {}
        evaluations = [runs for one in benchmarks for runs in self.evaluations(one, left_out)]
        for variant, point in sweep.items():
            evaluations += self._swept(planner, settings, variant, point)
        if not (self.always or settings.methods):
            raise UserError(f"studies.{self.name} needs `methods`: {', '.join(self.methods)}.")
        if not evaluations:
            untrained = [name for name, method in self.methods.items() if not method.trains]
            raise UserError(
                f"studies.{self.name}: an endpoint cannot be trained. Add a method that trains "
                f"nothing: {', '.join(untrained)}."
            )
        return benchmarks[0].score([run for runs in evaluations for run in runs], left_out)

    def evaluations(
        self, benchmark: Benchmark, left_out: dict[str, str]
    ) -> Iterator[list[RunArguments]]:
        """Plan each method that the data allows, and note the others in `left_out`."""
        methods = []
        for name in dict.fromkeys([*self.always, *benchmark.settings.methods]):
            if lack := METHODS[name].lack_in(benchmark.lacks):
                left_out[f"needs {benchmark.name} {name}"] = lack
                if self.warns_of_misfits:
                    benchmark.planner.notices.append(
                        f"{benchmark.name}: Not {name}: it needs {lack}."
                    )
            else:
                methods.append(METHODS[name])
        for model, method in product(benchmark.settings.models, methods):
            yield from self._evaluations(benchmark, model, method)

    def manner(self, settings: Mapping[str, Any], dataset: str) -> PromptFormat | None:
        return self.benchmark.manner(settings, dataset)

    def plan_audit(self, benchmarks: Sequence[Benchmark]) -> Job | None:
        parts = [part for benchmark in benchmarks for part in benchmark.audits()]
        planner = benchmarks[0].planner
        return planner.job(AUDIT, "audit", {"step": "audit"}, parts=parts) if parts else None

    def chats(self, found: TranscriptQuery) -> dict[str, Chat]:
        """Return what was said in a run, by item."""
        return pkgutil.resolve_name(self.benchmark.quotes)(found)

    def _evaluations(
        self, benchmark: Benchmark, model: str, method: Method
    ) -> Iterator[list[RunArguments]]:
        planner, options = benchmark.planner, self.options.get(method.name, {})
        if method.trains and not planner.trainable(model):
            return
        kinds, seeds = _kinds(planner), planner.config.seeds
        for seed in seeds:
            arm = Arm(model=model, method=method.name, variant="", seed=seed)
            main = Task(planner, benchmark, benchmark.settings, arm, options)
            for task in chain([main], self.variants(main)):  # lazily, since a variant may add jobs
                if seed not in task.settings.seeds_of(method.name, task.arm.variant, seeds):
                    continue
                if (policy := method.policy(task)) is None:
                    return
                runs = benchmark.evaluate(task, policy)
                # A rehearsal takes only the arms that bring a new kind of job.
                kinds, before = _kinds(planner), kinds
                if not planner.rehearsal or method.name in self.always or kinds != before:
                    yield runs
            if not (policy and policy.trained):  # seeds differ only in training
                return

    def _swept(
        self, planner: Planner, usual: Any, variant: str, point: Any
    ) -> Iterator[list[RunArguments]]:
        """Evaluate the arms whose jobs these settings change, and no others."""
        trials = [self.benchmarks(planner.apart(), settings) for settings in (usual, point)]
        for before, after, benchmark in zip(*trials, self.benchmarks(planner, point), strict=True):
            if identity_of(files_of(before.tested())) != identity_of(files_of(after.tested())):
                raise UserError(f"studies.{self.name}: {variant} would change the test items.")
            for model, name, seed in product(usual.models, usual.methods, planner.config.seeds):
                method, arm = METHODS[name], Arm(model=model, method=name, variant="", seed=seed)
                seeds = usual.seeds_of(name, variant, planner.config.seeds)[
                    : None if method.trains else 1
                ]
                is_barred = method.trains and not planner.trainable(model)
                if is_barred or seed not in seeds or method.lack_in(benchmark.lacks):
                    continue
                if identity_of(_runs(before, arm)) != identity_of(_runs(after, arm)):
                    yield _runs(benchmark, arm.but(variant=variant))

    @property
    def settings_model(self) -> type[Settings]:
        """The keys of its section: its own, its benchmark's and each fitting method's."""
        kinds: list[type[Settings]] = [
            StudySettings,
            self.benchmark.settings_kind,
            self.settings_kind,
        ]
        kinds += [method.settings_kind for method in self.methods.values()]
        return _joined(*dict.fromkeys(kinds))

    def _unmet(self, method: Method) -> list[Feature]:
        return [need for need in method.needs if need not in self.benchmark.has]

    def _check(self, name: str) -> None:
        if name not in METHODS:
            raise ValueError(unknown("method", name, self.methods))
        for need in self._unmet(METHODS[name]):
            raise ValueError(
                f"{name} does not fit the benchmark of this study: it needs {need.value}. "
                f"These fit: {', '.join(self.methods)}"
            )


def _runs(benchmark: Benchmark, arm: Arm) -> list[RunArguments]:
    task = Task(benchmark.planner, benchmark, benchmark.settings, arm)
    policy = METHODS[arm.method].policy(task)
    return benchmark.evaluate(task, policy) if policy else []


@cache
def _joined(*kinds: type[Settings]) -> type[Settings]:
    bases = [kind for kind in kinds if not any(kind in other.__mro__[1:] for other in kinds)]
    # Pydantic lists the fields of the last base first.
    return create_model("Settings", __base__=tuple(reversed(bases)))


def _kinds(planner: Planner) -> set[str]:
    jobs = planner.jobs.values() if planner.rehearsal else ()
    return {job.kind for job in jobs if job.stage in ("train", "predict")}
