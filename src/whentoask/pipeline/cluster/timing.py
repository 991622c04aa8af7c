"""How long a job takes, from its counts of tokens and from what a rehearsal has measured."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from whentoask.core.stored import Versioned, read_stored
from whentoask.planning.jobs import Job
from whentoask.planning.workload import Usage

FILE = "rehearsal.json"  # in results/<scale>/
ESTIMATES = 3  # the version of the estimates, to which a `slowdown` is relative

# A core's, as the reference runs achieved them.
CPU_OPERATIONS_PER_SECOND = 80e9
CPU_TOKENS_PER_DECODING_STEP = 8  # a step costs as much as encoding this many, besides its own
# Than in float32, at the least, as benchmarks/results.csv has it.
FASTER_IN: dict[str | None, float] = {"bfloat16": 1.7, "int8": 1.7}
# An H100's with Qwen3-4B, held to 24 GB, as benchmarks/gpu_speeds.csv has them.
GPU_OPERATIONS_PER_SECOND = 224e12  # 28,000 tokens a second
GPU_OPERATIONS_PER_SECOND_IN_TRAINING = 80e12  # 3,350 tokens a second
# The line through 20 ms a step with 3,600 tokens in the cache, and 85 ms with 43,000.
GPU_SECONDS_PER_DECODING_STEP, GPU_SECONDS_PER_CACHED_TOKEN = 0.014, 1.65e-6

PASSES_PER_LEARNT_TOKEN = 3  # one forward, and a backward that costs two
SECONDS_PER_CALL = 2  # of an endpoint
SECONDS_TO_START = {"cpu": 10, "cuda": 20, "server": 300}


class Measured(BaseModel):
    device: str  # cpu or cuda
    startup_seconds: float
    slowdown: float  # the time that its work took, over the time that was estimated
    memory_gb: float
    gpu_memory_gb: float | None
    estimates: int = 1


class Measurements(Versioned):
    kinds: dict[str, dict[str, Measured]] = Field(default_factory=dict)  # by study and `Job.kind`


def read_measurements(results: Path) -> Measurements:
    file = results / FILE
    return read_stored(file, Measurements) if file.exists() else Measurements()


class Capacity(NamedTuple):
    """What the time of a role's work depends on, if its model is local."""

    parameters: float
    cache_tokens: int  # that one batch of generation may hold in the KV cache


class Counts(NamedTuple):
    """What local models do, under the names that a finished job's statistics give it."""

    decoding_steps: float = 0
    tokens_encoded: float = 0
    tokens_written: float = 0
    tokens_learnt: float = 0


def total(each: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*each, strict=True)))


def counts(job: Job, local: Mapping[str, Capacity]) -> Counts:
    return total(_counts(job, role, capacity) for role, capacity in local.items())


def startup_seconds(job: Job, device: str) -> float:
    return SECONDS_TO_START["server" if job.servers else device] if job.models else 0


def work_seconds(job: Job, local: Mapping[str, Capacity], device: str, processes: int) -> float:
    if not job.models:
        return 300 if job.stage == "train" else 5
    seconds = 0.0
    for role, model in job.models.items():
        usage = job.workload.get(role, Usage())
        if model.endpoint:
            seconds += usage.calls * SECONDS_PER_CALL / model.endpoint.value.concurrency
            continue
        capacity, done = local[role], _counts(job, role, local[role])
        encoding = 2 * capacity.parameters * done.tokens_encoded  # in operations
        learning = 2 * capacity.parameters * PASSES_PER_LEARNT_TOKEN * done.tokens_learnt
        # A process decodes its share of a batch no faster than the whole.
        if device == "cuda":
            seconds += GPU_SECONDS_PER_DECODING_STEP * done.decoding_steps
            seconds += GPU_SECONDS_PER_CACHED_TOKEN * usage.attended_within(capacity.cache_tokens)
            seconds += encoding / GPU_OPERATIONS_PER_SECOND / processes
            seconds += learning / GPU_OPERATIONS_PER_SECOND_IN_TRAINING / processes
        else:
            speed = CPU_OPERATIONS_PER_SECOND
            speed *= FASTER_IN.get(model.training_precision or model.precision, 1)
            steps = 2 * capacity.parameters * CPU_TOKENS_PER_DECODING_STEP * done.decoding_steps
            seconds += (steps + (encoding + learning) / processes) / speed
    return seconds


def _counts(job: Job, role: str, capacity: Capacity) -> Counts:
    usage = job.workload.get(role, Usage())
    room = math.inf if job.models[role].sampler else capacity.cache_tokens
    encoded = usage.read_within(room) + usage.written
    return Counts(usage.steps_within(room), encoded, usage.written, usage.learnt)
