"""Slurm's commands, and what their answers mean for a job."""

import getpass
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from whentoask.core.errors import UserError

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
        advice = "\nCheck the site file." * (command[0] == "sbatch")
        raise UserError(f"Slurm refused: {shlex.join(command)}\n{ended.stderr.strip()}{advice}")
    return ended.stdout
