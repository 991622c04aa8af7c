"""What each job needs of a machine, estimated from its workload and its models' sizes."""

import math
import operator
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from whentoask.core.errors import UserError
from whentoask.core.stored import Manifest, read_stored
from whentoask.models.architecture import BYTES_PER_NUMBER, FREE_SHARE, Architecture
from whentoask.models.source import PRECISION
from whentoask.pipeline.cluster import timing
from whentoask.pipeline.cluster.footprint import (
    Footprint,
    LocalRole,
    TrainedRole,
    footprint,
    longest_prompt,
    longest_reply,
)
from whentoask.pipeline.cluster.servers import can_share
from whentoask.pipeline.cluster.timing import ESTIMATES, Measured, read_measurements
from whentoask.pipeline.plan import JobPlan
from whentoask.planning.arguments import ModelArgument
from whentoask.planning.downloads import parameters_in
from whentoask.planning.jobs import Job
from whentoask.planning.workload import Trial, Usage
from whentoask.training import costs
from whentoask.training.settings import (
    AdapterConfig,
    GRPOTrainingConfig,
    TrainingConfig,
    is_sharded,
)

ASSUMED_PARAMETERS = {"cpu": 0.4e9, "cuda": 8e9}  # of a model that is neither sized nor fetched
MEMORY_MARGIN = 1.25  # over the peak that a rehearsal measured
THOUGHTS = 0.05  # of the tokens in which a reasoning model may think, the share that it uses


class Traffic(NamedTuple):
    """What a job sends to one endpoint, and gets back."""

    requests: float = 0
    read: float = 0  # tokens
    written: float = 0
    dollars: float = 0

    def plus(self, other: "Traffic") -> "Traffic":
        return Traffic(*map(operator.add, self, other))


@dataclass(frozen=True)
class Needs:
    """The processes, GPUs, memory, time and disk that one job takes."""

    processes: int = 1
    sharded: bool = False  # whether more processes would each hold less
    gpus: int = 0  # for the job's own models
    server_gpus: dict[str, int] = field(default_factory=dict)
    weights_gb: float = 0  # with their training state, in each process
    gpu_gb: float = 0  # at its peak, in each process
    memory_gb: float = 4
    startup_seconds: float = 0
    work_seconds: float = 0
    disk_gb: float = 0
    checkpoint_gb: float = 0  # the size of one
    snapshots_gb: float = 0  # of all of them
    calls: dict[str, Traffic] = field(default_factory=dict)  # to endpoints that others serve

    @property
    def seconds(self) -> float:
        return self.startup_seconds + self.work_seconds

    @property
    def checkpoints_gb(self) -> float:
        """The most that its checkpoints and snapshots take while it runs."""
        resumable = costs.most_checkpoint_bytes(1e9 * self.checkpoint_gb, self.work_seconds)
        return resumable / 1e9 + self.snapshots_gb

    @property
    def all_gpus(self) -> int:
        return self.gpus + sum(self.server_gpus.values())


Planned = TypeVar("Planned", bound=JobPlan)


class Estimates(Generic[Planned]):
    """Gives the `Needs` of a plan's jobs: from sizes, or as a rehearsal has measured them."""

    def __init__(self, plan: Planned) -> None:
        self.plan, self.site, self.device = plan, plan.site, plan.config.device
        self.assumed: set[str] = set()  # models whose size is not known
        self.rehearsed = read_measurements(plan.results).kinds

    def measured(self, job: Job) -> Measured | None:
        """Return what a rehearsal measured for jobs of this kind, on this kind of device."""
        measured = self.rehearsed.get(job.study, {}).get(job.kind)
        fits = measured and (measured.device, measured.estimates) == (self.device, ESTIMATES)
        return measured if fits else None

    def seconds(self, job: Job) -> float:
        """Return a job's time, corrected by how long its step's finished jobs really took."""
        return self.of(job).seconds * self.corrections.get((job.study, job.step.name), 1)

    @cached_property
    def corrections(self) -> dict[tuple[str, str], float]:
        taken: dict[tuple[str, str], float] = defaultdict(float)
        expected: dict[tuple[str, str], float] = defaultdict(float)
        for job in self.plan.jobs.values():
            with suppress(UserError):  # it has not finished, or its manifest is damaged
                manifest = read_stored(job.manifest, Manifest)
                # A job that can share its servers may not have started them.
                if job.models and not (manifest.statistics.get("resumed") or can_share(job)):
                    taken[job.study, job.step.name] += manifest.seconds
                    expected[job.study, job.step.name] += self.of(job).seconds
        return {step: taken[step] / expected[step] for step in taken}

    def of(self, job: Job) -> Needs:
        needs = self._from_sizes(job)
        if not (measured := self.measured(job)):
            return needs
        return replace(
            needs,
            startup_seconds=measured.startup_seconds,
            work_seconds=measured.slowdown * needs.work_seconds,
            memory_gb=max(needs.memory_gb, MEMORY_MARGIN * measured.memory_gb * needs.processes),
            gpu_gb=measured.gpu_memory_gb or needs.gpu_gb,
        )

    def _from_sizes(self, job: Job) -> Needs:
        if not job.models:
            return Needs(work_seconds=timing.work_seconds(job, {}, self.device, 1))
        roles, trained = self.models_of(job)
        processes, training = self._layout(roles, trained)
        held = self._with_scoring(job, training)
        on_gpus = self.device == "cuda"
        server_gpus = {
            model: _power_of_two(server.memory_gb / self.site.gpu_memory_gb)
            if on_gpus and server.on_gpu
            else 0
            for model, server in job.servers.items()
        }
        local = [*roles.values(), *([trained.role] if trained else [])]
        billions = sum({role.weights: role.parameters for role in local}.values()) / 1e9
        loaded = (4 if job.tuning == "full" else 2) * billions * processes
        in_memory = (2 * training.weights + held.caches) * processes / 1e9
        served = sum(server.memory_gb for server in job.servers.values())
        width = BYTES_PER_NUMBER[self.device] if job.tuning == "full" else 4
        saved = width * trained.parameters if trained else 0
        written = sum(20 * (use.read + use.written) for use in job.workload.values())
        checkpoint = costs.checkpoint_bytes(trained.parameters, trained.settings) if trained else 0
        return Needs(
            processes=processes,
            sharded=bool(trained and is_sharded(trained.settings)),
            gpus=processes if on_gpus and local else 0,
            server_gpus=server_gpus,
            weights_gb=training.weights / 1e9,
            gpu_gb=held.on_gpu / 1e9 if local else 0,
            memory_gb=served + (16 + loaded if on_gpus else 4 + in_memory),
            startup_seconds=timing.startup_seconds(job, self.device),
            work_seconds=timing.work_seconds(
                job, self._capacities(job, held), self.device, processes
            ),
            disk_gb=(saved + written) / 1e9,
            checkpoint_gb=checkpoint / 1e9,
            snapshots_gb=saved * (1 + snapshots_of(job)) / 1e9,
            calls=_traffic_of(job),
        )

    def parameters(self, model: ModelArgument) -> float:
        known = model.entry.parameters or parameters_in(_folder_of(model))
        if not known:
            self.assumed.add(model.name)
        return known or ASSUMED_PARAMETERS[self.device]

    def models_of(self, job: Job) -> tuple[dict[str, LocalRole], TrainedRole | None]:
        """Return the local models that a job only runs, by role, and the one that it trains."""
        roles, settings = {role: self._role(job, role) for role in job.local_models}, job.settings
        if not isinstance(settings, AdapterConfig):
            return roles, None
        # ArCHer also runs the model that it starts from.
        model = roles.pop("model") if isinstance(settings, TrainingConfig) else roles["model"]
        usual = job.models["model"].training_precision or PRECISION[self.device]
        precision = "nf4" if settings.tuning == "qlora" else usual
        model = model._replace(precision=precision)
        if isinstance(settings, TrainingConfig) and not isinstance(settings, GRPOTrainingConfig):
            model = model._replace(cached=0)  # only its snapshots generate
        return roles, TrainedRole(model, settings, processes=1)

    def capacities(self, job: Job) -> dict[str, timing.Capacity]:
        """Describe the model of each role that runs in the job's own process."""
        if not job.models:
            return {}
        return self._capacities(job, self._with_scoring(job, self._layout(*self.models_of(job))[1]))

    def _with_scoring(self, job: Job, training: Footprint) -> Footprint:
        """Snapshots are scored once the trainer is gone, so a job holds the more of the two."""
        roles, trained = self.models_of(job)
        if not (trained and snapshots_of(job)):
            return training
        adapter = None if job.tuning == "full" else trained.settings
        start = self._role(job, "model")._replace(precision=trained.role.precision)
        if job.step.name == "train.dapo" and not roles.keys() & {"scorer", "judge"}:
            roles |= {"start": start._replace(cached=0)}  # which scores their questions
        snapshot = start._replace(adapter=adapter, weights=start.weights if adapter else job.folder)
        scoring = footprint(roles | {"model": snapshot}, None, self._gpu_bytes)
        # The time of a trainer that samples goes by its own cache.
        generating = training if trained.role.cached else scoring
        larger = max(training, scoring, key=lambda held: held.peak)
        return larger._replace(cache_tokens=generating.cache_tokens)

    @property
    def _gpu_bytes(self) -> float | None:
        return 1e9 * self.site.gpu_memory_gb if self.device == "cuda" else None

    def _capacities(self, job: Job, held: Footprint) -> dict[str, timing.Capacity]:
        return {
            role: timing.Capacity(self.parameters(job.models[role]), tokens)
            for role, tokens in held.cache_tokens.items()
        }

    def longest_prompt(self, job: Job, role: str) -> int:
        return longest_prompt(job, role, self._trials[job.study])

    @cached_property
    def _trials(self) -> dict[str, Trial]:
        """By the study of each job, which may have been borrowed by another."""
        trials = {name: study.trial() for name, study in self.plan.studies.items()}
        studies = self.plan.studies.items()
        return {job.study: trials[name] for name, study in studies for job in study.jobs} | trials

    def _role(self, job: Job, role: str) -> LocalRole:
        model, usage = job.models[role], job.workload.get(role, Usage())
        weights, adapter = _folder_of(model), None
        for training in model.tuned:
            if training.tuning == "full":
                weights, adapter = training.folder, None
            elif isinstance(training.settings, AdapterConfig):
                adapter = training.settings
        prompt, reply = self.longest_prompt(job, role), longest_reply(job)
        return LocalRole(
            weights=weights,
            parameters=self.parameters(model),
            shape=_architecture_in(_folder_of(model).absolute()) or model.entry.architecture,
            precision=model.precision or PRECISION[self.device],
            adapter=adapter,
            tokens_per_pass=model.tokens_per_pass,
            prompt=prompt,
            reply=reply,
            cached=usage.calls * (prompt + reply) if usage.written else 0,
            sees=model.sees,
        )

    def _layout(
        self, roles: dict[str, LocalRole], trained: TrainedRole | None
    ) -> tuple[int, Footprint]:
        """Return how many processes a job has, and what each of them holds."""
        gpu_bytes = self._gpu_bytes
        if not trained or not isinstance(trained.settings, TrainingConfig):
            return 1, footprint(roles, trained, gpu_bytes)
        fewest = self.site.training_processes
        most = self.site.gpus_per_node if is_sharded(trained.settings) else fewest
        for processes in range(fewest, most + 1):
            held = footprint(roles, trained._replace(processes=processes), gpu_bytes)
            if not gpu_bytes or held.on_gpu <= (1 - FREE_SHARE) * gpu_bytes:
                break
        return processes, held


def snapshots_of(job: Job) -> int:
    """Return how many it scores besides its start, if it trains a language model."""
    if isinstance(job.settings, AdapterConfig) and "development" in job.values:
        return job.settings.snapshots
    return 0


def _traffic_of(job: Job) -> dict[str, Traffic]:
    """Return what a job sends to each endpoint that others serve."""
    calls: dict[str, Traffic] = defaultdict(Traffic)
    for role, model in job.models.items():
        endpoint, usage = model.remote, job.workload.get(role, Usage())
        if endpoint and endpoint.model not in job.servers:
            thoughts = usage.calls * THOUGHTS * (endpoint.reasoning_tokens or 0)
            tokens = usage.sent or usage.read, usage.written + thoughts
            dollars = endpoint.price.of(*tokens) if endpoint.price else 0
            traffic = Traffic(usage.calls, *tokens, dollars)
            calls[endpoint.model] = calls[endpoint.model].plus(traffic)
    return dict(calls)


def _folder_of(local: ModelArgument) -> Path:
    assert local.folder is not None
    return Path(local.folder.value)


_architecture_in = cache(Architecture.from_folder)


def _power_of_two(share: float) -> int:
    """vLLM divides the attention heads between its GPUs."""
    return 2 ** max(math.ceil(math.log2(share)), 0)
