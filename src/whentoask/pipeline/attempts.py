"""A note beside a step's log, from its start until its success: where it runs, or why it failed."""

import os
import socket
from pathlib import Path

import psutil
from pydantic import ValidationError

from whentoask.core.files import write_text
from whentoask.core.stored import Versioned

RUN = "WHENTOASK_RUN"  # the variable that tells one call of `whentoask run` from the next


class Attempt(Versioned):
    run: str | None
    host: str
    process: int
    since: float  # with which a process number that is used again is not mistaken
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


def _beside(log: Path) -> Path:
    return log.with_suffix(".attempt")
