"""Tell Snakemake how its Slurm jobs end.

This takes the place of the check in snakemake-executor-plugin-slurm 2.8.0, which waits for ever
for a job that is "CANCELLED by UID", was pre-empted without a requeue, was on a failed node, has
vanished, or can never start. Here a job is over once the queue no longer has it waiting or running.
test_slurm_contract.py fails if the plugin changes anything that this module relies on.
"""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError
from whentoask.pipeline import logs
from whentoask.pipeline.cluster.requests import as_flags
from whentoask.pipeline.cluster.slurm import (
    ENDINGS,
    Queued,
    ask,
    queued_jobs,
    recorded_ending,
    recorded_node,
    try_request,
)
from whentoask.pipeline.logs import last_attempt, note, withdraw_error

MINUTES_WITHOUT_SLURM = 120  # long enough for a restart of its controller, or an upgrade
ADVICE = {
    "TIMEOUT": "Raise `longest_job_hours`, or pass: -- --set-resources {rule}:runtime=MINUTES",
    "OUT_OF_MEMORY": "To ask for more, pass: -- --set-resources {rule}:mem_mb=MEGABYTES",
}
NODES_FAULT = ("NODE_FAIL", "BOOT_FAIL")

LogFinder = Callable[[Path], Path | None]


def watch_slurm_jobs(log_of: LogFinder, shared: Container[Path] = ()) -> None:
    """Make the plugin's executor use a `Watch`, and submit no job that its batch's host has made.

    `log_of` gives a job's log from its output, and `shared` has the outputs of batches.
    """
    from snakemake_executor_plugin_slurm import Executor
    from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

    watch, submit = Watch(log_of), Executor.run_job

    async def check_active_jobs(executor: Any, active_jobs: list[Any]) -> AsyncIterator[Any]:
        settings = executor.workflow.executor_settings
        executor.next_seconds_between_status_checks = settings.init_seconds_before_status_checks
        for submitted in watch.still_active(executor, active_jobs):
            yield submitted

    def run_job(executor: Any, job: Any) -> None:
        output = Path(next(iter(job.output), ""))
        if output in shared and output.exists() and (log := log_of(output)):
            logs.restore(log)
            executor.report_job_success(SubmittedJobInfo(job))
        else:
            submit(executor, job)

    Executor.check_active_jobs, Executor.run_job = check_active_jobs, run_job


class Watch:
    """What the controller remembers of its jobs from one look at the queue to the next."""

    def __init__(self, log_of: LogFinder) -> None:
        self.log_of = log_of
        self.silent_since: float | None = None
        self.missed: set[str] = set()
        self.held: set[str] = set()

    def still_active(self, executor: Any, active_jobs: list[Any]) -> list[Any]:
        """Report each job that is over to the executor, and return the others."""
        if not active_jobs:
            return []
        filters = [f"--name={executor.run_uuid}", *_clusters(active_jobs)]
        try:
            queue = queued_jobs(*filters)
        except UserError as error:
            return self._without_slurm(executor, active_jobs, error)
        self.silent_since = None
        return [
            submitted
            for submitted in active_jobs
            if self._follow(executor, submitted, queue.get(submitted.external_jobid), filters)
        ]

    def _follow(
        self, executor: Any, submitted: Any, queued: Queued | None, filters: list[str]
    ) -> bool:
        """Return whether the job is still active."""
        job_id = submitted.external_jobid
        if queued and queued.will_never_start:
            with suppress(UserError):
                ask(["scancel", job_id, *_clusters([submitted])])
            reason = f"it could never start ({queued.reason}). Check the site file"
            self._fail(executor, submitted, reason, retry=not queued.is_over_a_limit)
            return False
        if queued and not queued.has_ended:
            self.missed.discard(job_id)
            if queued.is_held_by_a_person and job_id not in self.held:
                self.held.add(job_id)
                executor.logger.warning(
                    f"Slurm job {job_id} is held ({queued.reason}). Release or cancel it."
                )
            return True

        state = queued.state if queued else recorded_ending(job_id, *filters)
        if state in NODES_FAULT:
            _avoid(executor, submitted, queued.node if queued else None, filters)
        # A job that was killed just after its last write has done its work all the same.
        has_output = all(Path(path).exists() for path in submitted.job.output)
        if state == "COMPLETED" or (has_output and not self._own_error(submitted)):
            if not executor.workflow.executor_settings.keep_successful_logs:
                with suppress(OSError):
                    submitted.aux["slurm_logfile"].unlink()
            executor.report_job_success(submitted)
        elif state is None and job_id not in self.missed:
            self.missed.add(job_id)  # one more look, since a shared file system can lag
            return True
        elif state in ("FAILED", None) and (error := self._own_error(submitted)):
            # It would fail again in the same way, after another wait for a GPU.
            self._report(executor, submitted, error, retry=False)
        else:
            reason = ENDINGS[state] if state else "it vanished from Slurm's records"
            self._fail(executor, submitted, reason, advice=ADVICE.get(state or "", ""))
        return False

    def _without_slurm(self, executor: Any, active_jobs: list[Any], error: UserError) -> list[Any]:
        if self.silent_since is None:
            self.silent_since = time.monotonic()
            executor.logger.warning(f"{error}\nTrying for {MINUTES_WITHOUT_SLURM} minutes.")
        if time.monotonic() - self.silent_since < 60 * MINUTES_WITHOUT_SLURM:
            return active_jobs
        reason = f"Slurm has not answered for {MINUTES_WITHOUT_SLURM} minutes. It may still run"
        for submitted in active_jobs:
            self._fail(executor, submitted, reason, retry=False)
        return []

    def _own_error(self, submitted: Any) -> str | None:
        log = self._log(submitted)
        attempt = last_attempt(log) if log else None
        return attempt.error if attempt and attempt.failed_in_this_run else None

    def _fail(
        self, executor: Any, submitted: Any, reason: str, retry: bool = True, advice: str = ""
    ) -> None:
        """Report a job that Slurm ended, and leave the reason where `status` finds it."""
        job, log = submitted.job, self._log(submitted)
        retry = retry and job.attempt <= job.restart_times
        message = f"Slurm job {submitted.external_jobid}, attempt {job.attempt}: {reason}."
        if retry and log:
            withdraw_error(log)  # a job that is being killed may blame its own server
        elif not retry:
            advice = advice.format(rule=job.name)
            output = f"Slurm's log is {submitted.aux['slurm_logfile']}"
            message = "\n".join(filter(None, [message, advice, output]))
            if log:
                with suppress(OSError):
                    note(log, message)
        self._report(executor, submitted, message, retry)

    def _report(self, executor: Any, submitted: Any, message: str, retry: bool) -> None:
        executor.logger.warning(f"{message} Submitting it again." if retry else message)
        if not retry:
            submitted.job.attempt = submitted.job.restart_times + 1
        executor.report_job_error(submitted, aux_logs=[str(submitted.aux["slurm_logfile"])])

    def _log(self, submitted: Any) -> Path | None:
        return self.log_of(Path(next(iter(submitted.job.output))))


def _avoid(executor: Any, submitted: Any, node: str | None, filters: list[str]) -> None:
    """Have the plugin exclude a failed node from now on, unless that would leave the job none."""
    if not (node := node or recorded_node(submitted.external_jobid, *filters)):
        return
    job, excluded = submitted.job, ",".join({*executor._failed_nodes, node})
    asked = defaultdict(lambda: None, job.resources.items(), threads=job.threads)
    try:
        try_request([*as_flags(asked), f"--exclude={excluded}", *_clusters([submitted])])
    except UserError:
        executor.logger.warning(f"The node {node} failed, but no other would take its job.")
    else:
        executor._failed_nodes.add(node)


def _clusters(active_jobs: list[Any]) -> list[str]:
    """Return the flag that names other clusters, if a profile has sent jobs there."""
    resources = ("cluster", "clusters", "slurm_cluster")
    named = {submitted.job.resources.get(name) for submitted in active_jobs for name in resources}
    names = ",".join(sorted(str(name) for name in named if name))
    return [f"--clusters={names}"] if names else []
