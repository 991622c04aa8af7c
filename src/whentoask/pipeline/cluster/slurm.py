"""What Snakemake's plugin leaves to us: checks before a run, the queue, and the controller."""

import getpass
import logging
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.models.source import Endpoint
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
from whentoask.planning.jobs import Job, key_of

SPARE_RETRIES = 3  # for pre-emption, failed nodes and estimates that were too low
LONGEST_POLL = 180  # seconds, of the plugin

log = logging.getLogger(__name__)


class Queued(NamedTuple):
    id: str
    state: str
    comment: str  # the plugin writes a job's name into it


def queue(plan: Plan) -> list[Queued]:
    """This folder's and this scale's jobs that wait or run, except the one that asks."""
    listing = ["squeue", "--noheader", f"--user={getpass.getuser()}", "--format=%i|%T|%k|%Z"]
    rows = (line.split("|", 3) for line in _ask(listing).splitlines())
    return [
        Queued(number, state.lower(), comment)
        for number, state, comment, folder in rows
        if folder == str(Path.cwd())
        and f"_{plan.scale}_" in comment
        and number != os.environ.get("SLURM_JOB_ID")
    ]


def get_ready(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    """Find out now what would stop the run hours later. Return the arguments for Snakemake."""
    if others := [one.id for one in queue(plan)]:
        raise UserError(
            "Jobs of an earlier run still wait or run. Let them finish (`whentoask status`), "
            f"or end them: scancel {' '.join(others)}"
        )
    estimates, site = Estimates(plan), plan.site
    queued = [job for job in jobs if job.stage in ("train", "predict") and not job.only_calls]
    status = _status_command()
    for asked in _largest([request_for(job, estimates) for job in queued]):
        _ask(["sbatch", "--test-only", *as_flags(asked), "--wrap=true"])
    if queued:
        _use_scratch(plan)
        _probe(plan, queued)
    longest = max((minutes_in_all(job, estimates) for job in queued), default=0)
    retries = SPARE_RETRIES + math.floor(longest / 60 / site.longest_job_hours)
    return [
        f"--jobs={site.jobs_at_once}",
        f"--retries={retries}",
        f"--slurm-status-command={status}",
        f"--slurm-logdir={plan.results.resolve() / 'logs' / 'slurm'}",
    ]


def submit_controller(plan: Plan, arguments: Sequence[str]) -> str:
    """Have a job run `whentoask run` with these arguments, and return its number."""
    site, output = plan.site, plan.results / "logs" / "controller-%j.log"
    hours = site.controller_hours or site.longest_job_hours
    command = [sys.executable, "-m", "whentoask", "run", *arguments]
    naming = ["--job-name=whentoask", f"--comment=whentoask_{plan.scale}_controller"]
    flags = as_flags(request(site, 60 * hours, cpus=2, gb=8))
    output.parent.mkdir(parents=True, exist_ok=True)
    return _submit([*flags, *naming, f"--output={output}"], plan, command)


def without_job_variables() -> dict[str, str]:
    """A controller that is itself a job must not hand its own limits down to those it submits."""
    ours = re.compile("SLURM_(?!CONF$)|OMP_NUM_THREADS")
    return {name: value for name, value in os.environ.items() if not ours.match(name)}


def _status_command() -> str:
    """With one that does not work, jobs would finish and Snakemake would wait for ever."""
    accounting = shutil.which("sacct") and subprocess.run(["sacct", "-nX"], capture_output=True)
    if accounting and accounting.returncode == 0:
        return "sacct"
    age = re.search(r"MinJobAge\s*=\s*(\d+)", _ask(["scontrol", "show", "config"]))
    if age and 0 < int(age[1]) <= LONGEST_POLL:
        raise UserError(
            "Snakemake could not learn how jobs end: `sacct` fails, and `squeue` forgets a "
            f"job after {age[1]} s. Ask for accounting, or for a MinJobAge of 300."
        )
    return "squeue"


def _largest(requests: Sequence[Request]) -> list[Request]:
    """For each number of GPUs, a request with the most that any asks for."""
    alike: dict[tuple, Request] = {}
    for asked in requests:
        most = alike.setdefault((asked["gpu"], asked["gres"]), dict(asked))
        most |= {name: max(most[name], asked[name]) for name in ("threads", "mem_mb", "runtime")}
    return list(alike.values())


def _use_scratch(plan: Plan) -> None:
    """By links, so that every other command finds these folders without the site file."""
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


def _probe(plan: Plan, jobs: Sequence[Job]) -> None:
    """Once for each site: can a node load the modules, start Python, and reach what jobs call?"""
    endpoints = [
        one["endpoint"] for job in jobs for one in job.models.values() if "endpoint" in one
    ]
    urls = sorted({url for one in endpoints if (url := Endpoint.model_construct(**one).address)})
    tried = [plan.site.model_dump(mode="json"), urls, sys.executable]
    passed = plan.results / "logs" / f"probe-{key_of(tried)}.passed"
    if passed.exists():
        return
    log.info("Trying the site with a job of one minute")
    output = passed.with_suffix(".log")
    write_text(output, "")
    folders = [str(plan.results.resolve()), str((plan.results / "checkpoints").resolve().parent)]
    command = [sys.executable, "-m", "whentoask.pipeline.cluster.probe", *folders, *urls]
    try:
        _submit([*as_flags(request(plan.site, 1)), "--wait", f"--output={output}"], plan, command)
    except UserError as error:
        raise UserError(f"The probe job failed.\n{output.read_text().strip() or error}") from None
    write_text(passed, "")


def _submit(flags: Sequence[str], plan: Plan, command: Sequence[str]) -> str:
    script = f"#!/usr/bin/env bash\n{load_modules(plan.site)}exec {shlex.join(command)}\n"
    return _ask(["sbatch", "--parsable", "--export=ALL", *flags], script).strip().partition(";")[0]


def _ask(command: Sequence[str], script: str = "") -> str:
    if not shutil.which(command[0]):
        raise UserError(f"There is no `{command[0]}` here. Use the cluster's login node.")
    ended = subprocess.run(
        command, input=script, capture_output=True, text=True, env=without_job_variables()
    )
    if ended.returncode:
        raise UserError(
            f"Slurm refused: {shlex.join(command)}\n{ended.stderr.strip()}\nCheck the site file."
        )
    return ended.stdout
