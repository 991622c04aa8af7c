"""The look of every figure: its three sizes, its panels, and one colour for each method."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Concatenate, NamedTuple, ParamSpec

import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#333333"
WARNING = "#D55E00"
# From Okabe and Ito's palette and Paul Tol's. Where only colour tells methods apart, in bars and
# lines, readers with any common colour blindness can do so. Policies without a model are grey.
COLOURS = {
    "base": "#E69F00",
    "no_instruction": "#EEDD88",
    "answer_at_once": "#FFAABB",
    "one_question": "#99DDFF",
    "ask_if_unsure": "#44BB99",
    "procot": "#BBCC33",
    "sft": "#0072B2",
    "sft_uncalibrated": "#56B4E9",
    "dpo": "#009E73",
    "grpo": "#CC79A7",
    "archer": "#DDCC77",
    "bace": "#D55E00",
    "direct": "#997700",
    "ambig_aware": "#EECC66",
    "sample_rep": "#6699CC",
    "self_ask": "#EE8866",
    "subset_rand": "#88CCEE",
    "subset_ent": "#44AA99",
    "full_set": "#332288",
    "honesty_tuned": "#999933",
    "apa_fixed": "#CC6677",
    "apa_gen": "#882255",
    "apa_dpo": "#AA4499",
    "baseline": "#4477AA",
    "msp": "#EE7733",
    "clarification": "#009988",
    "follow_up": "#EE3377",
    "human": "#222255",
    "no_clarifier": "#994455",
    "untrained": "#66CCEE",
    "likelihood_only": "#CCBB44",
    "llm_judge": "#AA3377",
    "infogain": "#117733",
    "full_intent": "#004488",
    **dict.fromkeys(["missing_fact", "other_goals_fact", "unanswered", "catch_all"], "#555555"),
    **dict.fromkeys(["do_nothing", "never_ask"], "#BBBBBB"),
    **dict.fromkeys(["ask_once", "always_ask", "random_ask", "rule"], "#888888"),
    **dict.fromkeys(["oracle", "optimal"], "#000000"),
}
CHARACTERS_PER_INCH = 16


class Size(NamedTuple):
    folder: str
    width: float  # inches
    height: float  # 0 for as much as a figure needs
    pixels: int  # across a PNG


PAGE = Size("", 6.5, 0, 1300)
COLUMN = Size("column", 3.3, 0, 990)
SLIDE = Size("slide", 7.2, 4.05, 1920)  # on a screen, its text then has some 15 points
SIZES = (PAGE, COLUMN, SLIDE)

Drawing = Callable[[Size], Figure]
Arguments = ParamSpec("Arguments")


def drawing(draw: Callable[Concatenate[Size, Arguments], Figure]) -> Callable[Arguments, Drawing]:
    """Called without its size, a function then gives what can be drawn at any."""

    @wraps(draw)
    def later(*arguments: Arguments.args, **options: Arguments.kwargs) -> Drawing:
        return lambda size: draw(size, *arguments, **options)

    return later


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
            "axes.titley": 1.0,  # which saves measuring every tick at every draw
            "grid.color": "#E8E8E8",
        },
    )


def panels(
    size: Size,
    titles: Sequence[str],
    narrowest: float = 3,
    heights: Sequence[float] = (),
    share_y: bool = True,
    labels_width: float = 0,
) -> tuple[Figure, list[Axes]]:
    """Rows of as many panels as fit at `narrowest` inches each, beside labels that they share."""
    heights = heights or [1.4] * len(titles)

    def needs(rows: int) -> tuple[int, list[float], float]:
        columns = math.ceil(len(titles) / rows)
        tallest = [max(heights[at : at + columns]) for at in range(0, len(titles), columns)]
        width = max(size.width - labels_width, columns * narrowest) / columns
        lines = max(_wrapped(title, width).count("\n") for title in titles)
        return columns, tallest, 0.25 + sum(tallest) + len(tallest) * (0.6 + 0.15 * lines)

    def excess(rows: int) -> float:
        """A slide keeps its shape. If its panels need more room, all of it is drawn smaller."""
        columns, _, height = needs(rows)
        across = (labels_width + columns * narrowest) / size.width
        return max(across, height / size.height, 1) if size.height else max(across, 1)

    rows = min(range(1, len(titles) + 1), key=excess)
    columns, tallest, height = needs(rows)
    scale = excess(rows) if size.height else 1
    figure = Figure((scale * size.width, scale * size.height or height), layout="constrained")
    grid = figure.subplots(
        len(tallest), columns, sharey=share_y, height_ratios=tallest, squeeze=False
    )
    axes = list(grid.ravel())
    for title, panel in zip(titles, axes, strict=False):
        panel.set_title(_wrapped(title, (scale * size.width - labels_width) / columns))
    for spare in axes[len(titles) :]:
        spare.remove()
    return figure, axes[: len(titles)]


def heighten(size: Size, figure: Figure, lines: int) -> None:
    if not size.height:
        figure.set_figheight(figure.get_figheight() + 0.18 * lines)


def legend_below(size: Size, figure: Figure, entries: Mapping[str, Artist]) -> None:
    def width(columns: int) -> int:
        rows, labels = math.ceil(len(entries) / columns), list(entries)
        return sum(max(map(len, labels[at : at + rows])) + 7 for at in range(0, len(labels), rows))

    room = CHARACTERS_PER_INCH * figure.get_figwidth()
    columns = max((n for n in range(1, len(entries) + 1) if width(n) <= room), default=1)
    rows = math.ceil(len(entries) / columns)
    heighten(size, figure, rows)
    figure.legend(
        entries.values(),
        entries.keys(),
        loc="outside lower center",
        ncols=math.ceil(len(entries) / rows),
        columnspacing=1.2,
        handlelength=1.4,
        frameon=False,
    )


def _wrapped(title: str, inches: float) -> str:
    width = int(0.9 * CHARACTERS_PER_INCH * inches)
    return "\n".join(textwrap.fill(line, width) for line in title.split("\n"))
