"""Jobs, and the planner with which benchmarks and methods add them and find models and data.

A job is a step with its arguments. Its key, a hash of both, names the folder that it writes. So a
job has to run exactly when that folder is missing or damaged, whatever the timestamps say.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple, Self

from whentoask.core.errors import UserError, unknown
from whentoask.core.layout import PREPARED, RESULTS
from whentoask.core.pieces import piece_of
from whentoask.core.settings import Settings
from whentoask.core.step import Step
from whentoask.core.stored import Labels
from whentoask.planning.arguments import (
    KeyedArgument,
    ModelArgument,
    ServerLaunch,
    identity_of,
    key_of,
    values_of,
)
from whentoask.planning.config import Config
from whentoask.planning.downloads import DataDownload, Download, checksum
from whentoask.planning.keys import as_keyed
from whentoask.planning.models import ModelCatalog
from whentoask.planning.rehearsal import Rehearsal
from whentoask.planning.workload import Usage, Workload

MANIFEST = "manifest.json"
COSTLY = ("train", "predict")  # the stages that run a model


class Job:
    """One call of a step, and the places of its output, its log and its checkpoints."""

    def __init__(
        self,
        results: Path,
        study: str,
        step: Step,
        name: str,
        arguments: dict[str, Any],
        labels: Labels,
    ) -> None:
        self.study, self.step, self.stage, self.labels = study, step, step.stage, labels
        self.workload: Workload = {}
        self.settings: Settings | None = arguments.get("settings")
        self.models = {  # by role, which is the name of the argument
            role: model for role, model in arguments.items() if isinstance(model, ModelArgument)
        }
        # Jobs of one kind need the same of a machine.
        self.kind = ", ".join([step.name, *self._particulars()])
        self.values, self.needs = values_of(arguments)
        keyed_step, self.identity = as_keyed(str(step), identity_of(arguments))
        self.key = key_of([keyed_step, self.identity])

        self.name = f"{name}-{self.key}"
        self.folder = results / "runs" / self.stage / study / self.name
        self.manifest = self.folder / MANIFEST
        self.log = results / "logs" / self.stage / study / f"{self.name}.log"
        # Outside the folder, which Snakemake clears when it starts a job again. Two studies may
        # have the same job, and run it at once.
        self.scratch = results / "checkpoints" / f"{self.name}-{study}"
        self.piece: Path | None = None  # the planner gives one to what rests on a model's work
        self.makers: list[Job] = []  # of its inputs
        self._data = {name: one for name, one in arguments.items() if name not in self.models}

    def __str__(self) -> str:
        model = f" ({self.labels['model']})" if "model" in self.labels else ""
        return f"{self.stage} {self.study}/{self.name}{model}"

    @property
    def is_done(self) -> bool:
        """Whether it has finished, on this machine or on any other."""
        return self.manifest.exists() or bool(self.piece and self.piece.exists())

    @property
    def is_restorable(self) -> bool:
        """Whether its folder is absent, and its piece can give that back."""
        has_outputs = self.step.recorder and self.piece and self.piece.exists()
        return bool(has_outputs) and not any(self.folder.glob("*"))

    @property
    def reads(self) -> list[Path]:
        """The files that it needs besides weights, and so all that restoring it needs."""
        weights = {maker.manifest for maker in self.makers if maker.stage == "train"}
        return [path for path in values_of(self._data)[1] if path not in weights]

    def inputs(self, to_restore: bool = False) -> list[Path]:
        """Return the files that must exist before it starts. It restores others from pieces."""
        restored = {maker.manifest: maker for maker in self.makers if maker.is_restorable}
        paths = self.reads if to_restore else self.needs
        each = (restored[path].inputs(True) if path in restored else [path] for path in paths)
        return list(dict.fromkeys(chain.from_iterable(each)))

    @property
    def tuning(self) -> str | None:
        """Which weights of a language model the job trains, if any: lora, qlora or full."""
        return getattr(self.settings, "tuning", None)

    @property
    def local_models(self) -> dict[str, ModelArgument]:
        """The models that the job loads into its own process, by role."""
        return {role: model for role, model in self.models.items() if not model.is_endpoint}

    @property
    def servers(self) -> dict[str, ServerLaunch]:
        """The servers that the job starts for itself, by the model that each serves."""
        endpoints = filter(None, (model.served for model in self.models.values()))
        return {each.value.model: each.server for each in endpoints if each.server}

    @property
    def only_calls(self) -> bool:
        """Whether it does nothing but wait for others' servers, so that queueing would be waste."""
        return bool(self.models) and all(model.remote for model in self.models.values())

    def costs(self, **usage: Usage) -> Self:
        """Record roughly what the job asks of each model, by the argument that holds it."""
        self.workload |= usage
        return self

    def output(self, file: str = "") -> KeyedArgument:
        """Return one of this job's files, or its folder, as an argument for another job."""
        return KeyedArgument(str(self.folder / file), f"{self.key}/{file}", needs=(self.manifest,))

    def _particulars(self) -> Iterator[str]:
        """Yield what sets the job's demands apart from those of other jobs of its step."""
        if self.tuning:
            yield f"by {self.tuning}"
        for role, model in self.models.items():
            name = f"{model.endpoint.value.model} (served)" if model.endpoint else model.name
            if model.tuned:
                name += f" after {model.tuned[-1].tuning}"
            yield name if role == "model" else f"{role.replace('_', ' ')} {name}"


class Part(NamedTuple):
    """The part of a plan that has only the work of some seeds, and what was done before."""

    seeds: Sequence[int]
    stored: Collection[Path]  # the pieces of the jobs that had finished


class Planner:
    """Collects one study's jobs, with the downloads and the caches that they need."""

    def __init__(
        self,
        study: str,
        scale: str,
        config: Config,
        data_dir: Path | None,
        rehearsal: Rehearsal | None = None,
        folder: Path | None = None,
        part: Part | None = None,
    ) -> None:
        """Its jobs write under the scale's results or, outside the workflow, in a `folder`."""
        self.rehearsal, self.results = rehearsal, folder or results_folder(scale, rehearsal)
        self.study, self.scale, self.config, self.data_dir = study, scale, config, data_dir
        self.folder, self.part = folder, part
        self.passed_over: set[str] = set()  # the keys of costly jobs that it did not take
        self.by_manifest: dict[Path, Job] = {}
        self.jobs: dict[str, Job] = {}  # by key, each after those that it needs
        self.borrowed: dict[str, Job] = {}  # another study's, which need not be run twice
        self.downloads: dict[Path, Download] = {}
        self.caches: set[Path] = set()
        self.models: set[str] = set()  # that were asked for, in any role
        self.notices: list[str] = []  # what a user might expect, and will not get
        self.checks: set[Job] = set()  # that must pass before the study's costly jobs start
        self.responses = folder / "responses" if folder else response_folder(scale, rehearsal)
        self._catalog = ModelCatalog(config, rehearsal, self.responses, self.downloads)

    def job(self, step: Step, name: str, labels: Labels | None = None, /, **arguments: Any) -> Job:
        """Add a job to the plan. Asking twice for the same work gives the same job."""
        job = Job(self.results, self.study, step, name, arguments, labels or {})
        if self.folder and job.stage == "prepare":  # all callers share what is of data alone
            is_of_data = not any(path.is_relative_to(self.results) for path in job.needs)
            job = (
                Job(PREPARED, self.study, step, name, arguments, job.labels) if is_of_data else job
            )
        if job.key not in self.jobs:
            job.makers = self._makers(job.needs)
            is_costly = job.stage in COSTLY or any(maker.piece for maker in job.makers)
            if is_costly and job.stage != "score" and not self.rehearsal:
                job.piece = None if self.folder else piece_of(self.results, job.folder)
            job = self.jobs[job.key] = self.borrowed.get(job.key, job)
            self.by_manifest[job.manifest] = job
        return self.jobs[job.key]

    def takes(self, work: object, seed: int = 0) -> bool:
        """Whether the plan is to have the work of this seed that these arguments rest on."""
        if not self.part or seed in self.part.seeds:
            return True
        if not (is_done := all(job.piece in self.part.stored for job in self._costly_behind(work))):
            self.pass_over(work)
        return is_done

    def pass_over(self, work: object) -> None:
        self.passed_over.update(job.key for job in self._costly_behind(work))

    def _costly_behind(self, work: object) -> list[Job]:
        jobs, waiting = set(), self._makers(values_of({"": work})[1])
        while waiting:
            jobs.add(job := waiting.pop())
            waiting += (maker for maker in job.makers if maker not in jobs)
        return [job for job in jobs if job.stage in COSTLY]

    def _makers(self, paths: Sequence[Path]) -> list[Job]:
        return [self.by_manifest[path] for path in paths if path in self.by_manifest]

    def model(self, name: str, tuned: Sequence[Job] = (), tiny: bool = False) -> ModelArgument:
        """Return a configured model after these training jobs.

        If `tiny`, its stand-in is so even in a full-size rehearsal, as that of a served model is.
        """
        if name not in self.config.models:
            raise UserError(f"studies.{self.study}: {unknown('model', name, self.config.models)}")
        self.models.add(name)
        return self._catalog.argument(name, tuned, tiny)

    def helper(self, name: str | None) -> ModelArgument | None:
        """Return the model of a supporting role, such as the judge, if the config names one."""
        return self.model(name) if name else None

    def seeing_model(self, name: str) -> ModelArgument:
        """Return a model that is shown images. An endpoint is taken at its word."""
        model = self.model(name)
        if model.is_endpoint:
            return model
        if model.entry.vision is None:
            raise UserError(
                f"studies.{self.study}: {name} would be shown images. If it can see them, give its "
                "entry `vision: {}`."
            )
        model = replace(model, sees=True)
        return replace(model, image_cache=self.cache("images", 1, model=model))

    def trainable(self, name: str) -> bool:
        return not self.model(name).is_endpoint

    def data(self, name: str) -> KeyedArgument:
        """Return a file that config/data.yaml pins, and have it downloaded."""
        if name not in self.config.data:
            raise UserError(f"studies.{self.study}: {unknown('data file', name, self.config.data)}")
        download = DataDownload(name, self.config.data[name], self.data_dir).as_at_hand()
        path = download.done
        self.downloads[path] = download
        return KeyedArgument(str(path), download.file.checksum, (path,))

    def own_file(self, path: Path) -> KeyedArgument:
        """Return a file of the user's, which keys know by its content."""
        path = path.expanduser()
        if not path.is_file():
            raise UserError(f"studies.{self.study}: there is no file {path}.")
        return KeyedArgument(str(path), checksum(path, "sha256"))

    @property
    def invents_data(self) -> bool:
        return self.scale == "demo" or bool(self.rehearsal and self.rehearsal.stands_in)

    def demo(self, step: Step) -> Job:
        """Add the job that invents a benchmark's data."""
        if not self.invents_data:
            raise UserError(f"studies.{self.study}: demo data is only for --scale demo.")
        return self.job(step, "demo")

    def cache(self, name: str, version: int, /, **arguments: Any) -> KeyedArgument:
        """Return a folder in which jobs share what they compute from these arguments."""
        key = key_of([version, identity_of(arguments)])
        self.caches.add(folder := self.results / "cache" / f"{name}-{key}")
        return KeyedArgument(str(folder))

    def apart(self) -> "Planner":
        """Return a planner with which to try something out, since none of its jobs will be run."""
        return Planner(self.study, self.scale, self.config, self.data_dir, self.rehearsal)

    def behind(self, wanted: Sequence[Job]) -> list[Job]:
        """Return these jobs and all that they rest on, in order. A plan keeps no others.

        Any `checks` among them come first, and each job that runs a model is made to wait for them,
        which changes no key.
        """
        jobs = behind(wanted, list(self.jobs.values()))
        checks = [job for job in jobs if job in self.checks]
        first = behind(checks, jobs)
        later = [job for job in jobs if job not in first]
        for job, check in product(later, checks):
            if job.models and job.study == self.study and check.manifest not in job.needs:
                job.needs.append(check.manifest)
                job.makers.append(check)
        return first + later


def behind(wanted: Sequence[Job], jobs: Sequence[Job]) -> list[Job]:
    """Return those of the jobs, which each follow their inputs, that the wanted ones rest on."""
    needed = {job.manifest for job in wanted}
    for job in reversed(jobs):
        if job.manifest in needed:
            needed.update(job.needs)
    return [job for job in jobs if job.manifest in needed]


def resting_on(missing: Sequence[Job], jobs: Sequence[Job]) -> list[Job]:
    """Return those of the jobs, which each follow their inputs, that need a missing one."""
    lacking = {job.manifest for job in missing}
    for job in jobs:
        if lacking.intersection(job.needs):
            lacking.add(job.manifest)
    return [job for job in jobs if job.manifest in lacking and job not in missing]


def results_folder(scale: str, rehearsal: Rehearsal | None = None) -> Path:
    return RESULTS / (f"{scale}-rehearsal" if rehearsal else scale)


def response_folder(scale: str, rehearsal: Rehearsal | None) -> Path:
    """A rehearsal's responses lie beside the scale's own, so that what they cost is counted too."""
    if rehearsal and rehearsal.stands_in:
        return results_folder(scale, rehearsal) / "responses"
    return RESULTS / scale / ("rehearsal-responses" if rehearsal else "responses")


def job_name(labels: Labels) -> str:
    """Return a name that suits a folder, although a variant may hold a model's name.

    A sweep's point is left out, so that an experiment which later takes that value finds its jobs.
    """
    variant = "" if "=" in str(labels["variant"]) else labels["variant"]
    return re.sub(r"[^\w.]", "_", f"{labels['method']}_{variant}").rstrip("_")
