"""What a job asks the scheduler for, as Snakemake's resources and as `sbatch` spells them."""

import math
import shlex
from typing import Any

from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.cluster.site import Site
from whentoask.planning.jobs import Job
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

Request = dict[str, Any]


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
    return request(site, minutes, cpus, needs.memory_gb, needs.all_gpus)


def share_of_cores(job: Job, estimates: Estimates, cores: int) -> int:
    """Return a job's threads on a workstation: the share of its cores that it has of its cards."""
    if gpus := estimates.of(job).all_gpus:
        return max(cores * gpus // estimates.site.gpus_per_node, 1)
    # Much of a small job is its start, which uses one core. So two run side by side.
    small = estimates.plan.scale == "demo" or estimates.plan.rehearsal is Rehearsal.STAND_INS
    return max(cores // 2, 1) if small else cores


def minutes_in_all(job: Job, estimates: Estimates) -> float:
    return SPARE_MINUTES + TIME_MARGIN * estimates.seconds(job) / 60


def as_flags(asked: Request) -> list[str]:
    flags = [f"{flag}={asked[name]}" for name, flag in FLAGS.items() if asked[name]]
    gpus = ":".join(str(asked[name]) for name in ("gpu_model", "gpu") if asked[name])
    return flags + [f"--gpus={gpus}"] * bool(gpus)


def load_modules(site: Site) -> str:
    """What a submitted job's command starts with."""
    return f"module load {shlex.join(site.modules)} && " if site.modules else ""
