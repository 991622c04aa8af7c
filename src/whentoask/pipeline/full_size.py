"""Run one job of every kind on this machine, with random weights in the real models' shapes.

It needs neither Snakemake nor the report's packages, so it runs on a GPU machine that has little
besides torch. Each job is a process of its own, forked from one that has done the imports.
"""

import multiprocessing
import os
from collections.abc import Callable
from contextlib import suppress

from whentoask.core.errors import UserError
from whentoask.core.terminal import say
from whentoask.models.architecture import GPU_MEMORY_VARIABLE
from whentoask.pipeline.cluster.needs import Estimates, Needs
from whentoask.pipeline.execute import ENVIRONMENT, execute
from whentoask.pipeline.failures import KILLED
from whentoask.pipeline.fork_server import PRELOADED
from whentoask.pipeline.logs import logging_to, note
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import Job, behind, resting_on
from whentoask.planning.rehearsal import NUMERICS, Rehearsal

# Or a library that asks at its import whether there is a GPU would leave the forks without one.
FORK_SAFE = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


def one_of_each_kind(plan: Plan) -> tuple[list[Job], list[Job]]:
    """Return the jobs to run, and those that need more GPUs to shard their weights over.

    Of each kind, a study runs the job with the longest prompts, and all that this needs.
    """
    estimates, jobs = Estimates(plan), list(plan.jobs.values())

    def lacks_gpus(job: Job) -> bool:
        needs = estimates.of(job)
        return bool(needs.sharded and needs.gpus) and needs.gpu_gb > plan.site.gpu_memory_gb

    def longest(job: Job) -> int:
        return max((estimates.longest_prompt(job, role) for role in job.models), default=0)

    left_out = list(filter(lacks_gpus, jobs))
    impossible = {*left_out, *resting_on(left_out, jobs)}
    chosen: dict[tuple[str, str], Job] = {}
    for job in sorted(jobs, key=longest, reverse=True):
        if job.stage in ("train", "predict") and job not in impossible:
            chosen.setdefault((job.study, job.kind), job)
    return behind(list(chosen.values()), jobs), left_out


def run(plan: Plan, jobs: list[Job]) -> None:
    """Run each job whose inputs were made. A failure is noted beside the job's log."""
    os.environ |= ENVIRONMENT | FORK_SAFE | {GPU_MEMORY_VARIABLE: str(plan.site.gpu_memory_gb)}
    multiprocessing.set_forkserver_preload([__name__, *PRELOADED])
    needed = {path for job in jobs for path in job.needs if not path.exists()}
    for download in (plan.downloads[path] for path in plan.downloads if path in needed):
        say(f"Making {download}")
        if not _in_a_process(download.fetch):
            raise UserError(f"Could not make {download}, for the reason above.")
    estimates = Estimates(plan)
    for job in jobs:
        if all(path.exists() for path in job.needs):
            needs = estimates.of(job)
            if job.step != NUMERICS:
                for role in job.models:
                    job.values[role]["padded_to"] = estimates.longest_prompt(job, role)
            if not _in_a_process(_rehearse, job, needs):
                note(job.log, KILLED)


def _in_a_process(work: Callable[..., object], *arguments: object) -> bool:
    process = multiprocessing.get_context("forkserver").Process(target=work, args=arguments)
    process.start()
    process.join()
    return process.exitcode == 0


def _rehearse(job: Job, needs: Needs) -> None:
    with suppress(UserError), logging_to(job.log):
        execute(job, needs, Rehearsal.FULL_SIZE)
