"""The style of every figure, and saving one in each size and format with repeatable bytes."""

import io
import math
import re
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec

import matplotlib.style
import typst
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from whentoask.core.files import atomic

INK = "#333333"
WARNING = "#D55E00"
CHARACTERS_PER_INCH = 16
COLUMN_SHRINK = 1.25  # which leaves its text at about 7 points
# The width of the text, and of a column where there are two, in inches.
VENUES = {"page": 6.5, "column": 3.3, "neurips": 5.5, "iclr": 5.5, "lncs": 4.8}
VENUES |= {"acl": 6.3, "acl-column": 3.03, "icml": 6.75, "icml-column": 3.25}
VENUES |= {"aaai": 7.0, "aaai-column": 3.3, "ieee": 7.16, "ieee-column": 3.5}

FORMATS = (".svg", ".pdf", ".png")
# Typst converts far faster than matplotlib draws again, and its PDF needs no Type 3 font.
AS_A_PAGE = b"""
#set document(date: none)
#set page(width: auto, height: auto, margin: 0pt)
#image(bytes(sys.inputs.svg))
"""
_EXTENT = re.compile(r'\b(width|height)="([\d.]+)pt"')


class Size(NamedTuple):
    folder: str
    width: float  # inches
    height: float  # 0 for as much as a figure needs
    pixels: int  # across a PNG
    shrink: float = 1  # it is drawn this much wider, and then scaled down

    @classmethod
    def of_width(cls, inches: float, folder: str = "") -> "Size":
        """At full size, a column has room for just one panel a row, and its figures grow tall."""
        shrink = COLUMN_SHRINK if inches < 4 else 1
        return cls(folder, shrink * inches, 0, round(300 * inches), shrink)


PAGE = Size("", 6.5, 0, 1300)
COLUMN = Size.of_width(3.3, "column")
SLIDE = Size("slide", 7.2, 4.05, 1920)  # on a screen, its text then has some 15 points
SIZES = (PAGE, COLUMN, SLIDE)

Drawing = Callable[[Size], Figure]
P = ParamSpec("P")


def drawing(draw: Callable[Concatenate[Size, P], Figure]) -> Callable[P, Drawing]:
    """Called without its size, a function then gives what can be drawn at any."""

    @wraps(draw)
    def later(*arguments: P.args, **options: P.kwargs) -> Drawing:
        return lambda size: draw(size, *arguments, **options)

    return later


def use_style() -> None:
    ours = {
        "font.family": "DejaVu Sans",  # matplotlib ships it, so every machine draws the same
        **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize"), 8.64),
        **dict.fromkeys(("legend.fontsize", "xtick.labelsize", "ytick.labelsize"), 7.92),
        **dict.fromkeys(("xtick.major.size", "ytick.major.size", "lines.markersize"), 4.8),
        "xtick.bottom": False,
        "ytick.left": False,
        "lines.linewidth": 1.2,
        "patch.linewidth": 0.8,
        "patch.edgecolor": "white",
        "patch.force_edgecolor": True,
        "svg.hashsalt": "whentoask",
        "text.parse_math": False,  # a "$" in a model's name is just that
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titley": 1.0,  # which saves measuring every tick at every draw
        "grid.color": "#E8E8E8",
    }
    matplotlib.style.use(["seaborn-v0_8-whitegrid", "seaborn-v0_8-deep", ours])


def panels(
    size: Size,
    titles: Sequence[str],
    narrowest: float = 3,
    heights: Sequence[float] | float = 1.4,
    share_y: bool = True,
    labels_width: float = 0.3,
) -> tuple[Figure, list[Axes]]:
    """Rows of as many panels as fit at `narrowest` inches each, with their labels on the left."""
    inches = heights if isinstance(heights, Sequence) else [heights] * len(titles)
    shared, own = (labels_width, 0.0) if share_y else (0.0, labels_width)

    def needs(rows: int) -> tuple[list[float], list[str], float, float]:
        """The rows' heights, the titles as they would be broken, and the width and height."""
        columns = math.ceil(len(titles) / rows)
        tallest = [max(inches[at : at + columns]) for at in range(0, len(titles), columns)]
        each = max((size.width - shared) / columns - own, narrowest)
        broken = [_wrapped(title, each) for title in titles]
        around = 0.5 + 0.15 * max(title.count("\n") for title in broken)
        width = shared + columns * (narrowest + own)
        return tallest, broken, width, 0.35 + sum(tallest) + len(tallest) * around

    def excess(rows: int) -> float:
        """A slide keeps its shape. If its panels need more room, all of it is drawn smaller."""
        *_, width, height = needs(rows)
        return max(width / size.width, height / (size.height or math.inf), 1)

    rows = min(range(1, len(titles) + 1), key=excess)
    tallest, broken, _, height = needs(rows)
    scale = excess(rows) if size.height else 1
    layout = ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.05)
    figure = Figure((scale * size.width, scale * size.height or height), layout=layout)
    shape = len(tallest), math.ceil(len(titles) / rows)
    grid = figure.subplots(*shape, sharey=share_y, height_ratios=tallest, squeeze=False)
    axes = list(grid.ravel())
    for title, panel in zip(broken, axes, strict=False):
        panel.set_title(title)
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


def wrapped_ticks(panel: Axes, labels: Collection[str], characters: int) -> None:
    """Give each label a place on the x-axis, from 0."""
    wrapped = [textwrap.fill(label, characters, break_long_words=False) for label in labels]
    panel.set_xticks(range(len(labels)), wrapped)
    panel.set_xlim(-0.5, len(labels) - 0.5)


def _wrapped(title: str, inches: float) -> str:
    width = int(0.8 * CHARACTERS_PER_INCH * inches)
    return "\n".join(textwrap.fill(line, width) for line in title.split("\n"))


def save_drawing(drawing: Drawing, path: Path, stamp: str) -> None:
    with ThreadPoolExecutor(1) as converter:  # Typst works on one size while the next is drawn
        written = [
            converter.submit(_write, svg, size, path.parent / size.folder / (path.stem + suffix))
            for size in SIZES
            for svg in [_as_svg(drawing, size, stamp)]
            for suffix in FORMATS
        ]
    for file in written:
        file.result()


def save_one(drawing: Drawing, size: Size, path: Path, stamp: str) -> None:
    _write(_as_svg(drawing, size, stamp), size, path)


def _as_svg(drawing: Drawing, size: Size, stamp: str) -> str:
    figure, text = drawing(size), io.StringIO()
    if stamp:
        heighten(size, figure, 1)
        figure.suptitle(stamp, x=0.995, ha="right", color=WARNING, fontsize=8)
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    figure.set_layout_engine(None)  # or saving would draw it twice
    for panel in figure.axes:  # the solver's last digits vary, and would reach the SVG's ids
        panel.set_position(tuple(round(bound, 5) for bound in panel.get_position(True).bounds))
    figure.savefig(text, format="svg", metadata={"Date": None})
    return _EXTENT.sub(
        lambda match: f'{match[1]}="{float(match[2]) / size.shrink:g}pt"', text.getvalue(), count=2
    )


def _write(svg: str, size: Size, path: Path) -> None:
    inches = float(_EXTENT.findall(svg[:1000])[0][1]) / 72
    options: dict[str, Any] = {"format": "png", "ppi": size.pixels / inches}
    options = options if path.suffix == ".png" else {}
    content = (
        svg.encode()
        if path.suffix == ".svg"
        else typst.compile(AS_A_PAGE, sys_inputs={"svg": svg}, ignore_system_fonts=True, **options)
    )
    assert isinstance(content, bytes)
    with atomic(path) as draft:
        draft.write_bytes(content)
