"""The look of every figure: one colour for each method, and intervals from metrics.csv."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whentoask.report.wording import METHODS

WIDTH = 6.5  # inches: the text width of the paper
# From Okabe and Ito's palette and Paul Tol's. Readers with any common colour blindness can tell
# apart the methods that share a figure.
COLOURS = {
    "base": "#E69F00",
    "sft": "#0072B2",
    "sft_uncalibrated": "#56B4E9",
    "dpo": "#009E73",
    "grpo": "#CC79A7",
    "archer": "#DDCC77",
    "bace": "#D55E00",
    "subset_rand": "#88CCEE",
    "subset_ent": "#44AA99",
    "full_set": "#332288",
    "honesty_tuned": "#999933",
    "apa_fixed": "#CC6677",
    "apa_gen": "#882255",
    "apa_dpo": "#AA4499",
    "baseline": "#4477AA",
    "msp": "#EE7733",
    "untrained": "#66CCEE",
    "likelihood_only": "#CCBB44",
    "llm_judge": "#AA3377",
    "infogain": "#117733",
    "never_ask": "#BBBBBB",
    "rule": "#888888",
    "optimal": "#000000",
}
INK = "#333333"


def use_style() -> None:
    sns.set_theme(
        context="paper",
        style="whitegrid",
        font="DejaVu Sans",  # matplotlib ships it, so every machine draws the same
        font_scale=0.9,
        rc={
            "svg.hashsalt": "whentoask",
            "text.parse_math": False,  # a "$" in a model's name is just that
            "axes.spines.top": False,
            "axes.spines.right": False,
            "grid.color": "#E8E8E8",
        },
    )


def panels(
    titles: Sequence[str], columns: int = 2, share_y: bool = True
) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    figure, grid = plt.subplots(
        rows, columns, figsize=(WIDTH, 0.4 + 2 * rows), sharey=share_y, layout="constrained"
    )
    axes = list(np.ravel(grid))
    for title, panel in zip(titles, axes, strict=False):
        panel.set_title(title)
    for spare in axes[len(titles) :]:
        spare.remove()
    return figure, axes[: len(titles)]


def per_model(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(model): of_model for model, of_model in rows.groupby("model", sort=False)}


def legend_below(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    lines = -(-sum(len(label) + 8 for label in labels) // 110)  # about the characters that fit
    columns = -(-len(labels) // lines)
    figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, columnspacing=1.2, frameon=False
    )


def bar_panels(
    by_title: Mapping[str, pd.DataFrame], x: str, names: Mapping[str, str], y_label: str
) -> Figure:
    """A panel for each set of rows, with a bar for each method at each named value of `x`."""
    everything = pd.concat(by_title.values())
    methods = [method for method in COLOURS if method in set(everything["method"])]
    crowded = len(methods) * len(names) > 15  # the bars' labels would touch, side by side
    figure, axes = panels(list(by_title), columns=1 if crowded else 2)
    for panel, rows in zip(axes, by_title.values(), strict=True):
        _bars(panel, rows, x, list(names), methods)
        panel.set_xticks(range(len(names)), list(names.values()))
        panel.set(xlabel="", ylabel=y_label, xlim=(-0.5, len(names) - 0.5))
        panel.set_ylim(0, 1.15 * max(0.1, everything["high"].max()))
        panel.set_yticks(
            [tick for tick in panel.get_yticks() if tick <= min(1, panel.get_ylim()[1])]
        )
    handles = [plt.Rectangle((0, 0), 1, 1, color=COLOURS[method]) for method in methods]
    labels = [METHODS[method] for method in methods]
    legend_below(figure, handles, labels)
    return figure


def dot_panels(by_title: Mapping[str, pd.DataFrame]) -> Figure:
    """A panel for each set of rows, with a value and its interval on a line for each `name`."""
    names = list(pd.concat(by_title.values())["name"].unique())
    figure, axes = panels(list(by_title), columns=3)
    figure.set_figheight(-(-len(axes) // 3) * (0.7 + 0.17 * len(names)))
    for panel, rows in zip(axes, by_title.values(), strict=True):
        lines = rows["name"].map(names.index)
        colours = [COLOURS.get(method, INK) for method in rows["method"]]
        panel.hlines(lines, rows["low"], rows["high"], colors=colours)
        panel.scatter(rows["value"], lines, color=colours, s=16, zorder=3)
        panel.set_yticks(range(len(names)), names)
        panel.set_ylim(len(names) - 0.5, -0.5)
    return figure


def line_panels(by_title: Mapping[str, pd.DataFrame], x: str, x_label: str, y_label: str) -> Figure:
    """A panel for each set of rows, with a line for each method through its rows in order."""
    figure, axes = panels(list(by_title))
    drawn: dict[str, Artist] = {}
    for panel, rows in zip(axes, by_title.values(), strict=True):
        for method, points in rows.groupby("method", sort=False):
            colour = COLOURS[str(method)]
            (line,) = panel.plot(points[x], points["value"], marker="o", ms=3.5, color=colour)
            drawn[METHODS[str(method)]] = line
            if "low" in points:
                panel.vlines(points[x], points["low"], points["high"], color=colour, alpha=0.6)
        panel.set(xlabel=x_label, ylabel=y_label)
    legend_below(figure, list(drawn.values()), list(drawn))
    return figure


def sweep_panels(
    rows: pd.DataFrame, baseline: pd.DataFrame, x: str, x_label: str, y_label: str
) -> Figure:
    """A panel for each model: the points of a sweep, over the band of its baseline."""
    models = list(rows["model"].unique())
    figure, axes = panels(models)
    for panel, model in zip(axes, models, strict=True):
        points = rows[rows["model"] == model].sort_values(x)
        plain = baseline[baseline["model"] == model].iloc[0]
        colour = COLOURS[plain["method"]]
        panel.axhspan(plain["low"], plain["high"], color=INK, alpha=0.08, linewidth=0)
        panel.axhline(plain["value"], color=INK, linestyle="--", linewidth=1, label="Plain SFT")
        sns.lineplot(
            points, x=x, y="value", marker="o", color=colour, label="With added turns", ax=panel
        )
        panel.vlines(points[x], points["low"], points["high"], color=colour)
        panel.set(xlabel=x_label, ylabel=y_label, xticks=points[x])
        panel.set_ylim(0, 1.15 * max(rows["high"].max(), baseline["high"].max(), 0.05))
        panel.legend().remove()
    legend_below(figure, *axes[0].get_legend_handles_labels())
    return figure


def training_panels(curves: pd.DataFrame, shown: Mapping[tuple[str, str], str]) -> Figure:
    """A panel for each (method, quantity) that was trained: every step, and a running mean."""
    chosen = {
        title: rows
        for (method, quantity), title in shown.items()
        if len(rows := curves[(curves["method"] == method) & (curves["quantity"] == quantity)])
    }
    figure, axes = panels(list(chosen), columns=3 if len(chosen) > 4 else 4, share_y=False)
    for panel, rows in zip(axes, chosen.values(), strict=True):
        colour = COLOURS[rows["method"].iloc[0]]
        for _, run in rows.groupby(["model", "seed"]):
            smooth = run["value"].rolling(max(len(run) // 6, 1), center=True, min_periods=1).mean()
            sns.lineplot(x=run["step"], y=run["value"], color=colour, alpha=0.25, lw=0.7, ax=panel)
            sns.lineplot(x=run["step"], y=smooth, color=colour, ax=panel)
        panel.set(xlabel="Step", ylabel="")
        panel.locator_params(axis="x", integer=True, nbins=4)
    return figure


def _bars(panel: Axes, rows: pd.DataFrame, x: str, order: list[str], methods: list[str]) -> None:
    sns.barplot(
        rows,
        x=x,
        y="value",
        hue="method",
        order=order,
        hue_order=methods,
        palette=COLOURS,
        saturation=1,
        errorbar=None,
        legend=False,
        dodge=True,
        ax=panel,
    )
    width = 0.8 / len(methods)  # as seaborn lays them out
    for row in rows[rows[x].isin(order)].to_dict("records"):
        at = order.index(row[x]) - 0.4 + width * (methods.index(row["method"]) + 0.5)
        defined = not np.isnan(row["value"])
        panel.vlines(at, row["low"], row["high"], color=INK, linewidth=0.8)
        panel.annotate(
            f"{row['value']:.2f}".removeprefix("0").replace("1.00", "1") if defined else "n/a",
            (at, row["high"] if defined else 0),
            xytext=(0, 1.5),
            textcoords="offset points",
            ha="center",
            fontsize=5.5,
        )
