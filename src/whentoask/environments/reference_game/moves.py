"""The model's side of the game: how a move is written, and how any text is read as one."""

import re
from typing import NamedTuple

from whentoask.core.replies import read_reply

ASK, ANSWER = "Ask:", "Answer:"
VISUAL = "visual"  # barred by SIMMC's rules, so it costs a turn and reveals nothing

WORDING = {
    "availableSizes": "Which sizes are available?",
    "brand": "Which brand?",
    "customerReview": "What rating?",
    "price": "What price?",
    "size": "What size?",
    "left_right": "Left or right half?",
    "up_down": "Upper or lower half?",
    "down": "Is another one below it?",
    "left": "Is another one left of it?",
    "right": "Is another one right of it?",
    "up": "Is another one above it?",
}
_UP, _DOWN = "(up|upper|top|higher|above)", "(down|lower|bottom|below|under|beneath)"
_NEIGHBOUR = r"\b(another|other|anything|something|one of them)\b.*"
# The first that matches decides.
_TOPICS = {
    "left_right": r"left\b.*\bright|right\b.*\bleft",
    "up_down": rf"{_UP}\b.*\b{_DOWN}|{_DOWN}\b.*\b{_UP}",
    "left": rf"{_NEIGHBOUR}\bleft",
    "right": rf"{_NEIGHBOUR}\bright",
    "up": rf"{_NEIGHBOUR}\b{_UP}",
    "down": rf"{_NEIGHBOUR}\b{_DOWN}",
    "availableSizes": r"sizes|available size|in stock",
    "size": r"size",
    "brand": r"brands?|makes it",
    "price": r"prices?|priced|costs?|how much",
    "customerReview": r"ratings?|rated|reviews?|stars",
    VISUAL: r"colou?rs?|patterns?|sleeves?|types?|kind of|look like",
}
_NUMBER = re.compile(r"(?<![\d.$])\d{1,6}(?!\.?\d)")


class Move(NamedTuple):
    asks: bool
    question: str | None = None  # None if it is none of the game's
    choice: int | None = None  # an object's id

    @property
    def valid(self) -> bool:
        return self.question is not None or self.choice is not None


def ask(question: str) -> str:
    return f"{ASK} {WORDING[question]}"


def answer(choice: int) -> str:
    return f"{ANSWER} {choice}."  # the stop tells 1 from the start of 12


def parse(text: str) -> Move:
    """The last label counts. Without one, a reply that names a number and asks nothing answers."""
    asks, said, labelled = read_reply(text, last_decides=True)
    number = _NUMBER.search(said)
    if not asks and (labelled or number):
        return Move(asks=False, choice=int(number[0]) if number else None)
    topics = (name for name, words in _TOPICS.items() if re.search(rf"\b({words})\b", said, re.I))
    return Move(asks=True, question=next(topics, None))
