"""A Sankey diagram of one step."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whentoask.report.style import INK, Size, drawing, panels

GAP = 0.07  # between nodes, as a share of all items: enough for a label


@drawing
def sankey_panels(
    size: Size, by_title: Mapping[str, pd.DataFrame], colours: Mapping[str, str]
) -> Figure:
    """Draw flows from each table's rows to its columns, in the colours of the columns."""
    figure, axes = panels(size, list(by_title), narrowest=2.8, share_y=False)
    for panel, flows in zip(axes, by_title.values(), strict=True):
        _sankey(panel, flows[[name for name in colours if name in flows]], colours)
    return figure


def _sankey(panel: Axes, flows: pd.DataFrame, colours: Mapping[str, str]) -> None:
    total = flows.to_numpy().sum()
    sides = (flows.sum(axis="columns"), flows.sum())
    left, right = (
        (sizes.cumsum() - sizes) / total + GAP * np.arange(len(sizes)) for sizes in sides
    )
    right += GAP * (len(left) - len(right)) / 2
    for x, tops, sizes in zip((0, 1), (left, right), sides, strict=True):
        for name, size in sizes.items():
            panel.bar(x, size / total, 0.03, tops[name], color=INK, linewidth=0)
            place = (x + (0.04 if x else -0.04), tops[name] + size / total / 2)
            panel.text(*place, f"{name} ({size})", ha="left" if x else "right", va="center", size=7)

    across = np.linspace(0, 1, 40)
    ease = (1 - np.cos(np.pi * across)) / 2
    for start in flows.index:
        for end in flows.columns:
            width = flows.loc[start, end] / total
            top = left[start] + (right[end] - left[start]) * ease
            panel.fill_between(
                across, top, top + width, color=colours[end], alpha=0.55, linewidth=0
            )
            left[start] += width
            right[end] += width
    panel.set(xlim=(-1.5, 1.9), ylim=(max(left.max(), right.max()) + 0.03, -0.03))
    panel.set_axis_off()
