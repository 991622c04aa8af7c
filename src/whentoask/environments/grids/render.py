"""A round as the listener saw it: three grids in a row, on white, without labels."""

import colorsys
import io
from pathlib import Path

from PIL import Image, ImageDraw

from whentoask.environments.grids.records import Colour, Round

CELL, GAP, BETWEEN_GRIDS = 100, 5, 55  # pixels
GRID = 3 * CELL + 2 * GAP


def rgb(colour: Colour) -> tuple[float, float, float]:
    """Saturation is always a percentage: 1 is grey, however much it looks like a fraction."""
    hue, saturation, lightness = colour
    return colorsys.hls_to_rgb(hue / 360, lightness / 100, saturation / 100)


def render(round_: Round) -> Image.Image:
    image = Image.new("RGB", (3 * GRID + 2 * BETWEEN_GRIDS, GRID), "white")
    pen = ImageDraw.Draw(image)
    for position, grid in enumerate(round_.grids):
        for cell, colour in enumerate(grid):
            left = position * (GRID + BETWEEN_GRIDS) + cell % 3 * (CELL + GAP)
            top = cell // 3 * (CELL + GAP)
            fill = tuple(round(255 * channel) for channel in rgb(colour))
            pen.rectangle((left, top, left + CELL - 1, top + CELL - 1), fill=fill)
    return image


def as_png(round_: Round) -> io.BytesIO:
    file = io.BytesIO()
    render(round_).save(file, "PNG")
    return file


def saved(round_: Round, folder: Path) -> str:
    path = folder / f"{round_.id.encode().hex()}.png"  # an id is data, and may not suit a file
    path.write_bytes(as_png(round_).getvalue())
    return str(path)
