"""A round of the colour grids: its records, image and prompts, and how completions are read."""

import colorsys
import hashlib
import io
import math
import operator
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from PIL import Image, ImageDraw
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from whentoask.core.settings import Settings
from whentoask.core.stored import Versioned
from whentoask.core.text.words import has_question_mark
from whentoask.models.interface import Chat, say

Colour = tuple[int, int, int]  # hue in degrees, saturation and lightness in percent
Grid = list[Colour]  # nine cells, row by row from the top left

CELL, GAP, BETWEEN_GRIDS = 100, 5, 55  # pixels
GRID = 3 * CELL + 2 * GAP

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

_SCENE = 'The image shows three grids of colours in a row. A speaker describes one of them: "{}"'
_CHOOSE = "Which grid is it, counting from the left? Reply with one word: first, second or third."
MUST_CHOOSE = f"Now you must choose. {_CHOOSE}"
_MAY_ASK = (
    f'If you are unsure, do not guess. Instead, write "{TAG}" and a question for the speaker.'
)

SPEAKER = """\
The image shows three grids of colours in a row. You meant the {target} from the left, and told a \
listener: "{description}"
The listener asked: "{request}"
Is that question about something specific that would help to tell the grids apart? If so, answer \
it. If not, describe your grid again, more clearly. Never give its position. Use this form:
Relevant: yes or no
Reply: your reply"""


class Round(BaseModel):
    """One recorded round of a game between two people."""

    id: str
    game: str
    condition: str  # far, split or close
    grids: list[Grid]  # as the listener saw them, from the left
    target: int  # a position in `grids`
    description: str
    human_choice: int


class GridTranscript(Versioned):
    """One round through the first three experiments."""

    round: Round
    prompts: list[str]  # of the baseline and of the clarification run
    samples: list[str]  # the baseline's
    probabilities: list[float] | None  # of the three answers, where the model gives them
    free: str  # what it says when it may ask
    samples_capped: bool = Field(False, exclude_if=operator.not_)
    free_capped: bool = Field(False, exclude_if=operator.not_)

    @property
    def request_id(self) -> str:
        """Changes with the request, so no reply can meet another one. Never read as a number."""
        return "q-" + hashlib.sha256(f"{self.round.id} {self.free}".encode()).hexdigest()[:10]


class SpeakerReply(Versioned):
    request_id: str
    relevant: bool | None  # None if a model's label could not be read
    text: str
    by: Literal["rule", "model", "person"]


class FollowUp(Versioned):
    round: str
    reply: SpeakerReply
    samples: list[str]
    samples_capped: bool = Field(False, exclude_if=operator.not_)


class ListenerSampling(Settings):
    count: PositiveInt = 5
    temperature: PositiveFloat = 0.7
    max_answer_tokens: PositiveInt = 48
    max_request_tokens: PositiveInt = 96


# The image and the prompts.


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


def listener_prompts(round_: Round, folder: Path) -> tuple[Chat, Chat]:
    """Return the baseline's prompt, and the one that allows a clarification request."""
    choosing, may_ask = listener_texts(round_)
    (forced,) = _with_image(round_, folder, choosing)
    return [forced], [forced | {"content": may_ask}]


def listener_texts(round_: Round) -> list[str]:
    choosing = f"{_SCENE.format(round_.description)}\n{_CHOOSE}"
    return [choosing, f"{choosing} {_MAY_ASK}"]


def follow_up_prompt(transcript: GridTranscript, folder: Path, reply: str) -> Chat:
    request, choose = say("assistant", transcript.free), f"{reply}\n{MUST_CHOOSE}"
    return [*listener_prompts(transcript.round, folder)[1], request, say("user", choose)]


def speaker_prompt(transcript: GridTranscript, folder: Path) -> Chat:
    round_, target = transcript.round, ORDINALS[transcript.round.target]
    text = SPEAKER.format(target=target, description=round_.description, request=transcript.free)
    return _with_image(round_, folder, text)


def _with_image(round_: Round, folder: Path, text: str) -> Chat:
    """Return a user's message with the round's image, which is saved in `folder`."""
    path = folder / f"{round_.id.encode().hex()}.png"  # an id is data, and may not suit a file
    path.write_bytes(as_png(round_).getvalue())
    return [say("user", text) | {"image": str(path)}]


# Reading completions, and describing grids by rule.


def is_request(text: str) -> bool:
    return TAG.lower() in text.lower() or has_question_mark(text)


def choice_in(text: str) -> int | None:
    """Return the one grid that a text picks: None for a request, or for no grid or several."""
    if is_request(text):
        return None
    conclusion = re.split(r"\banswer(?: is|\W*:)", text.lower())[-1]
    named = {_POSITIONS["".join(words)] for words in _CHOICE.findall(conclusion.strip())}
    return named.pop() if len(named) == 1 else None


def majority(samples: Sequence[str]) -> tuple[int | None, float]:
    """Return the commonest choice, the earliest in a tie, and its share of all the samples."""
    votes = Counter(choice for text in samples if (choice := choice_in(text)) is not None)
    choice, count = votes.most_common(1)[0] if votes else (None, 0)
    return choice, count / len(samples)


def cell_in(text: str) -> int | None:
    """Return the first cell that is named, by its row and column in either order."""
    text = text.lower().replace("-", " ")
    for usual, ours in (("upper", "top"), ("lower", "bottom"), ("cent(er|re)", "middle")):
        text = re.sub(usual, ours, text)
    if not (match := _CELL.search(text)):
        return None
    words = match[0].split()
    row = next((at for at, word in enumerate(("top", "", "bottom")) if word in words), 1)
    return 3 * row + next((at for at, word in enumerate(("left", "", "right")) if word in words), 1)


def describe(grid: Grid, cell: int) -> str:
    hue, saturation, _ = grid[cell]
    name = next(name for end, name in HUES.items() if hue <= end)
    shade = "dull " if saturation < 40 else "bright " if saturation > 70 else ""
    return f"{CELLS[cell]} is {'gray' if saturation < 14 else shade + name}"


def telling_cell(grid: Grid, others: list[Grid]) -> int:
    """Return the cell in which a grid differs most from the nearest of the others."""
    return max(range(9), key=lambda at: min(_distance(grid[at], other[at]) for other in others))


def _distance(colour: Colour, other: Colour) -> float:
    return math.dist(rgb(colour), rgb(other))
