"""A heat map in which each cell has its interval, or else the reason why it is empty."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from whentoask.report.style import CHARACTERS_PER_INCH, INK, Size, drawing, panels
from whentoask.report.wording import end_of_interval, number

ROW_HEIGHT = 0.3  # inches
PALETTE = colormaps["RdBu"]


@drawing
def heat_panels(
    size: Size, by_title: Mapping[str, pd.DataFrame], centre: float, x_label: str, y_label: str = ""
) -> Figure:
    """A cell for each `name` and `label`. It is bold where its interval leaves out the `centre`."""
    everything = pd.concat(by_title.values())
    names, labels = (list(everything[column].unique()) for column in ("name", "label"))
    margin = max(map(len, names)) / CHARACTERS_PER_INCH
    heights = [ROW_HEIGHT * len(names)] * len(by_title)
    figure, axes = panels(size, list(by_title), 0.8 * len(labels), heights, labels_width=margin)
    inches = (
        (figure.get_figwidth() - margin - 0.3) / len(labels) / (len(axes) if size.height else 1)
    )
    reach = np.nanmax([0.1, *(everything["value"] - centre).abs()])
    for panel, rows in zip(axes, by_title.values(), strict=True):
        for cell in rows.to_dict("records"):
            x, y = labels.index(cell["label"]), names.index(cell["name"])
            words: dict[str, Any] = {
                "ha": "center",
                "va": "center",
                "in_layout": False,
                "color": INK,
            }
            fill = "#F4F4F4"
            if np.isnan(cell["value"]):
                reason = textwrap.fill(cell["reason"], max(int(22 * inches), 9))
                words["color"] = "#666666"
                panel.text(x, y, reason, size=5.5, style="italic", **words)
            else:
                fill = PALETTE(0.5 + 0.27 * (cell["value"] - centre) / reach)
                weight = "normal" if cell["low"] <= centre <= cell["high"] else "bold"
                panel.text(x, y - 0.17, number(cell["value"]), size=7.5, weight=weight, **words)
                interval = ", ".join(end_of_interval(cell[end], centre) for end in ("low", "high"))
                panel.text(x, y + 0.25, interval, size=6, **words)
            panel.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=fill, edgecolor="white"))
        width = max(int(CHARACTERS_PER_INCH * inches), 8)
        panel.set_xticks(
            range(len(labels)),
            [textwrap.fill(label, width, break_long_words=False) for label in labels],
        )
        panel.set_yticks(range(len(names)), names)
        panel.set(xlim=(-0.5, len(labels) - 0.5), ylim=(len(names) - 0.5, -0.5))
        panel.set(xlabel=x_label, ylabel=y_label)
        panel.grid(False)
        panel.spines[:].set_visible(False)
    return figure
