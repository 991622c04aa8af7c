"""A study: some methods and models on one kind of benchmark, with variants of some arms."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from itertools import chain, product
from typing import Any

from pydantic import create_model

from whentoask.core.errors import UserError, unknown
from whentoask.core.settings import Settings
from whentoask.core.stored import Arm
from whentoask.models.interface import Chat
from whentoask.planning.arguments import identity_of
from whentoask.planning.audit import AUDIT
from whentoask.planning.benchmark import (
    Benchmark,
    Feature,
    Method,
    PolicySpec,
    PromptFormat,
    StudySettings,
    Task,
    TranscriptQuery,
)
from whentoask.planning.jobs import Job, Planner
from whentoask.planning.workload import files_of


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
    method.name: method for method in sorted(_FOUND, key=lambda method: method.style.rank)
}
METHODS = dict(SHIPPED_METHODS)  # and those of the plug-ins


@dataclass(frozen=True)
class Study:
    name: str
    benchmark: type[Benchmark]
    always: Sequence[str] = ()  # methods that run whether or not the config names them
    options: Mapping[str, object] = field(default_factory=dict)  # of its main arms, by method
    variants: Callable[[Task], Iterable[Task]] = lambda main: ()
    settings_kind: type[Settings] = Settings  # its own keys, such as those of its variants
    # Gives its benchmarks, if it has more than one.
    instances: Callable[[Planner, StudySettings], list[Benchmark]] | None = None
    warns_of_misfits: bool = True

    @property
    def methods(self) -> dict[str, Method]:
        """The methods whose needs the study's benchmark meets."""
        return {name: method for name, method in METHODS.items() if not self._unmet(method)}

    @property
    def shows_images(self) -> bool:
        return Feature.IMAGES in self.benchmark.has

    def read_settings(self, values: Mapping[str, Any]) -> StudySettings:
        """Check its section of the config, which has the keys of its benchmark and its methods."""
        return self.settings_model.model_validate(values, context={"method_named": self._method})

    def benchmarks(self, planner: Planner, settings: StudySettings) -> list[Benchmark]:
        if self.instances:
            return self.instances(planner, settings)
        return [self.benchmark(planner, settings)]

    def plan(self, benchmarks: Sequence[Benchmark], sweep: Mapping[str, Any] = {}) -> Job | None:
        """Add every job to the benchmarks' planner, and return any that scores.

        `sweep` has other settings to try, each by the name of its variant.
        """
        planner, settings = benchmarks[0].planner, benchmarks[0].settings
        left_out: dict[str, str] = {}
        evaluations = [runs for one in benchmarks for runs in self.evaluations(one, left_out)]
        for variant, point in sweep.items():
            evaluations += self._swept(planner, settings, variant, point)
        if not (self.always or settings.methods):
            raise UserError(f"studies.{self.name} needs `methods`: {', '.join(self.methods)}.")
        if not any(evaluations) and planner.passed_over:
            return None
        if not evaluations:
            untrained = [name for name, method in self.methods.items() if not method.trains]
            raise UserError(
                f"studies.{self.name}: an endpoint cannot be trained. Add a method that trains "
                f"nothing: {', '.join(untrained)}."
            )
        return benchmarks[0].score([run for runs in evaluations for run in runs], left_out)

    def evaluations(self, benchmark: Benchmark, left_out: dict[str, str]) -> Iterator[list[object]]:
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
        for model in benchmark.settings.models:
            for method in methods:
                yield from (taken := list(self._evaluations(benchmark, model, method)))
                if method.name in self.always and not taken:  # the others are scored beside it
                    for other in methods:
                        benchmark.planner.pass_over(
                            list(self._evaluations(benchmark, model, other))
                        )
                    break

    def prompt_format(self, settings: Mapping[str, Any], dataset: str) -> PromptFormat | None:
        return self.benchmark.prompt_format(settings, dataset)

    def plan_audit(self, benchmarks: Sequence[Benchmark]) -> Job | None:
        parts = [part for benchmark in benchmarks for part in benchmark.audits()]
        if not parts:
            return None
        job = benchmarks[0].planner.job(AUDIT, "audit", {"step": "audit"}, parts=parts)
        job.piece = None  # even if a model wrote the items, since its file is collected
        return job

    def chats(self, query: TranscriptQuery) -> dict[str, Chat]:
        """Return what was said in a run, by item."""
        return self.benchmark.quotes(query)

    def _evaluations(
        self, benchmark: Benchmark, model: str, method: Method
    ) -> Iterator[list[object]]:
        planner, options = benchmark.planner, [self.options.get(method.name)]
        if method.trains and not planner.trainable(model):
            return
        kinds, seeds = _kinds(planner), planner.config.seeds
        for seed in seeds:
            arm = Arm(model=model, method=method.name, variant="", seed=seed)
            main = Task(benchmark, arm, options)
            for task in chain([main], self.variants(main)):  # lazily, since a variant may add jobs
                if seed not in task.settings.seeds_of(method.name, task.arm.variant, seeds):
                    continue
                task, policy = _planned(task)
                if policy is None:
                    return
                runs, is_needed = benchmark.evaluate(task, policy), method.name in self.always
                # A rehearsal takes only the arms that bring a new kind of job.
                kinds, before = _kinds(planner), kinds
                if planner.rehearsal and not is_needed and kinds == before:
                    continue
                is_in_every_part = is_needed and not policy.trained
                runs_models = planner.part and planner.part.seeds
                if (is_in_every_part and runs_models) or planner.takes(runs, task.arm.seed):
                    yield runs
            if not (policy and policy.trained):  # seeds differ only in training
                return

    def _swept(
        self, planner: Planner, usual: StudySettings, variant: str, point: StudySettings
    ) -> Iterator[list[object]]:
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
                    runs = _runs(benchmark, arm.but(variant=variant))
                    if planner.takes(runs, seed * method.trains):
                        yield runs

    @property
    def settings_model(self) -> type[StudySettings]:
        """The keys of its section: its own, its benchmark's and each fitting method's."""
        kinds: list[type[Settings]] = [self.benchmark.settings_kind, self.settings_kind]
        kinds += [method.settings_kind for method in self.methods.values()]
        return _joined(*dict.fromkeys(kinds))

    def _unmet(self, method: Method) -> list[Feature]:
        return [need for need in method.needs if need not in self.benchmark.has]

    def _method(self, name: str) -> Method:
        if name not in METHODS:
            raise ValueError(unknown("method", name, self.methods))
        if unmet := self._unmet(METHODS[name]):
            raise ValueError(
                f"{name} does not fit the benchmark of this study: it needs {unmet[0].value}. "
                f"These fit: {', '.join(self.methods)}"
            )
        return METHODS[name]


def _runs(benchmark: Benchmark, arm: Arm) -> list[object]:
    task, policy = _planned(Task(benchmark, arm))
    return benchmark.evaluate(task, policy) if policy else []


def _planned(task: Task) -> tuple[Task, PolicySpec | None]:
    """A policy that is not trained has the seed 0, so that runs of any seeds share its results."""
    policy = METHODS[task.arm.method].policy(task)
    return (
        _planned(task.but(seed=0))
        if policy and task.arm.seed and not policy.trained
        else (task, policy)
    )


@cache
def _joined(*kinds: type[Settings]) -> Any:
    bases = [kind for kind in kinds if not any(kind in other.__mro__[1:] for other in kinds)]
    # Pydantic lists the fields of the last base first.
    return create_model("Settings", __base__=tuple(reversed(bases)))


def _kinds(planner: Planner) -> set[str]:
    jobs = planner.jobs.values() if planner.rehearsal else ()
    return {job.kind for job in jobs if job.stage in ("train", "predict")}
