"""Save a drawing in each size and format. The same drawing gives the same bytes."""

import io
import re
from pathlib import Path
from typing import Any

import typst

from whentoask.core.files import atomic
from whentoask.report.style import SIZES, WARNING, Drawing, Size, heighten

FORMATS = (".svg", ".pdf", ".png")
# Typst converts far faster than matplotlib draws again, and its PDF needs no Type 3 font.
AS_A_PAGE = b"""
#set document(date: none)
#set page(width: auto, height: auto, margin: 0pt)
#image(bytes(sys.inputs.svg))
"""
_EXTENT = re.compile(r'\b(width|height)="([\d.]+)pt"')


def save_drawing(drawing: Drawing, path: Path, stamp: str) -> None:
    for size in SIZES:
        svg = _as_svg(drawing, size, stamp)
        for suffix in FORMATS:
            _write(svg, size, path.parent / size.folder / (path.stem + suffix))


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
        lambda found: f'{found[1]}="{float(found[2]) / size.shrink:g}pt"', text.getvalue(), count=2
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
