"""Figures of chosen results or differences, apart from the tables, which need no matplotlib."""

from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.patches import Patch

from whentoask.core.errors import UserError, unknown
from whentoask.planning.benchmark import PlotStyle
from whentoask.report.documents import tables
from whentoask.report.documents.chosen import Selection, as_table, labels_in, stamp_for
from whentoask.report.figures import plots
from whentoask.report.figures.style import VENUES, Drawing, Size, save_drawing, save_one, use_style
from whentoask.report.wording import (
    STYLES,
    register,
)

HATCHES = ["", "////", "....", "xxxx"]
MOST_PANELS, MOST_LINES = 24, 60


def write_figure(rows: pd.DataFrame, wanted: Selection, to: Path) -> None:
    save_one(_figure(rows, wanted), _size(wanted.width), to, stamp_for(rows))


def write_exhibits(rows: pd.DataFrame, folder: Path, name: str, caption: str, stamp: str) -> None:
    """The rows as a table and a figure, in every format and size of the report's own."""
    tables.write_table(as_table(rows), folder / "tables" / name, caption, stamp)
    save_drawing(_figure(rows, Selection()), folder / "figures" / name, stamp)


def draw_differences(rows: pd.DataFrame, path: Path, caption: str, stamp: str) -> pd.DataFrame:
    """Write a table and a figure of differences, each with a `name`, and return the table."""
    table = tables.wide_table(rows)
    for method in rows["method"].unique():
        register(method)
    tables.write_table(table, path.parent / "tables" / path.name, caption, stamp)
    use_style()
    panels = {str(label): own for label, own in rows.groupby("label", sort=False)}
    figure = plots.dot_panels(panels, "Difference", mark=0)
    save_drawing(figure, path.parent / "figures" / path.name, stamp)
    return table


def _figure(rows: pd.DataFrame, wanted: Selection) -> Drawing:
    names, labels = list(rows["name"].unique()), labels_in(rows)
    if len(labels) > MOST_PANELS or len(names) > MOST_LINES:
        raise UserError(f"A figure takes up to {MOST_PANELS} panels and {MOST_LINES} lines.")
    use_style()
    greys = [to_hex((shade, shade, shade)) for shade in np.linspace(0.25, 0.9, len(names))]
    for at, name in enumerate(names):  # each line becomes a method, in the order that was chosen
        own = STYLES[rows.loc[rows["name"] == name, "method"].iloc[0]].colour
        colour = own if not wanted.grey else greys[at] if wanted.kind == "bars" else "#000000"
        register(f"line {at}", PlotStyle(name, colour, 2000 + at))
    rows = rows.assign(method=[f"line {names.index(name)}" for name in rows["name"]])
    if wanted.kind == "dots":
        return plots.dot_panels({label: rows[rows["label"] == label] for label in labels}, "")
    bars = plots.bar_panels({"": rows}, "label", {label: label for label in labels}, "")
    hatches = dict(zip(greys, cycle(HATCHES), strict=False)) if wanted.grey else {}

    def hatched(size: Size) -> plots.Figure:
        figure = bars(size)
        for patch in figure.findobj(Patch):
            if hatch := hatches.get(to_hex(patch.get_facecolor())):
                patch.set(hatch=hatch, edgecolor="black", linewidth=0.3)
        return figure

    return hatched


def _size(width: str) -> Size:
    try:
        inches = VENUES.get(width.lower()) or float(width.lower().removesuffix("in"))
    except ValueError:
        raise UserError(f"{unknown('width', width, VENUES)}, or a number of inches.") from None
    if not 2 <= inches <= 20:
        raise UserError("A figure's width must be from 2 to 20 inches.")
    return Size.of_width(inches)
