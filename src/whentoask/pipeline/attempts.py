"""A note beside a step's log, from its start until its success: where it runs, or why it failed."""

import os
import re
import socket
from pathlib import Path

import psutil
from pydantic import ValidationError

from whentoask.core.files import write_text
from whentoask.core.layout import RUN
from whentoask.core.stored import Versioned

# What differs between the messages of steps that failed in the same way.
PARTICULARS = re.compile(r"Slurm job \d+|Slurm's log is .*|[\d.]+ [KMG]iB|127\.0\.0\.1:\d+")


class Attempt(Versioned):
    run: str | None
    host: str
    process: int
    since: float  # with which a process number that is used again is not mistaken
    slurm_job: str | None = None
    error: str | None = None  # None if it still runs, or was killed

    @property
    def runs_here(self) -> bool:
        try:
            process = psutil.Process(self.process)
            same = self.host == socket.gethostname() and process.create_time() == self.since
            return same and not self.error and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    @property
    def failed_in_this_run(self) -> bool:
        return bool(self.error and self.run and self.run == os.environ.get(RUN))


def note(log: Path, error: str | None = None) -> None:
    attempt = Attempt(
        run=os.environ.get(RUN),
        host=socket.gethostname(),
        process=os.getpid(),
        since=psutil.Process().create_time(),
        slurm_job=os.environ.get("SLURM_JOB_ID"),
        error=error,
    )
    write_text(_beside(log), attempt.model_dump_json())


def withdraw_error(log: Path) -> None:
    """Make the last attempt count as interrupted, whatever it said as it was being killed."""
    if (attempt := last_attempt(log)) and attempt.error:
        write_text(_beside(log), attempt.model_copy(update={"error": None}).model_dump_json())


def forget(log: Path) -> None:
    _beside(log).unlink(missing_ok=True)


def last_attempt(log: Path) -> Attempt | None:
    try:
        return Attempt.model_validate_json(_beside(log).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def gist(error: str, log: Path) -> str:
    """Return an error without what belongs to its step alone, so that it can be compared."""
    return PARTICULARS.sub("", error.replace(str(log.with_suffix("")), "").replace(log.stem, ""))


def failed_alike(log: Path, error: str) -> Path | None:
    """Return the log of a step in the same folder that this run has seen fail in the same way."""
    for other in sorted(path.with_suffix(".log") for path in log.parent.glob("*.attempt")):
        attempt = last_attempt(other)
        failed = other != log and attempt and attempt.failed_in_this_run and attempt.error
        if failed and gist(failed, other) == gist(error, log):
            return other
    return None


def _beside(log: Path) -> Path:
    return log.with_suffix(".attempt")
