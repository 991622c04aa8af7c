"""A log for each job: everything goes to its file, and the gist to the terminal."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from whentoask.core.errors import UserError, explain_import_error
from whentoask.core.progress import console
from whentoask.core.redaction import hidden
from whentoask.core.terminal import as_text
from whentoask.pipeline import attempts

# The system's words, and those of torch.save, which hides them.
FULL_DISK = re.compile("No space left|quota exceeded|file write failed|unexpected pos")

log = logging.getLogger("whentoask")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Through the console, which knows how to write above a progress bar.
        console.print(as_text(record.getMessage()), soft_wrap=True)


class _AsText(logging.Formatter):
    """A log is read on a terminal too, and its tracebacks may quote anything."""

    def format(self, record: logging.LogRecord) -> str:
        return as_text(super().format(record))


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    earlier = attempts.last_attempt(path)
    if earlier and earlier.runs_here:
        raise UserError(f"Process {earlier.process} is still at this step. Wait for it, or end it.")
    if earlier and earlier.failed_in_this_run:  # only a job that was killed is worth a retry
        raise UserError(f"Not tried again, since it failed: {earlier.error}")
    attempts.note(path)
    restore(path)
    file, terminal = logging.FileHandler(path, encoding="utf-8"), _Terminal(logging.INFO)
    file.setFormatter(_AsText("%(asctime)s %(levelname)s %(message)s"))
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # on a full disk, every line would print a traceback
    logging.getLogger().addHandler(file)
    log.setLevel(logging.DEBUG)
    log.addHandler(terminal)
    try:
        yield
        attempts.forget(path)
    except Exception as error:
        message = as_text(hidden(_explain(error, path)))
        log.debug("Failed: %s", message, exc_info=not isinstance(error, UserError))
        other = attempts.failed_alike(path, message)
        with suppress(OSError):
            attempts.note(path, message)
        if other:
            message = f"{path.stem} failed in the same way as {other.stem}."
        raise UserError(message) from None
    finally:
        log.removeHandler(terminal)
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
    said = f"{type(error).__name__}: {error}"
    if FULL_DISK.search(said):
        return (
            f"The disk is full. Make room, perhaps with `whentoask prune`, and run again. ({said})"
        )
    advice = "Lower `tokens_per_pass`. " if "out of memory" in said else ""
    return f"{said}\n{advice}The traceback is in {path}"
