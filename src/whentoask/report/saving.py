"""Save a drawing in each size and format. The same drawing gives the same bytes."""

import io
from functools import partial
from pathlib import Path

import typst

from whentoask.core.files import atomic
from whentoask.report.style import SIZES, WARNING, Drawing, heighten

# Typst converts far faster than matplotlib draws again, and its PDF needs no Type 3 font.
AS_A_PAGE = b"""
#set document(date: none)
#set page(width: auto, height: auto, margin: 0pt)
#image(bytes(sys.inputs.svg))
"""


def save_drawing(drawing: Drawing, path: Path, stamp: str) -> None:
    for size in SIZES:
        figure, text = drawing(size), io.StringIO()
        if stamp:
            heighten(size, figure, 1)
            figure.suptitle(stamp, x=0.995, ha="right", color=WARNING, fontsize=8)
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)  # or saving would draw it twice
        for panel in figure.axes:  # the solver's last digits vary, and would reach the SVG's ids
            panel.set_position(tuple(round(bound, 5) for bound in panel.get_position(True).bounds))
        figure.savefig(text, format="svg", metadata={"Date": None})

        inputs, ppi = {"svg": text.getvalue()}, size.pixels / figure.get_figwidth()
        convert = partial(typst.compile, AS_A_PAGE, sys_inputs=inputs, ignore_system_fonts=True)
        contents = {
            ".svg": inputs["svg"].encode(),
            ".pdf": convert(format="pdf"),
            ".png": convert(format="png", ppi=ppi),
        }
        for suffix, content in contents.items():
            assert isinstance(content, bytes)
            with atomic(path.parent / size.folder / (path.stem + suffix)) as draft:
                draft.write_bytes(content)
