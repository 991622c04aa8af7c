"""Tables as Markdown and LaTeX, in which every cell stays text."""

import re
import textwrap
from pathlib import Path

import pandas as pd

from whentoask.core.files import write_text
from whentoask.report.outdated import OUTDATED
from whentoask.report.spreadsheets import write_csv

_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[*"},  # which a line break would take for its own
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "\N{EN DASH}": "--",
    "\N{GREEK SMALL LETTER TAU}": r"$\tau$",
}
_MARKDOWN = re.compile(r"[\\`*_<>|$&~]|\](?=[(\[])")
_MINUS = re.compile(r"(?<![\w.-])-(?=\d)")
_NUMERIC = re.compile(r"[-\d.,\[\] /\N{EN DASH}]*")
_NOT_IN_A_LABEL = re.compile(r"[^\w:.-]", re.ASCII)
HEADING_WIDTH, LONGEST_UNBROKEN = 16, 50  # characters


def stamped(caption: str, stamp: str) -> str:
    return f"{stamp[0].upper()}{stamp[1:]}. {caption}" if stamp else caption


def write_bare_table(table: pd.DataFrame, path: Path, stamp: str) -> None:
    """Write a table as CSV, which has no caption. So a column says if its results are outdated."""
    write_csv(table.assign(Note=stamp) if OUTDATED in stamp else table, path)


def write_table(table: pd.DataFrame, path: Path, caption: str, stamp: str = "") -> None:
    caption = stamped(caption, stamp)
    write_bare_table(table, path.with_suffix(".csv"), stamp)
    write_text(path.with_suffix(".md"), as_markdown(table, caption))
    label = f"tab:{path.parent.name}:{path.stem}".replace(":tables:", ":")
    write_text(path.with_suffix(".tex"), as_latex(table, caption, label))


def latex(text: str) -> str:
    plain = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    escaped = "-{}-".join(part.translate(str.maketrans(_LATEX)) for part in plain.split("--"))
    return _MINUS.sub("$-$", escaped)


def markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def as_markdown(table: pd.DataFrame, caption: str) -> str:
    rule = ["---:" if numeric else "---" for numeric in _numeric(table)]
    header, *body = ([markdown(cell) for cell in line] for line in _lines(table))
    lines = [f"| {' | '.join(line)} |" for line in (header, rule, *body)]
    return "\n".join([*lines, "", markdown(caption), ""])


def as_latex(table: pd.DataFrame, caption: str, label: str) -> str:
    """A float that shrinks to the line's width if it must. It needs booktabs and graphicx."""
    header, *body = _lines(table)
    sides = ["c" if numeric else "l" for numeric in _numeric(table)]
    longest = [max(len(line[at]) for line in body) if body else 0 for at in range(len(header))]
    width = 0.8 / max(sum(size > LONGEST_UNBROKEN for size in longest), 1)
    columns = [
        rf"p{{{width:.2f}\linewidth}}" if size > LONGEST_UNBROKEN else side
        for side, size in zip(sides, longest, strict=True)
    ]
    stacks = (r"\\".join(map(latex, textwrap.wrap(heading, HEADING_WIDTH))) for heading in header)
    headings = [
        rf"\shortstack[{side}]{{{stack}}}" for side, stack in zip(sides, stacks, strict=True)
    ]
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{latex(caption)}}}\label{{{_NOT_IN_A_LABEL.sub('_', label)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(columns)}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
        r"\midrule",
        *(" & ".join(map(latex, line)) + r" \\" for line in body),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _lines(table: pd.DataFrame) -> list[list[str]]:
    return [list(map(str, line)) for line in (table.columns, *table.to_numpy())]


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [all(_NUMERIC.fullmatch(str(cell)) for cell in column) for column in table.to_numpy().T]
