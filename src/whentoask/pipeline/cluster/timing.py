"""How long a job's work takes, from its counts of decoding steps and tokens."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from whentoask.planning.jobs import Job
from whentoask.planning.workload import Usage

# A core's, as the reference runs achieved them.
CPU_OPERATIONS_PER_SECOND = 80e9
CPU_TOKENS_PER_DECODING_STEP = 8  # a step costs as much as encoding this many, besides its own
FASTER_IN_INT8 = 1.7  # than in float32, as benchmarks/results.csv has it
# A GPU's, as assumed.
GPU_OPERATIONS_PER_SECOND = 100e12
GPU_SECONDS_PER_DECODING_STEP = 0.03  # whatever the batch

PASSES_PER_LEARNT_TOKEN = 3  # one forward, and a backward that costs two
SECONDS_PER_CALL = 2  # of an endpoint
SECONDS_TO_START = {"cpu": 10, "cuda": 60, "server": 300}


class Capacity(NamedTuple):
    """What the time of a role's work depends on, if its model is local."""

    parameters: float
    cache_tokens: int  # that one batch of generation may keep keys and values for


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
    speed = GPU_OPERATIONS_PER_SECOND if device == "cuda" else CPU_OPERATIONS_PER_SECOND
    for role, source in job.models.items():
        if "endpoint" in source:
            calls = job.workload.get(role, Usage()).calls
            seconds += calls * SECONDS_PER_CALL / source["endpoint"]["concurrency"]
            continue
        per_token = 2 * local[role].parameters / speed
        if source.get("precision") == "int8":
            per_token /= FASTER_IN_INT8
        per_step = CPU_TOKENS_PER_DECODING_STEP * per_token
        if device == "cuda":
            per_step = GPU_SECONDS_PER_DECODING_STEP
        done = _counts(job, role, local[role])
        tokens = done.tokens_encoded + PASSES_PER_LEARNT_TOKEN * done.tokens_learnt
        # A process decodes its share of a batch no faster than the whole.
        seconds += per_step * done.decoding_steps + per_token * tokens / processes
    return seconds


def _counts(job: Job, role: str, capacity: Capacity) -> Counts:
    usage = job.workload.get(role, Usage())
    room = math.inf if "sampler" in job.models[role] else capacity.cache_tokens
    encoded = usage.read_within(room) + usage.written
    return Counts(usage.steps_within(room), encoded, usage.written, usage.learnt)
