"""A job's log, and the note beside it that says where the job runs or why it failed."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pydantic import ValidationError

from whentoask.core.credentials import hidden
from whentoask.core.errors import UserError, explain_import_error
from whentoask.core.files import write_text
from whentoask.core.layout import RUN
from whentoask.core.stored import Versioned
from whentoask.core.terminal import Teller, as_text

# What differs between the messages of steps that failed in the same way.
PARTICULARS = re.compile(r"Slurm job \d+|Slurm's log is .*|[\d.]+ [KMG]iB|127\.0\.0\.1:\d+")

# The system's words, and those of torch.save, which hides them.
FULL_DISK = re.compile("No space left|quota exceeded|file write failed|unexpected pos")

log = logging.getLogger("whentoask")


class AttemptNote(Versioned):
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
    attempt = AttemptNote(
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


def last_attempt(log: Path) -> AttemptNote | None:
    try:
        return AttemptNote.model_validate_json(_beside(log).read_bytes())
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


class _AsText(logging.Formatter):
    """A log is read on a terminal too, and its tracebacks may quote anything."""

    def format(self, record: logging.LogRecord) -> str:
        return as_text(super().format(record))


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    earlier = last_attempt(path)
    if earlier and earlier.runs_here:
        raise UserError(f"Process {earlier.process} is still at this step. Wait for it, or end it.")
    if earlier and earlier.failed_in_this_run:  # only a job that was killed is worth a retry
        raise UserError(f"Not tried again, since it failed: {earlier.error}")
    note(path)
    restore(path)
    file, terminal = logging.FileHandler(path, encoding="utf-8"), Teller(logging.INFO)
    file.setFormatter(_AsText("%(asctime)s %(levelname)s %(message)s"))
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # on a full disk, every line would print a traceback
    logging.getLogger().addHandler(file)
    level = log.level
    log.setLevel(logging.DEBUG)
    log.addHandler(terminal)
    try:
        yield
        forget(path)
    except Exception as error:
        message = as_text(hidden(_explain(error, path)))
        log.debug("Failed: %s", message, exc_info=not isinstance(error, UserError))
        other = failed_alike(path, message)
        with suppress(OSError):
            note(path, message)
        if other:
            message = f"{path.stem} failed in the same way as {other.stem}."
        raise UserError(message) from None
    finally:
        log.removeHandler(terminal)
        log.setLevel(level)
        logging.getLogger().removeHandler(file)
        logging.captureWarnings(False)
        with suppress(OSError):
            file.close()


def restore(path: Path) -> None:
    """Snakemake deletes a log before each attempt. Under a second name, its lines survive."""
    kept = path.with_name(f".{path.name}.kept")
    with suppress(OSError):  # a file system without hard links keeps only the last attempt
        kept.touch()
        path.hardlink_to(kept)


def _explain(error: Exception, path: Path) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, ImportError):
        return f"{explain_import_error(error)}\nThe traceback is in {path}"
    text = f"{type(error).__name__}: {error}"
    if FULL_DISK.search(text):
        return (
            f"The disk is full. Make room, perhaps with `whentoask prune`, and run again. ({text})"
        )
    advice = "Lower `tokens_per_pass`. " if "out of memory" in text else ""
    return f"{text}\n{advice}The traceback is in {path}"
