"""How long a job's work takes, from its counts of decoding steps and tokens."""

from collections.abc import Mapping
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

SECONDS_PER_CALL = 2  # of an endpoint
SECONDS_TO_START = {"cpu": 10, "cuda": 60, "server": 300}


class Capacity(NamedTuple):
    """What the time of a role's work depends on, if its model is local."""

    parameters: float
    cache_tokens: int  # that one batch of generation may keep keys and values for


def startup_seconds(job: Job, device: str) -> float:
    return SECONDS_TO_START["server" if job.servers else device] if job.models else 0


def work_seconds(job: Job, local: Mapping[str, Capacity], device: str, processes: int) -> float:
    if not job.models:
        return 300 if job.stage == "train" else 5
    seconds, workload = 0.0, job.workload
    speed = GPU_OPERATIONS_PER_SECOND if device == "cuda" else CPU_OPERATIONS_PER_SECOND
    for role, source in job.models.items():
        usage = workload.get(role, Usage())
        if "endpoint" in source:
            seconds += usage.calls * SECONDS_PER_CALL / source["endpoint"]["concurrency"]
            continue
        usage = _within(usage, local[role].cache_tokens)
        per_token = 2 * local[role].parameters / speed
        if source.get("precision") == "int8":
            per_token /= FASTER_IN_INT8
        step = CPU_TOKENS_PER_DECODING_STEP * per_token
        if device == "cuda":
            step = GPU_SECONDS_PER_DECODING_STEP
        # A process decodes its share of a batch no faster than the whole.
        seconds += usage.written * step / usage.at_once
        seconds += per_token * (usage.read + usage.written + 3 * usage.learnt) / processes
    return seconds


def _within(usage: Usage, cache_tokens: int) -> Usage:
    """Return the usage with smaller batches, each read anew, if its histories outgrow the cache."""
    if usage.history * usage.at_once <= cache_tokens:
        return usage
    read = usage.read + usage.calls * usage.history
    return usage._replace(read=read, at_once=max(cache_tokens / usage.history, 1))
