"""What each job needs of a machine, estimated from its workload and its models' sizes."""

import json
import math
import operator
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from whentoask.core.errors import UserError
from whentoask.core.stored import Manifest, read_stored
from whentoask.models.architecture import (
    BYTES_PER_NUMBER,
    Architecture,
    default_tokens_per_pass,
    tokens_per_cache,
)
from whentoask.models.source import PRECISION, Price
from whentoask.pipeline.cluster import timing
from whentoask.pipeline.measurements import Measured, read_measurements
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import Job
from whentoask.planning.workload import Usage, Workload
from whentoask.training.settings import RewardTraining, Training, is_sharded

ASSUMED_PARAMETERS = {"cpu": 0.4e9, "cuda": 8e9}  # of a model that is neither sized nor fetched
USABLE = 0.65  # of a card, for weights and their training state. The rest is for activations.
BYTES_IN_FOUR_BITS = 0.7  # of a parameter, on average: embeddings are not quantised
BYTES_PER_PARAMETER = {"float32": 4, "bfloat16": 2, "int8": 1.4}  # likewise
VISION_CACHE_TOKENS = 4_000
MEMORY_MARGIN = 1.25  # over the peak that a rehearsal measured
THOUGHTS = 0.05  # of the tokens in which a reasoning model may think, the share that it uses
ADAPTER_SHARE = 4e-4  # of the parameters, for each unit of rank on every linear layer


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
    processes: int = 1
    sharded: bool = False  # whether more processes would each hold less
    gpus: int = 0  # for the job's own models
    server_gpus: dict[str, int] = field(default_factory=dict)
    weights_gb: float = 0  # with their training state, in each process
    cache_gb: float = 0  # of keys and values, in each process
    peak_card_gb: float | None = None  # as a rehearsal measured it
    memory_gb: float = 4
    startup_seconds: float = 0
    work_seconds: float = 0
    disk_gb: float = 0
    checkpoints_gb: float = 0  # while it runs
    calls: dict[str, Traffic] = field(default_factory=dict)  # to endpoints that others serve

    @property
    def seconds(self) -> float:
        return self.startup_seconds + self.work_seconds

    @property
    def card_gb(self) -> float:
        return self.peak_card_gb or self.weights_gb + self.cache_gb

    @property
    def all_gpus(self) -> int:
        return self.gpus + sum(self.server_gpus.values())


class Estimates:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.site, self.device = plan, plan.site, plan.config.device
        self.assumed: set[str] = set()  # models whose size is not known
        self.rehearsed = read_measurements(plan.results).kinds

    def measured(self, job: Job) -> Measured | None:
        """What a rehearsal found for jobs of this kind, on this kind of device."""
        found = self.rehearsed.get(job.study, {}).get(job.kind)
        return found if found and found.device == self.device else None

    def seconds(self, job: Job) -> float:
        """Corrected by how long the finished jobs of the same step really took."""
        return self.of(job).seconds * self.corrections.get((job.study, job.step.name), 1)

    @cached_property
    def corrections(self) -> dict[tuple[str, str], float]:
        taken: dict[tuple[str, str], float] = defaultdict(float)
        expected: dict[tuple[str, str], float] = defaultdict(float)
        for job in self.plan.jobs.values():
            with suppress(UserError):  # it has not finished, or its manifest is damaged
                manifest = read_stored(job.manifest, Manifest)
                if job.models and not manifest.statistics.get("resumed"):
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
            peak_card_gb=measured.gpu_memory_gb,
        )

    def _from_sizes(self, job: Job) -> Needs:
        if not job.models:
            return Needs(work_seconds=timing.work_seconds(job, {}, self.device, 1))
        workload = job.workload
        local = {role: source for role, source in job.models.items() if "endpoint" not in source}
        training = _training(job)
        processes, weights = self._layout(job, local, training)
        caches = self._cache_gb(local, workload)
        on_gpus = self.device == "cuda"
        server_gpus = {
            model: _power_of_two(server["memory_gb"] / self.site.gpu_memory_gb)
            * (on_gpus and server["on_gpu"])
            for model, server in job.servers.items()
        }
        billions = sum(map(self.parameters, _distinct(local))) / 1e9
        loaded = (4 if _is_full(job) else 2) * billions * processes
        served = sum(server["memory_gb"] for server in job.servers.values())
        trained = self._trained_gb(job)
        return Needs(
            processes=processes,
            sharded=bool(training and is_sharded(training)),
            gpus=processes * (on_gpus and bool(local)),
            server_gpus=server_gpus,
            weights_gb=weights,
            cache_gb=caches,
            memory_gb=served + (16 + loaded if on_gpus else 4 + (2 * weights + caches) * processes),
            startup_seconds=timing.startup_seconds(job, self.device),
            work_seconds=timing.work_seconds(job, self.capacities(job), self.device, processes),
            disk_gb=trained + sum(20 * (use.read + use.written) for use in workload.values()) / 1e9,
            # Three at the most, each with the optimiser's two moments, in float32.
            checkpoints_gb=9 * trained * (2 if on_gpus and _is_full(job) else 1),
            calls=self._calls(job, workload),
        )

    def parameters(self, source: dict[str, Any]) -> float:
        name = self.plan.model_names[source["folder"]]
        known = self.plan.config.models[name].parameters or _count_in(Path(source["folder"]))
        if not known:
            self.assumed.add(name)
        return known or ASSUMED_PARAMETERS[self.device]

    def architecture(self, source: dict[str, Any]) -> Architecture | None:
        declared = self.plan.config.models[self.plan.model_names[source["folder"]]].architecture
        return _architecture_in(Path(source["folder"]).absolute()) or declared

    def _cache_tokens(self, source: dict[str, Any], models: int) -> int:
        shape = self.architecture(source)
        card = self.site.gpu_memory_gb * 1e9 if self.device == "cuda" else None
        per_pass = source["tokens_per_pass"] or default_tokens_per_pass(shape, card)
        return tokens_per_cache(shape, per_pass, card, models)

    def _cache_gb(self, local: dict[str, dict], workload: Workload) -> float:
        """Add up a cache for each role that generates, and a second for the largest."""
        sizes = []
        for role, source in local.items():
            usage, shape = workload.get(role, Usage()), self.architecture(source)
            if usage.written and shape:
                most = self._cache_tokens(source, len(local))
                # A vision-language model holds one prompt, once for each of its samples.
                needed = VISION_CACHE_TOKENS if "vision" in source else usage.read + usage.written
                sizes.append(min(most, needed) * shape.cache_bytes_per_token(self.device) / 1e9)
        return sum(sizes) + max(sizes, default=0)

    def _loaded_gb(self, source: dict[str, Any]) -> float:
        """Weights that QLoRA trained are also run in four bits."""
        width = BYTES_PER_PARAMETER[source.get("precision") or PRECISION[self.device]]
        if tuning_of(self.plan, source) == "qlora":
            return BYTES_IN_FOUR_BITS * self.parameters(source) / 1e9
        return width * self.parameters(source) / 1e9

    def _layout(
        self, job: Job, local: dict[str, dict], training: Training | None
    ) -> tuple[int, float]:
        """How many processes, and the gigabytes of weights and training state in each."""
        width = BYTES_PER_NUMBER[self.device]
        others = {role: source for role, source in local.items() if role != "model" or not training}
        whole = sum(map(self._loaded_gb, _distinct(others)))
        if not training:  # ArCHer holds a frozen copy
            return 1, whole * (2 if job.stage == "train" and "cache" in job.values else 1)
        billions = self.parameters(local["model"]) / 1e9
        if training.tuning == "full":
            state = (16 if training.optimizer == "adamw_torch_fused" else 10) * billions
            whole += 4 * billions * bool(job.values["settings"].get("beta"))  # the reference
        else:
            state = (BYTES_IN_FOUR_BITS if training.tuning == "qlora" else width) * billions
        processes = self.site.training_processes
        if not is_sharded(training):
            return processes, whole + state
        room = USABLE * self.site.gpu_memory_gb if self.device == "cuda" else math.inf
        while whole + state / processes > room and processes < self.site.gpus_per_node:
            processes += 1
        return processes, whole + state / processes

    def capacities(self, job: Job) -> dict[str, timing.Capacity]:
        """Describe the model of each role that runs in the job's own process."""
        return {
            role: timing.Capacity(
                self.parameters(source), self._cache_tokens(source, len(job.models))
            )
            for role, source in job.models.items()
            if "endpoint" not in source
        }

    def _trained_gb(self, job: Job) -> float:
        settings = job.values.get("settings", {})
        if job.stage != "train" or "tuning" not in settings:
            return 0
        billions = self.parameters(job.models["model"]) / 1e9
        if _is_full(job):
            return BYTES_PER_NUMBER[self.device] * billions
        return 4 * ADAPTER_SHARE * settings["lora_rank"] * billions

    def _calls(self, job: Job, workload: Workload) -> dict[str, Traffic]:
        calls: dict[str, Traffic] = {}
        for role, source in job.models.items():
            endpoint, usage = source.get("endpoint"), workload.get(role, Usage())
            if endpoint and endpoint["model"] not in job.servers and not endpoint["python"]:
                thoughts = usage.calls * THOUGHTS * (endpoint["reasoning_tokens"] or 0)
                tokens = usage.sent or usage.read, usage.written + thoughts
                dollars = Price(**endpoint["price"]).of(*tokens) if endpoint["price"] else 0
                earlier = calls.get(endpoint["model"], Traffic())
                calls[endpoint["model"]] = earlier.plus(Traffic(usage.calls, *tokens, dollars))
        return calls


def _training(job: Job) -> Training | None:
    """The settings of a job of the shared trainers, which alone can use several processes."""
    settings = job.values.get("settings", {})
    if job.stage != "train" or "groups_per_step" not in settings:
        return None
    return (RewardTraining if "rollouts" in settings else Training).model_construct(**settings)


def tuning_of(plan: Plan, source: dict[str, Any]) -> str | None:
    """Return how a model was last tuned, or None if it was not."""
    trainings = [plan.jobs[Path(folder) / "manifest.json"] for folder in source.get("tuned", ())]
    return trainings[-1].values["settings"].get("tuning") if trainings else None


def _distinct(local: dict[str, dict]) -> list[dict]:
    """Return one source for each copy of weights. Roles with the same weights share them."""
    return list(
        {(source["folder"], *source["tuned"]): source for source in local.values()}.values()
    )


_architecture_in = cache(Architecture.from_folder)


def _is_full(job: Job) -> bool:
    return job.values.get("settings", {}).get("tuning") == "full"


def _power_of_two(share: float) -> int:
    """vLLM divides the attention heads between its GPUs."""
    return 2 ** max(math.ceil(math.log2(share)), 0)


@cache
def _count_in(folder: Path) -> int:
    """Count a model's parameters from the headers of its safetensors files."""
    count = 0
    for path in folder.glob("*.safetensors"):
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            if size >= path.stat().st_size:
                raise UserError(f"{path} is not a safetensors file. Is it a pointer of Git LFS?")
            tensors = json.loads(file.read(size))
        count += sum(math.prod(entry["shape"]) for entry in tensors.values() if "shape" in entry)
    return count
