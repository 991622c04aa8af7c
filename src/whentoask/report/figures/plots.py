"""The kinds of figure. Each takes rows of metrics.csv, by the title of their panel."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from whentoask.report.figures.style import (
    CHARACTERS_PER_INCH,
    INK,
    Size,
    drawing,
    legend_below,
    panels,
    wrapped_ticks,
)
from whentoask.report.wording import COLOURS, METHODS, number

Panels = Mapping[str, pd.DataFrame]
BAR_WIDTH = 0.19  # inches, for its label to fit
LINE_HEIGHT = 0.16
MARKS = "os^Dv"
DASHES: list[Any] = ["-", "--", ":", "-."]
FILLS: dict[str, Any] = {"verified": "full", "summary": "left", "third_party": "none"}
CHECKED = {"verified": "Checked", "summary": "From a summary", "third_party": "From others' notes"}


def per_model(rows: pd.DataFrame, *more: str) -> dict[str, pd.DataFrame]:
    """A panel for each model, and each value of any more columns. A sole model is not repeated."""
    columns = list(more) if more and rows["model"].nunique() == 1 else ["model", *more]
    return panels_by(rows, *columns)


def panels_by(rows: pd.DataFrame, *columns: str) -> dict[str, pd.DataFrame]:
    """A panel for each value of these columns, and for each `sample` if the rows have several."""
    grouped = rows.groupby([*columns, *rows.columns.intersection(["sample"])], sort=False)
    return {"\n".join(filter(None, key)): own_rows for key, own_rows in grouped}


@drawing
def bar_panels(
    size: Size, by_title: Panels, x: str, names: Mapping[str, str], y_label: str
) -> Figure:
    """A bar for each method at each named value of `x`."""
    everything = pd.concat(by_title.values())
    methods = [method for method in METHODS if method in set(everything["method"])]
    needed = BAR_WIDTH * len(methods) * len(names)
    figure, axes = panels(size, list(by_title), narrowest=max(needed, 2.9))
    per_name = CHARACTERS_PER_INCH * (figure.get_figwidth() - 0.6) / _across(axes) / len(names)
    for panel, rows in zip(axes, by_title.values(), strict=True):
        _bars(panel, rows, x, list(names), methods, upright=needed > size.width - 0.4)
        wrapped_ticks(panel, names.values(), int(per_name))
        panel.set(xlabel="", ylabel=y_label)
        panel.set_ylim(0, top := 1.18 * max(0.1, everything["high"].max()))
        panel.set_yticks([tick for tick in panel.get_yticks() if tick <= min(1, top)])
    legend_below(size, figure, {METHODS[name]: Patch(color=COLOURS[name]) for name in methods})
    return figure


@drawing
def dot_panels(
    size: Size, by_title: Panels, x_label: str, mark: float | None = None, apart: bool = False
) -> Figure:
    """A value and its interval on a line for each `name`, and perhaps a rule at `mark`."""
    figure, lined = _lined(size, by_title, x_label, apart)
    for panel, rows in lined:
        lines, colours = rows["line"], rows["method"].map(COLOURS)
        panel.hlines(lines, rows["low"], rows["high"], colors=colours)
        panel.scatter(rows["value"], lines, color=colours, s=16, zorder=3)
        if mark is not None:
            panel.axvline(mark, color=INK, linestyle=":", linewidth=0.8)
    return figure


@drawing
def rival_panels(size: Size, pairs: pd.DataFrame, gaps: pd.DataFrame, x_label: str) -> Figure:
    """On a line for each `name`: a method beside a bag of words, and then their difference."""
    titles = {"Each policy's score": pairs, "Trained model minus bag of words": gaps}
    figure, ((left, pairs), (right, gaps)) = _lined(size, titles, x_label, spacing=1.6)
    drawn: dict[str, Artist] = {}
    for method, rows in pairs.groupby("method", sort=False):
        is_shortcut, colour = method == "shortcut", COLOURS[str(method)]
        lines = rows["line"] + (0.16 if is_shortcut else -0.16)
        left.hlines(lines, rows["low"], rows["high"], colors=colour)
        drawn["Bag of words" if is_shortcut else METHODS[str(method)]] = left.scatter(
            rows["value"], lines, s=18, color=colour, marker="s" if is_shortcut else "o", zorder=3
        )
    colours = gaps["method"].map(COLOURS)
    right.hlines(gaps["line"], gaps["low"], gaps["high"], colors=colours)
    right.scatter(gaps["value"], gaps["line"], 18, colours, zorder=3)
    right.set_xlabel("Difference")
    right.axvline(0, color=INK, linestyle=":", linewidth=0.8)
    for panel in (left, right):
        panel.locator_params(axis="x", nbins=5)
    legend_below(size, figure, drawn)
    return figure


@drawing
def stacked_panels(size: Size, by_title: Panels, parts: Mapping[str, str], x_label: str) -> Figure:
    """Draw two metrics end to end on a line for each `name`, one filled and one hollow."""
    figure, lined = _lined(size, by_title, x_label)
    for panel, rows in lined:
        values = rows.set_index(["line", "method", "metric"])["value"].unstack().reset_index()
        lines, colours = values["line"], values["method"].map(COLOURS)
        first, second = (values[metric] for metric in parts)
        panel.barh(lines, first, 0.65, color=colours, edgecolor=colours)
        whole = panel.barh(lines, second, 0.65, left=first, color="white", edgecolor=colours)
        totals = list(map(number, first + second))
        panel.bar_label(whole, totals, padding=2, size=6, in_layout=False)
        panel.set(xlim=(0, 1.2), xticks=[0, 0.5, 1])
    shades = (Patch(facecolor=fill, edgecolor=INK) for fill in (INK, "white"))
    legend_below(size, figure, dict(zip(parts.values(), shades, strict=True)))
    return figure


@drawing
def published_panels(size: Size, by_title: Panels, x_label: str) -> Figure:
    """A paper's own values. A point's shape is its `kind`, and its filling is its source."""
    figure, lined = _lined(size, by_title, x_label, spacing=1.3)
    everything = pd.concat(by_title.values())
    top = everything["value"].max()
    shapes = dict(zip(everything["kind"].unique(), MARKS, strict=False))

    def point(shape: str, fill: str, colour: str = INK) -> dict[str, Any]:
        return {"marker": shape, "fillstyle": fill, "c": colour, "ls": "", "ms": 4.5, "mew": 0.7}

    for panel, rows in lined:
        for (kind, source, method), own_rows in rows.groupby(["kind", "source", "method"]):
            shift = 0.5 * (list(shapes).index(kind) + 0.5) / len(shapes) - 0.25
            style = point(shapes[kind], FILLS[source], COLOURS[method])
            panel.plot(own_rows["value"], own_rows["line"] + shift, **style)
        panel.set_xlim(-0.04 * top, 1.08 * top)
    styles = {kind: point(shape, "none") for kind, shape in shapes.items() if len(shapes) > 1}
    styles |= {CHECKED[one]: point("o", FILLS[one]) for one in everything["source"].unique()}
    legend_below(size, figure, {label: Line2D([], [], **style) for label, style in styles.items()})
    return figure


@drawing
def line_panels(
    size: Size,
    by_title: Panels,
    x: str,
    x_label: str,
    y_label: str,
    levels: Panels | None = None,
    diagonal: bool = False,
) -> Figure:
    """A line for each method, through its rows in order. `levels` are dashed, on their interval."""
    figure, axes = panels(size, list(by_title))
    drawn: dict[str, Artist] = {}
    for panel, (title, rows) in zip(axes, by_title.items(), strict=True):
        if levels and title in levels:
            for one in levels[title].itertuples():
                panel.axhspan(one.low, one.high, color=INK, alpha=0.08, linewidth=0)
                drawn[one.name] = panel.axhline(one.value, color=INK, linestyle="--", linewidth=1)
        for method, points in rows.groupby("method", sort=False):
            colour = COLOURS[str(method)]
            (line,) = panel.plot(points[x], points["value"], marker="o", ms=3.5, color=colour)
            drawn[METHODS[str(method)]] = line
            if "low" in points:
                panel.vlines(points[x], points["low"], points["high"], color=colour, alpha=0.6)
        if diagonal:
            panel.plot([0, 1], [0, 1], color=INK, linestyle=":", linewidth=0.8)
        if rows[x].dtype == int:
            panel.set_xticks(rows[x].unique())
        panel.set(xlabel=x_label, ylabel=y_label)
    legend_below(size, figure, drawn)
    return figure


@drawing
def tradeoff_panels(size: Size, by_title: Panels) -> Figure:
    """Accuracy against the `rate` of asking, between asking at random and the oracle."""
    figure, axes = panels(size, list(by_title), heights=2)
    bounds = {"random_ask": (METHODS["random_ask"], ":"), "oracle": ("Oracle", "--")}
    drawn: dict[str, Artist] = {}
    for panel, rows in zip(axes, by_title.values(), strict=True):
        for method, points in rows.groupby("method", sort=False):
            label, dashes = bounds.get(str(method), (METHODS[str(method)], "-"))
            colour = COLOURS[str(method)]
            (drawn[label],) = panel.plot(points["rate"], points["value"], dashes, color=colour)
        panel.set(xlabel="Share of items asked about", ylabel="Final accuracy", xlim=(0, 1))
    legend_below(size, figure, drawn)
    return figure


@drawing
def training_panels(
    size: Size, curves: pd.DataFrame, shown: Mapping[tuple[str, str], str]
) -> Figure:
    """A panel for each (method, quantity) that was trained: every step, and a running mean."""
    chosen = {
        title: rows
        for (method, quantity), title in shown.items()
        if len(rows := curves[(curves["method"] == method) & (curves["quantity"] == quantity)])
    }
    figure, axes = panels(size, list(chosen), narrowest=1.3, heights=1, share_y=False)
    dashes = dict(zip(curves["model"].unique(), cycle(DASHES), strict=False))
    for panel, rows in zip(axes, chosen.values(), strict=True):
        colour = COLOURS[rows["method"].iloc[0]]
        for (model, _), run in rows.groupby(["model", "seed"]):
            smooth = run["value"].rolling(max(len(run) // 6, 1), center=True, min_periods=1).mean()
            panel.plot(run["step"], run["value"], color=colour, alpha=0.25, linewidth=0.7)
            marker = "o" if len(run) == 1 else ""
            panel.plot(run["step"], smooth, dashes[model], color=colour, marker=marker)
        panel.locator_params(axis="x", integer=True, nbins=3)
        panel.locator_params(axis="y", nbins=3)
    _label_x(axes, "Step")
    if len(dashes) > 1:
        lines = {model: Line2D([], [], color=INK, linestyle=dash) for model, dash in dashes.items()}
        legend_below(size, figure, lines)
    return figure


@drawing
def snapshot_panels(size: Size, by_title: Panels) -> Figure:
    """A line for each seed's score on the development fold, with a dot at its `kept_step`."""
    figure, axes = panels(size, list(by_title), narrowest=1.3, heights=1, share_y=False)
    for panel, rows in zip(axes, by_title.values(), strict=True):
        colour, kept = COLOURS[rows["method"].iloc[0]], rows[rows["step"] == rows["kept_step"]]
        for _, run in rows.groupby("seed"):
            panel.plot(run["step"], run["value"], color=colour, alpha=0.6, linewidth=0.8)
        panel.scatter(kept["step"], kept["value"], s=12, color=colour, zorder=3)
        panel.locator_params(axis="x", integer=True, nbins=3)
        panel.locator_params(axis="y", nbins=3)
    _label_x(axes, "Step")
    return figure


def _lined(
    size: Size, by_title: Panels, x_label: str, apart: bool = False, spacing: float = 1
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Panels with a labelled line for each `name`, and their rows with its number as `line`.

    All panels have the same lines, unless they are `apart`.
    """
    every = list(pd.concat(by_title.values())["name"].unique())
    each = [list(rows["name"].unique()) if apart else every for rows in by_title.values()]
    labels = min(max(map(len, every)) / CHARACTERS_PER_INCH, size.width / 2)
    figure, axes = panels(
        size,
        list(by_title),
        narrowest=1.6,
        heights=[spacing * LINE_HEIGHT * max(len(names), 3) for names in each],
        share_y=not apart,
        labels_width=labels,
    )
    lined = []
    for panel, names, rows in zip(axes, each, by_title.values(), strict=True):
        if apart or panel is axes[0]:
            panel.set_yticks(range(len(names)), names)
            panel.set_ylim(len(names) - 0.5, -0.5)
        panel.locator_params(axis="x", nbins=3)
        lined.append((panel, rows.assign(line=rows["name"].map(names.index))))
    _label_x(axes, x_label)
    return figure, lined


def _across(axes: list[Axes]) -> int:
    return len({panel.get_position().x0 for panel in axes})


def _label_x(axes: list[Axes], label: str) -> None:
    for panel in axes[-_across(axes) :]:  # each column's last
        panel.set_xlabel(label)


def _bars(
    panel: Axes, rows: pd.DataFrame, x: str, order: list[str], methods: list[str], upright: bool
) -> None:
    rows = rows[rows[x].isin(order)]
    width = 0.8 / len(methods)
    places = rows[x].map(order.index) - 0.4 + width * (rows["method"].map(methods.index) + 0.5)
    panel.bar(places, rows["value"], width, color=[COLOURS[name] for name in rows["method"]])
    panel.xaxis.grid(False)
    panel.vlines(places, rows["low"], rows["high"], color=INK, linewidth=0.8)
    for at, value, high in zip(places, rows["value"], rows["high"], strict=True):
        defined = not np.isnan(value)
        panel.annotate(
            f"{value:.2f}".removeprefix("0").replace("1.00", "1") if defined else "n/a",
            (at, high if defined else 0),
            xytext=(0, 1.5),
            textcoords="offset points",
            ha="center",
            va="bottom",
            rotation=90 * upright,
            fontsize=5.5,
            in_layout=False,
        )
