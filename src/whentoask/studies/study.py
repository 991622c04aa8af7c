"""A study: some methods and models on one kind of benchmark, with variants of some arms."""

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Annotated, Any

from pydantic import Field, create_model, model_validator

from whentoask.core.errors import UserError, unknown
from whentoask.core.schema import Settings, each_once
from whentoask.core.stored import Arm
from whentoask.models.interface import Chat
from whentoask.planning.benchmark import Benchmark, Feature, Run, Task
from whentoask.planning.discovery import discover
from whentoask.planning.jobs import Job
from whentoask.planning.method import Method, MethodNames
from whentoask.planning.planner import Planner
from whentoask.planning.stored_run import Found

_FOUND = discover("whentoask.methods", "METHODS").values()
METHODS: dict[str, Method] = {
    method.name: method for method in sorted(_FOUND, key=lambda method: method.look.rank)
}


class StudySettings(Settings):
    models: Annotated[list[str], each_once("model")] = Field(min_length=1)
    methods: MethodNames = Field(default_factory=list, min_length=1)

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

    @cached_property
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

    def plan(self, benchmarks: Sequence[Benchmark]) -> Job:
        """Add every job to the benchmarks' planner, and return the one that scores."""
        planner, settings = benchmarks[0].planner, benchmarks[0].settings
        evaluations: list[list[Run]] = []
        left_out: dict[str, str] = {}
        for benchmark in benchmarks:
            methods = []
            for name in dict.fromkeys([*self.always, *settings.methods]):
                if lack := METHODS[name].lack_in(benchmark.lacks):
                    left_out[f"needs {benchmark.name} {name}"] = lack
                    planner.notices.append(f"{benchmark.name}: Not {name}: it needs {lack}.")
                else:
                    methods.append(METHODS[name])
            for model in settings.models:
                for method in methods:
                    evaluations += self._evaluations(benchmark, model, method)
        if not evaluations:
            untrained = [name for name, method in self.methods.items() if not method.trains]
            raise UserError(
                f"studies.{self.name}: an endpoint cannot be trained. Add a method that trains "
                f"nothing: {', '.join(untrained)}."
            )
        return benchmarks[0].score([run for runs in evaluations for run in runs], left_out)

    def chats(self, found: Found) -> dict[str, Chat]:
        """Return what was said in a run, by item."""
        return pkgutil.resolve_name(self.benchmark.quotes)(found)

    def _evaluations(self, benchmark: Benchmark, model: str, method: Method) -> Iterator[list[Run]]:
        planner, options = benchmark.planner, self.options.get(method.name, {})
        if method.trains and not planner.trainable(model):
            return
        kinds = _kinds(planner)
        for seed in planner.config.seeds:
            arm = Arm(model=model, method=method.name, variant="", seed=seed)
            main = Task(planner, benchmark, benchmark.settings, arm, options)
            for task in chain([main], self.variants(main)):  # lazily, since a variant may add jobs
                if (policy := method.policy(task)) is None:
                    return
                runs = benchmark.evaluate(task, policy)
                # A rehearsal takes only the arms that bring a new kind of job.
                kinds, before = _kinds(planner), kinds
                if not planner.rehearsal or method.name in self.always or kinds != before:
                    yield runs
            if not (policy and policy.trained):  # seeds differ only in training
                return

    @cached_property
    def settings_model(self) -> type[Settings]:
        """The keys of its section: its own, its benchmark's and each fitting method's."""
        kinds: list[type[Settings]] = [
            StudySettings,
            self.benchmark.settings_kind,
            self.settings_kind,
        ]
        kinds += [method.settings_kind for method in self.methods.values()]
        bases = [kind for kind in kinds if not any(kind in other.__mro__[1:] for other in kinds)]
        # Pydantic lists the fields of the last base first.
        return create_model("Settings", __base__=tuple(dict.fromkeys(reversed(bases))))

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


def _kinds(planner: Planner) -> set[str]:
    jobs = planner.jobs.values() if planner.rehearsal else ()
    return {job.kind for job in jobs if job.stage in ("train", "predict")}
