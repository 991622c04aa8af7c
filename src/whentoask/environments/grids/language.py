"""Words for grids, cells and colours, and how a listener's reply is read."""

import math
import re

from whentoask.core.words import has_question_mark
from whentoask.environments.grids.records import Colour, Grid
from whentoask.environments.grids.render import rgb

ORDINALS = ("first", "second", "third")
TAG = "QUESTION:"
CELLS = (
    *("top left", "top middle", "top right"),
    *("middle left", "center", "middle right"),
    *("bottom left", "bottom middle", "bottom right"),
)
# Each name holds up to its hue.
HUES = {12: "red", 42: "orange", 68: "yellow", 160: "green", 195: "teal", 252: "blue"}
HUES |= {295: "purple", 342: "pink", 360: "red"}

_POSITIONS = {
    **dict.fromkeys(("first", "1st", "1", "left"), 0),
    **dict.fromkeys(("second", "2nd", "2", "middle", "center", "centre"), 1),
    **dict.fromkeys(("third", "3rd", "3", "right", "last"), 2),
}
_ORDINAL = "first|second|third|1st|2nd|3rd"
_SIDE = "left|middle|center|centre|right|last"
_OF_A_CELL = r"(?:rows?|columns?|cells?|squares?|box(?:es)?|tiles?|blocks?|colou?rs?|corners?)"
_NOT_IN_A_ROW = "".join(f"(?<!{row}[ -])" for row in ("top", "bottom", "upper", "lower", "middle"))
# Left, middle and right also name cells, so they count only beside "grid" or all alone.
_CHOICE = re.compile(
    rf"\b({_ORDINAL})\b(?!(?:,? (?:and|or|{_ORDINAL}))*[ -]{_OF_A_CELL}\b)"
    r"(?! from the (?:top|bottom|right))"
    rf"|\b{_NOT_IN_A_ROW}({_SIDE})(?:[ -]?most|[ -]hand)? grid\b"
    rf"|\bgrid (?:number |#)?([123])\b"
    rf"|\bgrid (?:is )?(?:on|in|to) the ({_SIDE})\b(?![ -](?:{_OF_A_CELL}|{_SIDE}))"
    rf"|^\W*(?:answer\W+)?(?:the )?({_SIDE}|[123])(?:most)?(?: one)?\W*$"
)
# "Middle" alone is the centre, unless it is of a grid or a line, or one of a list of places.
_CELL = re.compile(
    r"\b(?:(?:top|bottom) (?:left|middle|right)|middle (?:top|bottom|left|right)"
    r"|(?:left|right) (?:top|middle|bottom)"
    r"|(?<!, )(?<!or )middle(?! (?:grid|one|row|column|or)\b|,))\b"
)


def is_request(said: str) -> bool:
    return TAG.lower() in said.lower() or has_question_mark(said)


def choice_in(said: str) -> int | None:
    """The one grid that a reply picks. None for a request, or if it names none or several."""
    if is_request(said):
        return None
    conclusion = re.split(r"\banswer(?: is|\W*:)", said.lower())[-1]
    named = {_POSITIONS["".join(words)] for words in _CHOICE.findall(conclusion.strip())}
    return named.pop() if len(named) == 1 else None


def cell_in(said: str) -> int | None:
    """The first cell that is named, by its row and column in either order."""
    text = said.lower().replace("-", " ")
    for usual, ours in (("upper", "top"), ("lower", "bottom"), ("cent(er|re)", "middle")):
        text = re.sub(usual, ours, text)
    if not (found := _CELL.search(text)):
        return None
    words = found[0].split()
    row = next((at for at, word in enumerate(("top", "", "bottom")) if word in words), 1)
    return 3 * row + next((at for at, word in enumerate(("left", "", "right")) if word in words), 1)


def describe(grid: Grid, cell: int) -> str:
    hue, saturation, _ = grid[cell]
    name = next(name for end, name in HUES.items() if hue <= end)
    shade = "dull " if saturation < 40 else "bright " if saturation > 70 else ""
    return f"{CELLS[cell]} is {'gray' if saturation < 14 else shade + name}"


def telling_cell(grid: Grid, others: list[Grid]) -> int:
    """The cell in which a grid differs most from the nearest of the others."""
    return max(range(9), key=lambda at: min(_distance(grid[at], other[at]) for other in others))


def _distance(colour: Colour, other: Colour) -> float:
    return math.dist(rgb(colour), rgb(other))
