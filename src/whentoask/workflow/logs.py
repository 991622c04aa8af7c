"""A log for each job: everything goes to its file, and the gist to the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whentoask.errors import UserError
from whentoask.progress import console

log = logging.getLogger("whentoask")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Through the console, which knows how to write above a progress bar.
        console.print(record.getMessage(), markup=False, highlight=False, soft_wrap=True)


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    file, terminal = logging.FileHandler(path, encoding="utf-8"), _Terminal(logging.INFO)
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.captureWarnings(True)
    logging.getLogger().addHandler(file)
    log.setLevel(logging.DEBUG)
    log.addHandler(terminal)
    try:
        yield
    except UserError as error:
        log.debug("Failed: %s", error)
        raise
    except Exception as error:
        log.debug("Failed", exc_info=True)
        raise UserError(f"{type(error).__name__}: {error}\nThe traceback is in {path}") from None
    finally:
        log.removeHandler(terminal)
        logging.getLogger().removeHandler(file)
        logging.captureWarnings(False)
        file.close()
