"""What Snakemake's plugin leaves to us: checks before a run, the queue, and the controller.

Below those are Slurm's own commands, and what their answers mean for a job.
"""

import getpass
import importlib.metadata
import logging
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.pipeline.cluster import probe
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.cluster.requests import (
    Request,
    as_flags,
    load_modules,
    minutes_in_all,
    request,
    request_for,
)
from whentoask.pipeline.plan import Plan
from whentoask.planning.arguments import key_of
from whentoask.planning.jobs import Job

SPARE_RETRIES = 3  # for pre-emption, failed nodes and estimates that were too low
PROBE_MINUTES = 15  # each import of torch from a shared file system can take several
LONGEST_POLL = 30  # seconds
CONTROLLER = "whentoask"  # the name of its job

log = logging.getLogger(__name__)

SECONDS_TO_ANSWER = 300
# The states that a job never leaves. One that is requeued goes back to PENDING without them.
ENDINGS = {
    "BOOT_FAIL": "its node did not start",
    "CANCELLED": "it was cancelled",
    "COMPLETED": "it ended without its output",
    "DEADLINE": "it passed its deadline",
    "FAILED": "it failed",
    "NODE_FAIL": "its node failed",
    "OUT_OF_MEMORY": "it ran out of memory",
    "PREEMPTED": "it was pre-empted",
    "TIMEOUT": "it ran out of time",
}
# Reasons for waiting that no other job's end can lift.
OVER_A_LIMIT = re.compile(
    r"(QOS|Assoc)(Max\w*Per(Job|Node)|Min)\w*|Partition(TimeLimit|NodeLimit|Config)"
    r"|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed|MaxMemPerLimit"
)
HELD_BY_SLURM = re.compile(r"launch.failed.requeued.held|JobHoldMaxRequeue")
HELD_BY_A_PERSON = re.compile(r"JobHeld(Admin|User)")


class Queued(NamedTuple):
    id: str
    state: str
    reason: str  # why it waits
    node: str
    comment: str  # the plugin writes a job's name into it
    folder: str

    @property
    def has_ended(self) -> bool:
        return self.state in ENDINGS

    @property
    def is_over_a_limit(self) -> bool:
        return self.state == "PENDING" and bool(OVER_A_LIMIT.fullmatch(self.reason))

    @property
    def is_held_by_slurm(self) -> bool:
        waiting = self.state == "PENDING" and bool(HELD_BY_SLURM.fullmatch(self.reason))
        return waiting or self.state in ("REQUEUE_HOLD", "SPECIAL_EXIT")

    @property
    def is_held_by_a_person(self) -> bool:
        return self.state == "PENDING" and bool(HELD_BY_A_PERSON.fullmatch(self.reason))

    @property
    def will_never_start(self) -> bool:
        return self.is_over_a_limit or self.is_held_by_slurm


def queue(plan: Plan) -> list[Queued]:
    """Return this folder's and this scale's jobs that wait or run, except the one that asks."""
    return [
        job
        for job in queued_jobs().values()
        if not job.has_ended
        and job.folder == str(Path.cwd())
        and f"_{plan.results.name}_" in job.comment
        and job.id != os.environ.get("SLURM_JOB_ID")
    ]


def wait_for_earlier_jobs(plan: Plan) -> None:
    """A controller that Slurm has requeued finds the jobs that it submitted before."""
    if not os.environ.get("SLURM_RESTART_COUNT"):
        return
    for _ in _polls():
        if all(job.will_never_start for job in queue(plan)):
            return


def try_site(plan: Plan, jobs: Sequence[Job], on_gpus: Sequence[str]) -> None:
    """Find out now what would stop the run hours later. `on_gpus` are options of the probe."""
    if others := [job.id for job in queue(plan)]:
        raise UserError(
            "Jobs of an earlier run still wait or run. Let them finish (`whentoask status`), "
            f"or end them: scancel {' '.join(others)}"
        )
    if queued := _to_queue(jobs):
        _use_scratch(plan)
        _probe(plan, queued, on_gpus)


def get_ready(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    """Try the requests, which rest on the fetched models. Return the arguments for Snakemake."""
    estimates, site, queued = Estimates(plan), plan.site, _to_queue(jobs)
    for asked in _largest([request_for(job, estimates) for job in queued]):
        try_request(as_flags(asked))
    longest = max((minutes_in_all(job, estimates) for job in queued), default=0)
    retries = SPARE_RETRIES + math.floor(longest / 60 / site.longest_job_hours)
    return [
        f"--jobs={site.jobs_at_once}",
        f"--retries={retries}",
        f"--slurm-logdir={plan.results.resolve() / 'logs' / 'slurm'}",
    ]


def submit_controller(plan: Plan, arguments: Sequence[str]) -> str:
    """Have a job run `whentoask` with these arguments, and return its number."""
    site, output = plan.site, plan.results / "logs" / "controller-%j.log"
    hours = site.controller_hours or site.longest_job_hours
    command = [sys.executable, "-m", "whentoask", *arguments]
    naming = [f"--job-name={CONTROLLER}", f"--comment=whentoask_{plan.results.name}_controller"]
    asked = request(site, 60 * hours, cpus=2, gb=8)
    try_request(as_flags(asked))
    output.parent.mkdir(parents=True, exist_ok=True)
    return _submit(
        [*as_flags(asked), *naming, f"--output={output}", "--open-mode=append"], plan, command
    )


def _to_queue(jobs: Sequence[Job]) -> list[Job]:
    return [job for job in jobs if job.stage in ("train", "predict") and not job.only_calls]


def _largest(requests: Sequence[Request]) -> list[Request]:
    """Merge the requests for each number of GPUs into one, with the most that any asks for."""
    alike: dict[tuple, Request] = {}
    for asked in requests:
        most = alike.setdefault((asked["gpu"], asked["gres"]), dict(asked))
        most |= {name: max(most[name], asked[name]) for name in ("threads", "mem_mb", "runtime")}
    return list(alike.values())


def _use_scratch(plan: Plan) -> None:
    """Move checkpoints and caches to scratch, and link to them for commands without a site file."""
    if not plan.site.scratch:
        return
    scratch = Path(os.path.expandvars(plan.site.scratch)).expanduser()
    if not scratch.is_dir():
        raise UserError(f"{plan.site_file}: the `scratch` folder {scratch} does not exist.")
    own = scratch.resolve() / f"whentoask-{key_of(str(plan.results.resolve()))}"
    for name in ("checkpoints", "cache"):
        link = plan.results / name
        if link.is_symlink():
            link.resolve().mkdir(parents=True, exist_ok=True)  # scratch folders get purged
            continue
        own.mkdir(exist_ok=True)
        if link.exists():
            shutil.move(link, own / name)
        (own / name).mkdir(exist_ok=True)
        link.symlink_to(own / name)


def _probe(plan: Plan, jobs: Sequence[Job], on_gpus: Sequence[str]) -> None:
    """Check once for each site that a node has its modules, its GPU, vLLM and the endpoints."""
    endpoints = filter(None, (model.remote for job in jobs for model in job.models.values()))
    urls = sorted({endpoint.address for endpoint in endpoints if endpoint.address})
    torch = importlib.metadata.version("torch") if on_gpus else None
    tried = [plan.site.model_dump(mode="json"), urls, sys.executable, torch, on_gpus]
    passed = plan.results / "logs" / f"probe-{key_of(tried)}.passed"
    if passed.exists():
        return
    output = passed.with_suffix(".log")
    write_text(output, "")
    folders = [str(plan.results.resolve()), str((plan.results / "checkpoints").resolve().parent)]
    command = [sys.executable, "-m", probe.__name__, *folders, *urls, *on_gpus]
    flags = as_flags(request(plan.site, PROBE_MINUTES, gb=8, gpus=1 if on_gpus else 0))
    job_id = _submit([*flags, "--job-name=whentoask-probe", f"--output={output}"], plan, command)
    log.info("Trying the site with a short job, %s. The run waits for it.", job_id)
    try:
        failure = _failure_of(job_id)
    except BaseException:
        with suppress(UserError):
            ask(["scancel", job_id])
        raise
    if failure:
        raise UserError(f"The probe job failed.\n{output.read_text().strip() or failure}")
    write_text(passed, "")


def _failure_of(job_id: str) -> str | None:
    """Wait for a job's end, and return why it did not complete."""
    for _ in _polls():
        job = queued_jobs().get(job_id)
        if job and job.will_never_start:
            raise UserError(f"The probe job could never start ({job.reason}). Check the site file.")
        if not job or job.has_ended:
            break
    state = job.state if job else recorded_ending(job_id)
    # With no record of its end, the first real job is the probe.
    return None if state in ("COMPLETED", None) else f"Slurm says that {ENDINGS[state]}."


def _polls() -> Iterator[None]:
    """Yield at once, and then after ever longer pauses."""
    for pause in count(1):
        yield
        time.sleep(min(pause / 2, LONGEST_POLL))


def _submit(flags: Sequence[str], plan: Plan, command: Sequence[str]) -> str:
    script = f"#!/usr/bin/env bash\n{load_modules(plan.site)}exec {shlex.join(command)}\n"
    return ask(["sbatch", "--parsable", "--export=ALL", *flags], script).strip().partition(";")[0]


def queued_jobs(*filters: str) -> dict[str, Queued]:
    """Return the user's jobs that Slurm still remembers, ended ones included, by id."""
    everything = ["--all", "--array", "--states=all", f"--user={getpass.getuser()}"]
    listing = ask(["squeue", "--noheader", *everything, "--format=%i|%T|%r|%N|%k|%Z", *filters])
    rows = (line.split("|", len(Queued._fields) - 1) for line in listing.splitlines())
    return {row[0]: Queued(*row) for row in rows if len(row) == len(Queued._fields)}


def recorded_ending(job_id: str, *filters: str) -> str | None:
    """Return the state in which a job ended, if there is accounting and it has one."""
    state = _recorded("State", job_id, filters).partition(" ")[0]  # as in "CANCELLED by 1000"
    return state if state in ENDINGS else None


def recorded_node(job_id: str, *filters: str) -> str | None:
    node = _recorded("NodeList", job_id, filters)
    return None if node in ("", "None assigned") else node


def _recorded(field: str, job_id: str, filters: Sequence[str]) -> str:
    columns = ["--noheader", "--parsable2", "--allocations", f"--format={field}"]
    try:
        return ask(["sacct", *columns, f"--jobs={job_id}", *filters]).strip().partition("\n")[0]
    except UserError:
        return ""


def try_request(flags: Sequence[str]) -> None:
    """Raise an error if Slurm would refuse this request, or keep it waiting for ever."""
    ask(["sbatch", "--test-only", *flags, "--wrap=true"])


def without_job_variables() -> dict[str, str]:
    """Return the environment without what would change the meaning of Slurm's commands.

    A controller that is itself a job must not hand its own limits down to those it submits, and
    a user's defaults for `squeue` must not hide a job.
    """
    dropped = re.compile("SLURM_(?!CONF$)|SQUEUE_|SACCT_|OMP_NUM_THREADS")
    return {name: value for name, value in os.environ.items() if not dropped.match(name)}


def ask(command: Sequence[str], script: str = "") -> str:
    """Run one of Slurm's commands, and return what it prints."""
    if not shutil.which(command[0]):
        raise UserError(f"There is no `{command[0]}` here. Use the cluster's login node.")
    try:
        ended = subprocess.run(
            command,
            input=script,
            capture_output=True,
            text=True,
            env=without_job_variables(),
            timeout=SECONDS_TO_ANSWER,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"Slurm did not answer: {shlex.join(command)}") from None
    if ended.returncode:
        advice = "\nCheck the site file." if command[0] == "sbatch" else ""
        raise UserError(f"Slurm refused: {shlex.join(command)}\n{ended.stderr.strip()}{advice}")
    return ended.stdout
