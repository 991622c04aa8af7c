"""The commands' output. Whatever it quotes stays text."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

_NOT_TEXT = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # which a terminal would obey
    r"\u2028-\u202e\u2066-\u2069"  # which would break or reorder the line around them
    r"\ud800-\udfff]"  # which UTF-8 cannot hold
)
_held: list[list[Callable[[], None]]] = []


def as_text(text: str) -> str:
    """Make a user's, a file's or a model's text safe to print or log. Lines and tabs stay."""
    return _NOT_TEXT.sub("\ufffd", text.replace("\r\n", "\n"))


def say(text: str = "", style: str | None = None) -> None:
    _print(as_text(text), style=style, soft_wrap=True)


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
