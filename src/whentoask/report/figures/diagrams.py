"""Figures that are not plots of metrics: a Sankey diagram, and one round of the colour grids."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whentoask.benchmarks.colorgrid.game import ORDINALS, FollowUp, GridTranscript, majority, render
from whentoask.core.files import read_records
from whentoask.report.figures.style import COLUMN, INK, Size, drawing, panels

GAP = 0.07  # between nodes, as a share of all items: enough for a label
LONGEST_LINE = 200  # characters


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


@drawing
def example(size: Size, transcripts: Path, item: str, follow_ups: Path | None = None) -> Figure:
    """A round's image over its dialogue, which goes on to the reply if `follow_ups` is given."""
    heard = next(one for one in read_records(transcripts, GridTranscript) if one.round.id == item)
    lines = [f"Speaker, meaning the {ORDINALS[heard.round.target]}: {heard.round.description}"]
    lines.append(f"Listener: {heard.free}")
    replies = read_records(follow_ups, FollowUp) if follow_ups else ()
    for later in (one for one in replies if one.round == item):
        choice, _ = majority(later.samples)
        lines.append(f"Speaker (a {later.reply.by}): {later.reply.text}")
        lines.append(f"Listener: {'no choice' if choice is None else ORDINALS[choice]}")

    rows, columns = (2, 1) if size == COLUMN else (1, 2)
    figure = Figure((size.width, size.height or 1.4 * rows), layout="constrained")
    picture, words = figure.subplots(rows, columns)
    picture.imshow(render(heard.round))
    # The one font has no glyph for much that a model may write.
    plain = (line.encode("ascii", "replace").decode() for line in lines)
    wrapped = (textwrap.fill(textwrap.shorten(line, LONGEST_LINE), 56) for line in plain)
    words.text(0, 0.5, "\n".join(wrapped), va="center", size=7, in_layout=False)
    for panel in (picture, words):
        panel.set_axis_off()
    return figure
