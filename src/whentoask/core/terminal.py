"""The commands' output and their progress bars. Whatever they quote stays text."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

_NOT_TEXT = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # which a terminal would obey
    r"\u2028-\u202e\u2066-\u2069"  # which would break or reorder the line around them
    r"\ud800-\udfff]"  # which UTF-8 cannot hold
)
_held: list[list[Callable[[], None]]] = []

SECONDS_BETWEEN_LOG_LINES = 60

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
log = logging.getLogger(__name__)
starts: list[float] = []  # when each piece of work began. All that precedes the first is start-up.


def as_text(text: str) -> str:
    """Make a user's, a file's or a model's text safe to print or log. Lines and tabs stay."""
    return _NOT_TEXT.sub("\ufffd", text.replace("\r\n", "\n"))


def say(text: str = "", style: str | None = None) -> None:
    _print(as_text(text), style=style, soft_wrap=True)


def tell(text: str) -> None:
    """Say how some work is going. It goes to the error stream, and above any progress bar."""
    console.print(as_text(text), soft_wrap=True)


class Teller(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


@contextmanager
def telling_progress() -> Iterator[None]:
    """Where no bar can be drawn, print a line of progress now and then."""
    level, teller = log.level, Teller(logging.CRITICAL if console.is_terminal else logging.INFO)
    log.setLevel(logging.INFO)
    log.addHandler(teller)
    try:
        yield
    finally:
        log.removeHandler(teller)
        log.setLevel(level)


def show_table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(as_text(heading), overflow="fold")
    for line in lines:
        table.add_row(*map(as_text, line))
    _print(table)


@contextmanager
def held_back() -> Iterator[None]:
    """Print only on success, so that a reader who leaves, as `head` does, stops no work."""
    _held.append([])
    try:
        yield
    finally:
        waiting = _held.pop()
    for printing in waiting:
        printing()


def _print(content: str | Table, **options: Any) -> None:
    printing = partial(_console().print, content, **options)
    if _held:
        _held[-1].append(printing)
    else:
        printing()


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    return console


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes how much of `total` is done so far."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    starts.append(last_logged := time.monotonic())
    is_seen = console.is_terminal and threading.current_thread() is threading.main_thread()
    with Progress(*columns, console=console, transient=True, disable=not is_seen) as bar:
        task = bar.add_task(escape(as_text(what)), total=total)

        def reach(done: int) -> None:
            nonlocal last_logged
            bar.update(task, completed=done)
            if time.monotonic() - last_logged >= SECONDS_BETWEEN_LOG_LINES:
                last_logged = time.monotonic()
                log.info("%s: %d of %d", what, done, total)

        yield reach
