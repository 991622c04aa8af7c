"""Let the job that has started a batch's servers lend them to the rest of its batch.

Snakemake runs one job of a batch at a time. That job, the host, starts the servers and does its own
work. Then it runs each other job of the batch that is ready, and Snakemake later finds those done.
Every job has a process of its own, and the servers still end with the job that started them.
"""

import logging
import os
import sys
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel

from whentoask.core.files import write_text
from whentoask.core.layout import RUN
from whentoask.pipeline.cluster.batches import Batch
from whentoask.pipeline.cluster.gpus import claim
from whentoask.pipeline.cluster.guard import guarded
from whentoask.pipeline.cluster.needs import Estimates, Needs
from whentoask.pipeline.cluster.servers import LOAN, Loan, is_healthy, started
from whentoask.pipeline.execute import ENVIRONMENT, execute, share_out
from whentoask.pipeline.failures import KILLED
from whentoask.pipeline.logs import forget, last_attempt
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import Job

log = logging.getLogger(__name__)


class Schedule(BaseModel):
    """What a job cannot tell from the plan, about the run that it is part of."""

    run: str
    batches: list[list[Path]]  # of the manifests that the run's targets need
    forced: list[Path]  # manifests that exist, and are to be made again


def announce(plan: Plan, batches: Iterable[Batch], outputs: Collection[Path]) -> None:
    """Record the schedule of a run that will make these outputs."""
    forced = [path for path in outputs if path in plan.jobs and path.exists()]
    wanted = [[job.manifest for job in batch if job.manifest in outputs] for batch in batches]
    # In a forced run, a job could look ready while its inputs are still to be made again.
    schedule = Schedule(run=os.environ[RUN], batches=[] if forced else wanted, forced=forced)
    write_text(_schedule_file(plan), schedule.model_dump_json())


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


def _host(plan: Plan, host: Job, needs: Needs, guests: Sequence[Job]) -> None:
    # A guest fails under another run's name. So its own rule still tries it, with new servers.
    run, visit = os.environ[RUN], f"{os.environ[RUN]}-guest"
    os.environ.update(ENVIRONMENT)
    with claim(needs.all_gpus) as cards:
        start = time.monotonic()
        with started(host, share_out(cards, needs)[1]) as ports:
            loan = Loan(host=str(host), cards=cards, ports=ports)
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
        if not guest.manifest.exists() and all(map(Path.exists, guest.needs)):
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
