"""numbers.tex, with which a LaTeX document quotes results by name."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from whentoask.core.files import write_text
from whentoask.report.claims import verdict_in_words
from whentoask.report.markup import latex
from whentoask.report.outdated import OUTDATED
from whentoask.report.wording import number

PREAMBLE = r"""% Written by whentoask. \result{KEY} gives a value, \interval{KEY} its interval, and
% \verdict{KEY} a claim's verdict. A key that is not below is an error.
\makeatletter
\newcommand{\wta@set}[2]{\@namedef{wta:\detokenize{#1}}{#2}}
\newcommand{\wta@get}[2]{\ifcsname wta:\detokenize{#2}\endcsname
  \expandafter\expandafter\expandafter#1\csname wta:\detokenize{#2}\endcsname
  \else\PackageError{whentoask}{There is no result \detokenize{#2}}{}\fi}
\def\wta@first#1#2#3{#1}\def\wta@second#1#2#3{#2}\def\wta@third#1#2#3{#3}
\DeclareRobustCommand{\result}{\wta@get\wta@first}
\DeclareRobustCommand{\interval}{\wta@get\wta@second}
\DeclareRobustCommand{\verdict}{\wta@get\wta@third}
"""


def write_macros(metrics: pd.DataFrame, claims: pd.DataFrame, path: Path) -> None:
    lines, stale = [], set(metrics.loc[metrics["outdated"], "study"])
    for row in metrics.itertuples():
        part = "" if row.slice == "all" else row.slice
        names = [row.study, row.dataset, row.model, row.method, row.variant, part, row.metric]
        lines.append(_definition(names, row.value, row, "", stale))
    for row in claims.itertuples():
        names = [row.study, row.claim, row.model]
        lines.append(_definition(names, row.ours, row, verdict_in_words(row), stale))
    write_text(path, PREAMBLE + "".join(lines) + "\\makeatother\n")


def _definition(names: list[str], value: float, row: Any, verdict: str, stale: set[str]) -> str:
    # Quoted as in a URL, with + for %, since a model's name may hold anything.
    key = "/".join(quote(name, safe="").replace("%", "+") for name in names if name)
    shown, low, high = (latex(number(bound)) for bound in (value, row.low, row.high))
    if row.study in stale:
        shown += rf"\mbox{{ ({OUTDATED})}}"
    return f"\\wta@set{{{key}}}{{{{{shown}}}{{[{low}, {high}]}}{{{verdict}}}}}\n"
