"""What a job asks the scheduler for, as Snakemake's resources and as `sbatch` spells them.

Jobs with the same servers form a batch, and take turns at one start of them, since that start
outlasts most jobs. So any job of a batch asks for the time and the memory to run them all.
"""

import math
import shlex
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.cluster.servers import PATIENCE, can_share
from whentoask.pipeline.cluster.site import Site
from whentoask.pipeline.cluster.timing import SECONDS_TO_START
from whentoask.planning.jobs import Job, behind
from whentoask.planning.rehearsal import Rehearsal

# A job that ends early costs nothing more, whereas one that is cut off must queue again.
TIME_MARGIN, SPARE_MINUTES = 3, 15
FLAGS = {
    "slurm_account": "--account",
    "slurm_partition": "--partition",
    "qos": "--qos",
    "nodes": "--nodes",
    "threads": "--cpus-per-task",
    "mem_mb": "--mem",
    "runtime": "--time",
    "gres": "--gres",
}

Request = dict[str, Any]  # by the names of Snakemake's resources

# Of work in a batch. A start is then a small part of it, and batches still run side by side.
BATCH_SECONDS = 3600

JobBatch = tuple[Job, ...]


def request(site: Site, minutes: float, cpus: int = 1, gb: float = 2, gpus: int = 0) -> Request:
    by_gres = site.gpu_syntax == "gres"
    kind = f"{site.gpu_model}:" if site.gpu_model else ""
    return {
        "slurm_account": site.account,
        "slurm_partition": site.gpu_partition if gpus else site.cpu_partition,
        "qos": site.qos,
        "nodes": 1,
        "threads": cpus,
        "mem_mb": math.ceil(1024 * gb),
        "runtime": math.ceil(minutes),
        "gres": f"gpu:{kind}{gpus}" if gpus and by_gres else None,
        "gpu": gpus if gpus and not by_gres else None,
        "gpu_model": site.gpu_model if gpus and not by_gres else None,
    }


def request_for(job: Job, estimates: Estimates) -> Request:
    site, needs = estimates.site, estimates.of(job)
    minutes = min(minutes_in_all(job, estimates), 60 * site.longest_job_hours)
    cpus = site.cpus_per_process * max(needs.processes, needs.all_gpus)
    _, memory_gb = _totals(batches_of(estimates).get(job, (job,)), estimates)
    return request(site, minutes, cpus, memory_gb, needs.all_gpus)


@cache
def batches_of(estimates: Estimates) -> dict[Job, JobBatch]:
    """Return the batch of each unfinished job that has one."""
    plan, alike = estimates.plan, dict[tuple, list[Job]]()
    unfinished = [job for job in plan.jobs.values() if not job.manifest.exists()]
    awaited = awaited_by_training(unfinished)
    for job in filter(can_share, unfinished):
        kind = job.study, frozenset(job.servers.items()), bool(job.local_models), job in awaited
        alike.setdefault(kind, []).append(job)
    batches = (batch for jobs in alike.values() for batch in _cut(jobs, estimates))
    return {job: batch for batch in batches for job in batch}


def seconds_as_guest(job: Job, estimates: Estimates) -> float:
    """Return a job's time if its servers are running already."""
    return SECONDS_TO_START[estimates.device] + estimates.of(job).work_seconds


def seconds_in_a_run(job: Job, estimates: Estimates) -> float:
    """Return a job's time, with only its share of the start of servers that its batch has."""
    if len(batch := batches_of(estimates).get(job, ())) < 2:
        return estimates.seconds(job)
    as_guest = seconds_as_guest(job, estimates)
    return as_guest + (estimates.seconds(job) - as_guest) / len(batch)


@cache
def _totals(batch: JobBatch, estimates: Estimates) -> tuple[float, float]:
    """Return the seconds and the gigabytes in which any job of a batch can run them all."""
    as_guests = [seconds_as_guest(job, estimates) for job in batch]
    start = max(estimates.seconds(job) - less for job, less in zip(batch, as_guests, strict=True))
    return start + sum(as_guests), max(estimates.of(job).memory_gb for job in batch)


def share_of_cores(job: Job, estimates: Estimates, cores: int) -> int:
    """Return a job's threads on a workstation: the share of its cores that it has of its GPUs."""
    if gpus := estimates.of(job).all_gpus:
        return max(cores * gpus // estimates.site.gpus_per_node, 1)
    # Much of a small job is its start, which uses one core. So two run side by side.
    small = estimates.plan.scale == "demo" or estimates.plan.rehearsal is Rehearsal.STAND_INS
    return max(cores // 2, 1) if small else cores


def minutes_in_all(job: Job, estimates: Estimates) -> float:
    seconds, _ = _totals(batches_of(estimates).get(job, (job,)), estimates)
    slowest_start = max((server.startup_minutes for server in job.servers.values()), default=0)
    return SPARE_MINUTES + sum(PATIENCE) * slowest_start + TIME_MARGIN * seconds / 60


def as_flags(asked: Request) -> list[str]:
    flags = [f"{flag}={asked[name]}" for name, flag in FLAGS.items() if asked[name]]
    gpus = ":".join(str(asked[name]) for name in ("gpu_model", "gpu") if asked[name])
    return [*flags, f"--gpus={gpus}"] if gpus else flags


def load_modules(site: Site) -> str:
    """Return what a submitted job's command starts with."""
    return f"module load {shlex.join(site.modules)} && " if site.modules else ""


def awaited_by_training(jobs: Sequence[Job]) -> set[Job]:
    """Return the training jobs, and the jobs that they need at any remove."""
    return set(behind([job for job in jobs if job.stage == "train"], jobs))


def _cut(jobs: Sequence[Job], estimates: Estimates) -> Iterable[JobBatch]:
    """Cut jobs into batches. In a rehearsal each stays alone, so that its start is timed."""
    batch: JobBatch = ()
    for job in jobs:
        seconds = sum(seconds_as_guest(each, estimates) for each in (*batch, job))
        if batch and (estimates.plan.rehearsal or seconds > BATCH_SECONDS):
            yield batch
            batch = ()
        batch += (job,)
    yield batch
