"""The commands' output. Whatever it quotes stays text."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # which a terminal would obey


def say(text: str = "", style: str | None = None) -> None:
    _console().print(_CONTROL.sub("\ufffd", text), style=style, soft_wrap=True)


def show_table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for line in lines:
        table.add_row(*(_CONTROL.sub("\ufffd", cell) for cell in line))
    _console().print(table)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    return console
