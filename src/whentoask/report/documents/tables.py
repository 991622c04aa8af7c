"""Results as tables, and tables as Markdown and LaTeX in which every cell stays text."""

import json
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from whentoask.analysis.intervals import Bootstrap
from whentoask.analysis.metrics import ASKING_F1, DECISION_METRICS, Metric
from whentoask.core.files import write_text
from whentoask.report.outdated import OUTDATED
from whentoask.report.spreadsheets import write_csv
from whentoask.report.wording import ABOVE, BELOW, METHODS, NOTHING, number, with_interval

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
    ABOVE: r"$\uparrow$",
    BELOW: r"$\downarrow$",
}
_MARKDOWN = re.compile(r"[\\`*_<>|$&~]|\](?=[(\[])")
_MINUS = re.compile(r"(?<![\w.-])-(?=\d)")
_NUMERIC = re.compile(rf"[-\d.,\[\] /{NOTHING}{ABOVE}{BELOW}]*")
_NOT_IN_A_LABEL = re.compile(r"[^\w:.-]", re.ASCII)
HEADING_WIDTH, LONGEST_UNBROKEN = 16, 50  # characters

AUDIT_METRICS = [DECISION_METRICS["macro_f1"], ASKING_F1, DECISION_METRICS["ask_auroc"]]
AUDIT_CAPTION = (
    "How well the label for asking can be told without a model. Each shortcut is fitted on "
    "training data alone. A star marks the best by cross-validation there, which is the “Best "
    "shortcut” of other tables. In a rule, 0 stands for any number."
)


def by_method(rows: pd.DataFrame, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """A line for each model and method, or for each `name` if the rows have one.

    Each column is a heading, and a mask of the rows that fill it. A line or a column that has no
    value is left out.
    """
    rows = rows if "name" in rows else in_order(rows)
    written, arms, values = cells(rows), _arms_of(rows), rows["value"].notna().to_numpy()
    masks = {name: mask[rows.index].to_numpy() & values for name, mask in columns.items()}
    masks = {name: mask for name, mask in masks.items() if mask.any()}
    lines, behind = [], []
    # Measured models first, and then published ones.
    for (_, model), of_model in rows.reset_index().groupby([rows["n"].isna().to_numpy(), "model"]):
        for name, at in of_model.groupby("name", sort=False).groups.items():
            firsts = [next(iter(at[mask[at]]), None) for mask in masks.values()]
            if any(row is not None for row in firsts):
                shown = [NOTHING if row is None else written[row] for row in firsts]
                lines.append([model, name, *shown])
                behind.append(["" if row is None else arms[row] for row in firsts])
    table = pd.DataFrame(lines, columns=["Model", "Method", *masks])
    table.attrs["arms"] = behind
    return table.drop(columns="Model") if rows["model"].nunique() == 1 else table


def cells(rows: pd.DataFrame) -> list[str]:
    """Return each row's own `cell` if it has one, or else its value and interval."""
    measured = zip(rows["value"], rows["low"], rows["high"], strict=True)
    written = rows["cell"] if "cell" in rows else [None] * len(rows)
    return [
        own if isinstance(own, str) else with_interval(*estimate)
        for own, estimate in zip(written, measured, strict=True)
    ]


def in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort the rows by method, and give each the method's label as its `name`."""
    ordered = rows.iloc[rows["method"].map(list(METHODS).index).argsort(kind="stable")]
    return ordered.assign(name=ordered["method"].map(METHODS))


def variant_suffix(rows: pd.DataFrame) -> pd.Series:
    """The words that follow each row's method to name its variant, if it has one."""
    return (", " + rows["variant"].str.replace("_", " ")).where(rows["variant"] != "", "")


def with_published(measured: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """Join our rows and the published ones, which have no interval and a marked model."""
    theirs = published.assign(
        model=published["model"] + " (published)", cell=published["value"].map(number)
    )
    return pd.concat([measured, theirs], ignore_index=True)


def _arms_of(rows: pd.DataFrame) -> list[str]:
    """For each row, one text that names its arm and slice, unless it is of only some of those."""
    labels = rows.reindex(columns=["dataset", "model", "method", "variant", "slice"]).fillna("")
    is_cut = rows.reindex(columns=["is_cut"])["is_cut"].notna()
    lines = zip(labels.to_numpy().tolist(), is_cut, strict=True)
    return ["" if cut else json.dumps(line) for line, cut in lines]


def columns_by(rows: pd.DataFrame, field: str, headings: Mapping[str, str]) -> dict[str, pd.Series]:
    """A column for each of these values of a field."""
    return {heading: rows[field] == value for value, heading in headings.items()}


def metric_columns(
    rows: pd.DataFrame, names: Sequence[str], metrics: Mapping[str, Metric]
) -> dict[str, pd.Series]:
    in_slice = rows["slice"] == "all"
    return {metrics[name].label: in_slice & (rows["metric"] == name) for name in names}


def wide_table(rows: pd.DataFrame) -> pd.DataFrame:
    """A line for each `name` and a column for each `label`, in the order in which they come."""
    written = rows.assign(cell=cells(rows)).pivot(index="name", columns="label", values="cell")
    table = written.loc[rows["name"].unique(), rows["label"].unique()].fillna(NOTHING)
    return table.rename_axis(index="Method", columns=None).reset_index()


def audit_table(decisions: pd.DataFrame, rules: Mapping[str, Any]) -> pd.DataFrame:
    """A line for each data set and shortcut. `rules` are the statistics of the audit's job."""
    lines = []
    for dataset, tried in decisions.assign(seed=0).groupby("dataset", sort=False):
        bootstrap, shown = Bootstrap(tried["group"]), set()
        for name, rows in tried.groupby("shortcut", sort=False):
            # Where all training labels agree, every kind of shortcut comes out as the constant.
            if (rule := rules[f"{name} on {dataset}"]) in shown and not rows["best"].any():
                continue
            shown.add(rule)
            estimates = {metric.label: bootstrap.estimate(rows, metric) for metric in AUDIT_METRICS}
            if rows["best"].any():
                rule += " *"
            lines.append(
                {"Data set": dataset, "Shortcut": rule[0].upper() + rule[1:]}
                | {key: with_interval(one.value, *one.interval()) for key, one in estimates.items()}
            )
    return pd.DataFrame(lines)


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
    header, body = map(markdown, _lines(table)[0]), _escaped(table, markdown, "**{}**")
    lines = [f"| {' | '.join(line)} |" for line in (header, rule, *body)]
    return "\n".join([*lines, "", markdown(caption), ""])


def as_latex(table: pd.DataFrame, caption: str, label: str) -> str:
    """A float that shrinks to the line's width if it must. It needs booktabs and graphicx."""
    header, *body = _lines(table)
    sides = ["c" if numeric else "l" for numeric in _numeric(table)]
    longest = [max((len(line[at]) for line in body), default=0) for at in range(len(header))]
    width = 0.8 / max(sum(size > LONGEST_UNBROKEN for size in longest), 1)
    columns = [
        rf"p{{{width:.2f}\linewidth}}" if size > LONGEST_UNBROKEN else side
        for side, size in zip(sides, longest, strict=True)
    ]
    stacks = (r"\\".join(map(latex, _wrapped(heading, table))) for heading in header)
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
        *(
            " & ".join(line) + r" \\"
            for line in _escaped(table, latex, r"{{\bfseries\boldmath {}}}")
        ),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _wrapped(heading: str, table: pd.DataFrame) -> list[str]:
    """A table across data sets has each one's name above its metric."""
    parts = heading.split(": ", 1) if table.attrs.get("across") else [heading]
    return [line for part in parts for line in textwrap.wrap(part, HEADING_WIDTH)]


def _escaped(table: pd.DataFrame, escape: Callable[[str], str], in_bold: str) -> list[list[str]]:
    """Return the body's cells. The attribute `bold` names some by their first cell and heading."""
    (header, *body), bold = _lines(table), table.attrs.get("bold", ())
    return [
        [
            (in_bold if (line[0], heading) in bold else "{}").format(escape(cell))
            for heading, cell in zip(header, line, strict=True)
        ]
        for line in body
    ]


def _lines(table: pd.DataFrame) -> list[list[str]]:
    return [list(map(str, line)) for line in (table.columns, *table.to_numpy())]


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [all(_NUMERIC.fullmatch(str(cell)) for cell in column) for column in table.to_numpy().T]
