"""The planner, with which benchmarks and methods make jobs and find their models and data."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError, unknown
from whentoask.core.layout import RESULTS
from whentoask.core.step import Step
from whentoask.core.stored import Labels
from whentoask.models.source import PRECISION
from whentoask.planning.config import Adapter, Config, ModelEntry, Weights
from whentoask.planning.downloads import DataDownload, Download, checksum
from whentoask.planning.jobs import Job, KeyedArgument, identity_of, key_of
from whentoask.planning.model_downloads import (
    ADAPTER_CONFIG,
    MODEL_CONFIG,
    MODEL_FILES,
    Merge,
    ModelDownload,
    check_folder,
    parameters_in,
)
from whentoask.planning.rehearsal import Rehearsal, StandIn
from whentoask.planning.served import endpoint_argument, sampler_argument

# The version of how a model's output becomes a reply: where it ends, and what is taken off it.
# These models declare one stop token and write no channels, so every version reads them alike.
DECODING, READ_ALIKE = 3, "HuggingFaceTB/Smol"
REPLY_TOKENS = 1024  # the least cap for a served model, and for a local one that thinks
LARGE = 1e9  # parameters


class Planner:
    def __init__(
        self,
        study: str,
        scale: str,
        config: Config,
        data_dir: Path | None,
        rehearsal: Rehearsal | None = None,
    ) -> None:
        self.rehearsal, self.results = rehearsal, results_folder(scale, rehearsal)
        self.study, self.scale, self.config, self.data_dir = study, scale, config, data_dir
        self.jobs: dict[str, Job] = {}  # by key, each after those that it needs
        self.borrowed: dict[str, Job] = {}  # another study's, which need not be run twice
        self.downloads: dict[Path, Download] = {}
        self.caches: set[Path] = set()
        self.models: set[str] = set()  # that were asked for, in any role
        self.model_names: dict[str, str] = {}  # by folder
        self.notices: list[str] = []  # what a user might expect, and will not get
        self.checks: set[Job] = set()  # that must pass before the study's costly jobs start

    def apart(self) -> "Planner":
        """A planner with which to try something out, since none of its jobs will be run."""
        return Planner(self.study, self.scale, self.config, self.data_dir, self.rehearsal)

    def job(self, step: Step, name: str, labels: Labels | None = None, /, **arguments: Any) -> Job:
        """Add a job to the plan. Asking twice for the same work gives the same job."""
        if step.stage == "train" and isinstance(trained := arguments.get("model"), dict):
            # A trainer has caps of its own, so more room in evaluation retrains nothing.
            arguments["model"] = {key: trained[key] for key in trained if key != "reply_tokens"}
        job = Job(self.results, self.study, step, name, arguments, labels or {})
        job.kind = ", ".join([job.kind, *self._particulars(job)])
        return self.jobs.setdefault(job.key, self.borrowed.get(job.key, job))

    def behind(self, wanted: Sequence[Job]) -> list[Job]:
        """These jobs and all that they rest on, in order. A plan keeps no others.

        Any `checks` among them come first, and each job that runs a model is made to wait for them.
        """
        jobs = behind(wanted, list(self.jobs.values()))
        checks = [job for job in jobs if job in self.checks]
        first = behind(checks, jobs)
        later = [job for job in jobs if job not in first]
        for job, check in product(later, checks):
            if job.models and job.study == self.study:
                job.wait_for(check)
        return first + later

    def cache(self, name: str, version: int, /, **arguments: Any) -> KeyedArgument:
        """A folder in which jobs share what they compute from these arguments."""
        key = key_of([version, identity_of(arguments)])
        self.caches.add(folder := self.results / "cache" / f"{name}-{key}")
        return KeyedArgument(str(folder))

    @property
    def invents_data(self) -> bool:
        return self.scale == "demo" or bool(self.rehearsal and self.rehearsal.stands_in)

    def demo(self, step: Step) -> Job:
        """The job that invents a benchmark's data."""
        if not self.invents_data:
            raise UserError(f"studies.{self.study}: demo data is only for --scale demo.")
        return self.job(step, "demo")

    def data(self, name: str) -> KeyedArgument:
        if name not in self.config.data:
            raise UserError(f"studies.{self.study}: {unknown('data file', name, self.config.data)}")
        download = DataDownload(name, self.config.data[name], self.data_dir).as_at_hand()
        return KeyedArgument(str(download.done), download.file.checksum, self._get(download))

    def own_file(self, path: Path) -> KeyedArgument:
        """A file of the user's, which keys know by its content."""
        path = path.expanduser()
        if not path.is_file():
            raise UserError(f"studies.{self.study}: there is no file {path}.")
        return KeyedArgument(str(path), checksum(path, "sha256"))

    def model(self, name: str, tuned: Sequence[Job] = (), tiny: bool = False) -> dict[str, Any]:
        """The arguments of a `ModelSource`: a configured model after these training jobs.

        If `tiny`, its stand-in is so even in a full-size rehearsal, as that of a served model is.
        """
        if name not in self.config.models:
            raise UserError(f"studies.{self.study}: {unknown('model', name, self.config.models)}")
        entry = self.config.models[name]
        self.models.add(name)
        source: dict[str, Any] = {"thinking": entry.thinking, "plain": entry.plain}
        if entry.endpoint or not (entry.repo or "").startswith(READ_ALIKE):
            source["decoding"] = DECODING
        stand_in = None
        if self.rehearsal and self.rehearsal.stands_in:
            full_size = self.rehearsal is Rehearsal.FULL_SIZE and not (tiny or entry.endpoint)
            self._get(stand_in := StandIn.of(name, entry, full_size))
        if entry.path or entry.repo:
            source["folder"] = stand_in.folder if stand_in else self._weights(entry)
            self.model_names[source["folder"].value] = name
        if not stand_in and (room := self._reply_tokens(entry, is_tuned=bool(tuned))):
            source["reply_tokens"] = room
        if entry.endpoint:
            if stand_in:
                endpoint = stand_in.served_as(entry.endpoint)
            else:
                endpoint = endpoint_argument(entry, source.get("folder"), self._folder, self._get)
            responses = response_folder(self.scale, self.rehearsal)
            return source | {"endpoint": endpoint, "response_cache": KeyedArgument(str(responses))}
        tunings = [job.values["settings"].get("tuning") for job in tuned]
        if entry.vllm and not stand_in:
            whole = [job.output() for job, how in zip(tuned, tunings, strict=True) if how == "full"]
            folder, weights = source["folder"], [source["folder"], *whole][-1]
            source["sampler"] = sampler_argument(name, entry.vllm, folder, weights, self._get)
        precision = entry.precision or PRECISION[self.config.device]
        if precision in ("float32", "int8") and self.config.device != "cpu":
            raise UserError(f"models.{name}: `precision: {precision}` is for a CPU.")
        # After QLoRA it is always named, since the keys without it are those of runs in 4 bits.
        if precision != PRECISION[self.config.device] or "qlora" in tunings:
            source["precision"] = precision
        return source | {
            "tuned": [job.output() for job in tuned],
            "device": KeyedArgument(self.config.device, PRECISION[self.config.device]),
            "share_prefixes": KeyedArgument(entry.share_prefixes),
            "tokens_per_pass": KeyedArgument(self.config.tokens_per_pass),
        }

    def seeing_model(self, name: str) -> dict[str, Any]:
        """A model that is shown images. An endpoint is taken at its word."""
        source, vision = self.model(name), self.config.models[name].vision
        if "endpoint" in source:
            return source
        if vision is None:
            raise UserError(
                f"studies.{self.study}: {name} would be shown images. If it can see them, give its "
                "entry `vision: {}`."
            )
        source["vision"] = vision
        cache = self.cache("images", 1, model=source)
        return source | {"image_cache": cache}

    def helper(self, name: str | None) -> dict[str, Any] | None:
        """The model of a supporting role, such as the judge, if the config names one."""
        return self.model(name) if name else None

    def trainable(self, name: str) -> bool:
        return "endpoint" not in self.model(name)

    def _reply_tokens(self, entry: ModelEntry, is_tuned: bool) -> int | None:
        """Return the least cap on a model's replies, or None where a study's own caps suit it."""
        if entry.reply_tokens or entry.plain:
            return entry.reply_tokens
        if endpoint := entry.endpoint:
            return None if endpoint.python or endpoint.reasoning_tokens else REPLY_TOKENS
        if entry.thinking:
            return REPLY_TOKENS
        if is_tuned or not self.config.large_model_tokens:  # training taught it the brief form
            return None
        size = parameters_in(entry.path.expanduser().absolute()) if entry.path else entry.parameters
        return None if size and size < LARGE else self.config.large_model_tokens

    def _particulars(self, job: Job) -> Iterator[str]:
        """Yield what sets a job's demands apart from those of other jobs of its step."""
        if tuning := job.values.get("settings", {}).get("tuning"):
            yield f"by {tuning}"
        for role, source in job.models.items():
            if "endpoint" in source:
                name = f"{source['endpoint']['model']} (served)"
            else:
                name = self.model_names[source["folder"]]
                for folder in source["tuned"][-1:]:
                    training = self.jobs[folder.rpartition("-")[2]]
                    name += f" after {training.values['settings']['tuning']}"
            yield name if role == "model" else f"{role.replace('_', ' ')} {name}"

    def _weights(self, entry: ModelEntry) -> KeyedArgument:
        folder = self._folder(entry, weights=not entry.endpoint)
        return self._merged(folder, entry.adapter, entry.parameters) if entry.adapter else folder

    def _merged(
        self, base: KeyedArgument, origin: Adapter, parameters: float | None
    ) -> KeyedArgument:
        adapter = self._folder(origin, marker=ADAPTER_CONFIG)
        identity = [base.identity, adapter.identity]
        parts = base.needs + adapter.needs
        merge = Merge(Path(base.value), Path(adapter.value), key_of(identity), parts, parameters)
        return KeyedArgument(str(merge.done.parent), identity, parts + self._get(merge))

    def _folder(
        self, origin: Weights, weights: bool = True, marker: str = MODEL_CONFIG
    ) -> KeyedArgument:
        if origin.path:
            folder = origin.path.expanduser()
            check_folder(folder, marker, weights)
            return KeyedArgument(str(folder), _checksum_of_model(folder.absolute()))
        assert origin.repo and origin.revision
        download = ModelDownload(origin.repo, origin.revision, weights, origin.parameters, marker)
        return KeyedArgument(
            str(download.done.parent), f"{origin.repo}@{origin.revision}", self._get(download)
        )

    def _get(self, download: Download) -> tuple[Path]:
        self.downloads[download.done] = download
        return (download.done,)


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


@cache
def _checksum_of_model(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in MODEL_FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"
