"""Hand a plan to Snakemake, once everything that could stop it early has been tried."""

import fcntl
import os
import re
import shlex
import socket
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from whentoask.core.errors import UserError
from whentoask.core.layout import PROFILES, RESOURCES, RUN, SNAKEFILE
from whentoask.core.pieces import PIECES
from whentoask.core.stopping import stop_on_signals
from whentoask.core.terminal import console, say
from whentoask.pipeline import failures, fork_server
from whentoask.pipeline.cluster import probe, slurm
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.cluster.servers import interpreters_of, vllm_programs
from whentoask.pipeline.cluster.slurm import without_job_variables
from whentoask.pipeline.execute import ENVIRONMENT
from whentoask.pipeline.experiments import destination_of, migrate_report_checksums
from whentoask.pipeline.logs import logging_to
from whentoask.pipeline.parts import hold
from whentoask.pipeline.pieces import keep_finished
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import check_access, fetch, require_ready, try_models
from whentoask.pipeline.targets import NAMED_TRAINERS, packed_options
from whentoask.pipeline.upkeep import mark_outdated, note_start, prepare_to_redo_all, repair
from whentoask.planning.downloads import ServingEnvironment
from whentoask.planning.jobs import Job
from whentoask.planning.rehearsal import Rehearsal
from whentoask.studies.registry import STUDIES

ONLY_LOOKS = re.compile(r"-[pqrF]*n[pqrF]*|--(dry-?run|dag|rulegraph|summary|list.*|lint|help)")
# These would redo a job under its old key, and leave all that was made from it looking current.
FORCES_ONE_STAGE = re.compile(r"-R.*|-f|--force|--forcerun(=.*)?")
FORCES_ALL = re.compile(r"-[pqr]*F[pqr]*|--forceall")
# Jobs announce themselves and their errors. Not "all", which would hide Snakemake's own errors.
QUIET = ["--quiet", "host", "progress", "reason", "rules"]
SLURM = "slurm"
LOCK = ".lock"
WITHOUT_REPORT = "experiments"  # Snakemake's target
TRAINING_RULES = ["train", *(f"train_{name}" for name in NAMED_TRAINERS)]


class RunStoppedError(UserError):
    """Snakemake started, and some step failed. The message names each, and says how to go on."""


def launch(plan: Plan, profile: str | None, extra: Sequence[str]) -> None:
    """Run the plan under the lock. `extra` are the user's arguments for Snakemake."""
    command = _snakemake(plan, profile, extra)
    if "DVC_STAGE" in os.environ:
        prepare_for_dvc(plan)
    if profile == SLURM:
        stop_on_signals(seconds=0)  # an interrupted Snakemake would cancel the jobs in the queue
        slurm.wait_for_earlier_jobs(plan)
    with locked(plan) as lock:
        if not any(map(ONLY_LOOKS.fullmatch, extra)):
            command[3:3] = [*QUIET, *_get_ready(plan, profile, extra)]
        environment = without_job_variables() if profile == SLURM else dict(os.environ)
        environment[RUN] = _new_run(plan)
        finished = subprocess.run(command, env=environment, pass_fds=[lock])
    if finished.returncode:
        raise RunStoppedError(failures.ending(plan, environment[RUN], _same_command(profile)))


def _new_run(plan: Plan) -> str:
    run = uuid.uuid4().hex
    if plan.part:
        hold(plan.part, plan.results, run)
    return run


def _same_command(profile: str | None) -> str:
    """Return what the user typed. A controller that is a job was told all of it but `--submit`."""
    arguments = sys.argv[1:]
    if profile == SLURM and os.environ.get("SLURM_JOB_NAME") == slurm.CONTROLLER:
        arguments.insert(1, "--submit")
    return shlex.join(["whentoask", *arguments])


def submit(plan: Plan, extra: Sequence[str]) -> str:
    """Fetch and check here, where there is a network and a person, then queue the controller."""
    if "DVC_STAGE" in os.environ:
        raise UserError("With --submit, DVC would record a run that has not ended. Leave it out.")
    with locked(plan):
        _get_ready(plan, SLURM, extra)
    options = [option for option in plan.options() if not option.startswith("--rehearsal")]
    command = ["rehearse" if plan.rehearsal else "run", *plan.studies, *options]
    if plan.rehearsal is Rehearsal.STAND_INS:
        command.append("--stand-ins")
    return slurm.submit_controller(plan, [*command, "--", *extra])


@contextmanager
def lock_on(results: Path, is_shared: bool = False) -> Iterator[int]:
    """Lock the results. Unlike Snakemake's lock, this ends with its processes, even if killed."""
    results.mkdir(parents=True, exist_ok=True)
    with (results / LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another run is writing to {results}. {_holder(results)}") from None
        except OSError:  # Lustre may be mounted without locks, and there the queue is asked
            if not is_shared:
                raise
        with suppress(OSError):  # `prune` must work on a full disk
            os.ftruncate(lock.fileno(), 0)
            os.write(lock.fileno(), f"{os.getpid()} {socket.gethostname()}".encode())
        yield lock.fileno()


def locked(plan: Plan) -> AbstractContextManager[int]:
    return lock_on(plan.results, is_shared=bool(plan.site_file))


def _holder(results: Path) -> str:
    """Say how to end the run that has the lock. Its Snakemake keeps the lock if it is killed."""
    number, _, host = (lock := results / LOCK).read_text().partition(" ")
    if host and host != socket.gethostname():
        return f"It is process {number} on {host}. Wait for it, or end it there: kill {number}"
    holders = [
        str(process.pid)
        for process in psutil.process_iter(["open_files"])
        if process.pid != os.getpid()
        and any(file.path == str(lock.resolve()) for file in process.info["open_files"] or ())
    ]
    if number in holders or not holders:
        holders = [number]
    return f"Wait for it, or end it: kill {' '.join(holders)}" if all(holders) else "Wait for it."


class PlainRun:
    """What `launch` does around Snakemake, for a plain `snakemake`. It holds the lock."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.lock = plan, ExitStack()
        self.lock.enter_context(locked(plan))
        _begin(plan, sys.argv[1:])
        note_start(plan)
        os.environ[RUN] = _new_run(plan)

    def name_failures(self) -> None:
        say(failures.ending(self.plan, os.environ[RUN], shlex.join(["snakemake", *sys.argv[1:]])))


def start_fork_server(plan: Plan) -> subprocess.Popen[bytes] | None:
    """Start one if there are models to run on the CPU. Only on Linux is it safe to fork torch."""
    models = any(job.models and not job.only_calls for job in plan.pending()[0])
    if models and plan.config.device == "cpu" and sys.platform == "linux":
        return fork_server.start(ENVIRONMENT)
    return None


def is_locked(plan: Plan) -> bool:
    try:
        with locked(plan):
            return False
    except UserError:
        return True


def _snakemake(plan: Plan, profile: str | None, extra: Sequence[str]) -> list[str]:
    command = [sys.executable, "-m", "snakemake", "--config", packed_options(plan)]
    command += [f"--snakefile={SNAKEFILE}"]
    if profile in (SLURM, "default"):
        command += ["--workflow-profile", str(PROFILES / str(profile))]
    elif profile:
        command += ["--profile", profile]
    return [*command, "--nolock", *_for_each_trainer(extra)]


def _for_each_trainer(arguments: Sequence[str]) -> Iterator[str]:
    """Let `train:mem_mb=9000` or `train=2` set a resource of every rule that trains."""
    for argument in arguments:
        if setting := re.fullmatch(r"(--set-\w+=)?train([:=].*)", argument):
            if setting[1]:
                yield setting[1].removesuffix("=")
            yield from (rule + setting[2] for rule in TRAINING_RULES)
        else:
            yield argument


def _begin(plan: Plan, arguments: Sequence[str]) -> None:
    """Refuse a run that would do harm, and mark the results that it finds outdated."""
    if any(map(FORCES_ONE_STAGE.fullmatch, arguments)):
        raise UserError(
            "Forcing single jobs would leave what follows them stale. Delete their folders and "
            f"pieces, the later ones and {plan.report / 'outcomes'} instead, or use --forceall."
        )
    migrate_report_checksums(plan.report)
    if WITHOUT_REPORT not in arguments:
        destination_of(plan.report).check()
    mark_outdated(plan)
    if any(map(FORCES_ALL.fullmatch, arguments)):
        prepare_to_redo_all(plan)


def _get_ready(plan: Plan, profile: str | None, extra: Sequence[str]) -> list[str]:
    _begin(plan, extra)
    repair(plan)
    if not any(map(FORCES_ALL.fullmatch, extra)):
        keep_finished(plan.jobs.values())
    jobs, downloads = plan.pending()
    for notice in plan.notices():
        say(notice)
    require_ready(plan, jobs)
    # The machine is tried before any download, and vLLM before any model is fetched for it.
    _try_machine(plan, jobs, profile)
    if vllm := [download for download in downloads if isinstance(download, ServingEnvironment)]:
        check_access(downloads)
        fetch(plan, vllm)
        _try_machine(plan, jobs, profile)
    if others := [download for download in downloads if download not in vllm]:
        fetch(plan, others)
    try_models(plan, jobs)
    arguments = []
    if profile == SLURM:
        with logging_to(plan.results / "logs" / "slurm.log"):
            arguments = slurm.get_ready(plan, jobs)
    note_start(plan)
    console.print(f"{len(jobs)} of {len(plan.jobs)} jobs to run.", highlight=False)
    return arguments


def _try_machine(plan: Plan, jobs: Sequence[Job], profile: str | None) -> None:
    """Run the probe. A server other than vLLM may do without torch and bfloat16."""
    estimates, vllms, on_gpus = Estimates(plan), vllm_programs(jobs), []
    if plan.config.device == "cuda" and (vllms or any(estimates.of(job).gpus for job in jobs)):
        on_gpus = ["--gpu", *(f"--vllm={python}" for python in interpreters_of(vllms))]
    if profile == SLURM:
        with logging_to(plan.results / "logs" / "slurm.log"):
            slurm.try_site(plan, jobs, on_gpus)
    elif on_gpus and profile in (None, "default"):
        # In another process, so that this one keeps no memory on the GPU.
        command = [sys.executable, "-W", "ignore", "-m", probe.__name__, *on_gpus]
        if (tried := subprocess.run(command, capture_output=True, text=True)).returncode:
            crash = f"torch crashed, with status {tried.returncode}."
            raise UserError(tried.stderr.strip() or crash)


def prepare_for_dvc(plan: Plan) -> None:
    """DVC tracks each study's folders apart, and fails if one is absent."""
    _share_downloads()
    for study in STUDIES:
        for folder in ("outcomes", "runs/train", "runs/predict"):
            (plan.results / folder / study).mkdir(parents=True, exist_ok=True)
    for folder in ("runs/prepare", "runs/score", PIECES):
        (plan.results / folder).mkdir(exist_ok=True)


def _share_downloads() -> None:
    """DVC's temporary copy has only what git tracks, and would fetch every model again."""
    original = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    if Path.cwd().is_relative_to(original / ".dvc") and not RESOURCES.exists():
        (original / RESOURCES).mkdir(exist_ok=True)
        RESOURCES.symlink_to(original / RESOURCES)
