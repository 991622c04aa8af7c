"""Run one job: its step, then its manifest, then the rename that marks it finished.

Snakemake runs one job of a batch at a time. That job, the host, starts the servers and does its own
work. Then it runs each other job of the batch that is ready, and Snakemake later finds those done.
Every job has a process of its own, and the servers still end with the job that started them.
"""

import importlib.metadata
import logging
import os
import pkgutil
import platform
import resource
import shutil
import sys
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, validate_call

from whentoask.core.checksums import record, remember
from whentoask.core.errors import UserError
from whentoask.core.files import atomic, share, write_text
from whentoask.core.layout import RUN, __version__, this_commit
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Manifest
from whentoask.core.terminal import starts
from whentoask.models.counters import counting
from whentoask.models.served import reported
from whentoask.pipeline.cluster.gpus import claim
from whentoask.pipeline.cluster.guard import guarded
from whentoask.pipeline.cluster.needs import Estimates, Needs
from whentoask.pipeline.cluster.probe import problem_with_gpu
from whentoask.pipeline.cluster.processes import other_ranks
from whentoask.pipeline.cluster.requests import JobBatch
from whentoask.pipeline.cluster.servers import (
    LOAN,
    Loan,
    is_healthy,
    loan_to_this_job,
    serving,
    started,
)
from whentoask.pipeline.failures import KILLED
from whentoask.pipeline.integrity import memo_of, verify_run
from whentoask.pipeline.logs import forget, last_attempt, note
from whentoask.pipeline.pieces import keep, restore_inputs
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import MANIFEST, Job
from whentoask.planning.rehearsal import Rehearsal

# Set before transformers is imported. A job reads what was fetched, and reports to nobody.
ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "USE_HUB_KERNELS": "0",
    "TRANSFORMERS_VERBOSITY": "error",
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages for tensors, or page faults take a tenth of the time
}
RECORDED = ("pydantic", "numpy", "torch", "transformers", "peft", "trl", "openai")

log = logging.getLogger(__name__)


def make(plan: Plan, job: Job) -> None:
    """Run a job, as the host of its batch if the run has given it one."""
    needs, batch = Estimates(plan).of(job), []
    if LOAN not in os.environ and (schedule := _schedule_of_this_run(plan)):
        if job.manifest in schedule.forced:  # Snakemake leaves a prediction's manifest in place
            job.manifest.unlink(missing_ok=True)
        batch = next((paths for paths in schedule.batches if job.manifest in paths), [])
    if batch and not job.manifest.exists():
        _host(plan, job, needs, [plan.jobs[path] for path in batch if path != job.manifest])
    else:
        execute(job, needs, plan.rehearsal)


def execute(
    job: Job, needs: Needs, rehearsal: Rehearsal | None = None, owns_process: bool = True
) -> None:
    """Run a job in this process, on GPUs that it claims or is lent, unless it has finished.

    In a user's process it sets no variable, since those would hide the Hub and the GPUs for good.
    """
    if job.manifest.exists() and not verify_run(job.folder):
        log.info("Already finished: %s", job)
        return
    for path in job.inputs():
        if not path.exists():
            raise UserError(f"This job needs {path}. `whentoask run` makes everything in order.")
        if path.name == MANIFEST and (damage := verify_run(path.parent)):
            raise UserError(f"In {path.parent}, {damage}. `whentoask run` makes it again.")
    restore_inputs(job)
    if owns_process:
        os.environ.update(ENVIRONMENT)
    loan = loan_to_this_job()
    with nullcontext(loan.gpus) if loan else claim(needs.all_gpus) as gpus:
        if owns_process:
            # No more than its own: transformers' Trainer would split each batch between them.
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(_share_out(gpus, needs)[0])
        _execute_on(gpus, job, needs, rehearsal, time.monotonic() - (loan.seconds if loan else 0))


def _share_out(gpus: list[str], needs: Needs) -> tuple[list[str], dict[str, list[str]]]:
    """Return the GPUs of the job's own models, and those of each of its servers."""
    free = iter(gpus)
    own = list(islice(free, needs.gpus))
    return own, {model: list(islice(free, count)) for model, count in needs.server_gpus.items()}


def _execute_on(
    gpus: list[str], job: Job, needs: Needs, rehearsal: Rehearsal | None, start: float
) -> None:
    starts.clear()
    _, for_servers = _share_out(gpus, needs)
    if needs.gpus and (problem := problem_with_gpu()):
        raise UserError(problem)

    def give_up(reason: str) -> None:
        log.error("%s", reason)
        note(job.log, reason)
        os._exit(1)

    log.info("Starting %s", job)
    commit = this_commit()
    job.scratch.mkdir(parents=True, exist_ok=True)
    resumed = any(job.scratch.iterdir())
    with atomic(job.folder, workshop_name=job.name) as draft:
        draft.mkdir()
        with (
            serving(job, for_servers) as values,
            other_ranks(needs.processes, job.step.function, values, job.scratch, job.log, give_up),
            counting() as done,
        ):
            step = validate_call(pkgutil.resolve_name(job.step.function))
            statistics: Statistics = {"resumed": True} if resumed else {}
            stand_ins = bool(rehearsal and rehearsal.stands_in)
            statistics |= step(Workspace(draft, job.scratch, bool(rehearsal), stand_ins), **values)
            statistics |= reported.totals(job.scratch)
        share(draft)
        manifest = _manifest(job, commit, start, statistics | done)
        manifest.outputs = record(draft, [draft])
        write_text(draft / job.manifest.name, manifest.model_dump_json(indent=1) + "\n")
    remember(job.folder, manifest.outputs, memo_of(job.folder))
    shutil.rmtree(job.scratch)
    if job.piece:
        keep(job)
    log.info("Finished %s in %.0f s", job, manifest.seconds)


def _manifest(job: Job, commit: str | None, start: float, statistics: Statistics) -> Manifest:
    torch = sys.modules.get("torch")
    cuda = torch.cuda if torch and torch.cuda.is_initialized() else None
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in bytes on macOS, else in KiB
    versions = {name: importlib.metadata.version(name) for name in RECORDED if name in sys.modules}
    return Manifest(
        key=job.key,
        step=str(job.step),
        arguments=job.identity,
        commit=commit,
        packages={"python": platform.python_version(), "whentoask": __version__, **versions},
        device=cuda.get_device_name() if cuda else f"cpu ({platform.machine()})",
        threads=torch.get_num_threads() if torch else 1,
        seconds=round(time.monotonic() - start, 1),
        startup_seconds=next((round(first - start, 1) for first in starts), None),
        peak_memory_mb=resident >> (20 if sys.platform == "darwin" else 10),
        peak_gpu_memory_mb=cuda.max_memory_allocated() >> 20 if cuda else None,
        statistics=statistics,
    )


class Schedule(BaseModel):
    """What a job cannot tell from the plan, about the run that it is part of."""

    run: str
    batches: list[list[Path]]  # of the manifests that the run's targets need
    forced: list[Path]  # manifests that exist, and are to be made again


def announce(plan: Plan, batches: Iterable[JobBatch], outputs: Collection[Path]) -> None:
    """Record the schedule of a run that will make these outputs."""
    forced = [path for path in outputs if path in plan.jobs and path.exists()]
    wanted = [[job.manifest for job in batch if job.manifest in outputs] for batch in batches]
    # In a forced run, a job could look ready while its inputs are still to be made again.
    schedule = Schedule(run=os.environ[RUN], batches=[] if forced else wanted, forced=forced)
    write_text(_schedule_file(plan), schedule.model_dump_json())


def _host(plan: Plan, host: Job, needs: Needs, guests: Sequence[Job]) -> None:
    # A guest fails under another run's name. So its own rule still tries it, with new servers.
    run, visit = os.environ[RUN], f"{os.environ[RUN]}-guest"
    os.environ.update(ENVIRONMENT)
    with claim(needs.all_gpus) as gpus:
        start = time.monotonic()
        with started(host, _share_out(gpus, needs)[1]) as ports:
            loan = Loan(host=str(host), gpus=gpus, ports=ports)
            forget(host.log)  # its own process takes over the note
            waited = time.monotonic() - start
            succeeded = _make_with(loan.model_copy(update={"seconds": waited}), plan, host, run)
            untried = list(guests)
            while all(map(is_healthy, ports.values())) and (guest := _next(untried, {run, visit})):
                untried.remove(guest)
                if not _make_with(loan, plan, guest, visit):
                    log.info("%s will be tried once more, with a server of its own.", guest)
    if not succeeded:
        attempt = last_attempt(host.log)
        sys.exit(1 if attempt and attempt.error else f"Error: {host}: {KILLED}")


def _next(guests: Iterable[Job], runs: Collection[str]) -> Job | None:
    """Return a job that is ready, and that none of these runs has tried."""
    for guest in guests:
        if not guest.manifest.exists() and all(map(Path.exists, guest.inputs())):
            attempt = last_attempt(guest.log)
            if not attempt or attempt.run not in runs:
                return guest
    return None


def _make_with(loan: Loan, plan: Plan, job: Job, run: str) -> bool:
    command = [sys.executable, "-m", "whentoask", "make", *plan.options(), str(job.manifest)]
    with guarded(command, {LOAN: loan.model_dump_json(), RUN: run}) as process:
        return not process.wait()


def _schedule_of_this_run(plan: Plan) -> Schedule | None:
    if RUN not in os.environ or not _schedule_file(plan).exists():
        return None
    schedule = Schedule.model_validate_json(_schedule_file(plan).read_bytes())
    return schedule if schedule.run == os.environ[RUN] else None


def _schedule_file(plan: Plan) -> Path:
    return plan.results / "logs" / "schedule.json"
