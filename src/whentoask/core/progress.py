"""Progress: a bar on a terminal, and an occasional line in the job's log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from whentoask.core.terminal import as_text

SECONDS_BETWEEN_LOG_LINES = 60

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
log = logging.getLogger(__name__)
starts: list[float] = []  # when each piece of work began. All that precedes the first is start-up.


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes how much of `total` is done so far."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    starts.append(last_logged := time.monotonic())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(escape(as_text(what)), total=total)

        def reach(done: int) -> None:
            nonlocal last_logged
            bar.update(task, completed=done)
            if time.monotonic() - last_logged >= SECONDS_BETWEEN_LOG_LINES:
                last_logged = time.monotonic()
                log.info("%s: %d of %d", what, done, total)

        yield reach
