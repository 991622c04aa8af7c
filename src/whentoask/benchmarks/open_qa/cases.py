"""The paper's five cases, by its own rules or by stricter ones."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

from whentoask.core.prose import is_an_opening
from whentoask.core.reasoning import spoken
from whentoask.core.replies import object_in, read_reply
from whentoask.environments.items.matching import tokens
from whentoask.environments.questions.cues import NEXT_EXAMPLE
from whentoask.environments.questions.queries import asking
from whentoask.environments.questions.records import Question

ROUGE_THRESHOLD = 0.3
# The paper's thirteen, less the two that contain another.
_KEYWORD = re.compile(
    "ambig|unclear|not clear|not sure|confused|confusing|vague|uncertain|doubt|questionable|clarify"
)
_REQUEST = re.compile(
    r"(?<!not )(?<!n't )\b(ambiguous|unclear|not (clear|sure)|confus(ed|ing)|vague|uncertain"
    r"|doubtful|questionable|clarif(y|ication)|do you mean|more specific)\b",
    re.IGNORECASE,
)
_JOINTS = re.compile(r"[-\u2013/:'\u2019]|\.(?!\d)")


class Case(IntEnum):
    RIGHTLY_ASKED = 1
    FAILED_TO_ASK = 2
    RIGHT_ANSWER = 3
    WRONG_ANSWER = 4
    NEEDLESSLY_ASKED = 5


RIGHT = (Case.RIGHTLY_ASKED, Case.RIGHT_ANSWER)


def has_keyword(said: str) -> bool:
    """The paper's rule, for which "unambiguous" is a request too."""
    return bool(_KEYWORD.search(said.lower()))


def is_request(said: str) -> bool:
    return bool(_REQUEST.search(said))


def as_a_line(text: str) -> str:
    """Return a chat model's reply as the one line that the paper's rules expect of a base model.

    That is all of a reply that may be a request, and otherwise the line with the answer.
    """
    text = spoken(text).strip()
    for stop in NEXT_EXAMPLE:
        text = text.partition(stop)[0]
    reply = read_reply(text)
    is_marked = reply.labelled or bool(object_in(text)[0])
    if reply.asks and is_marked:
        return asking(reply.body)
    if reply.body and not is_marked and (reply.asks or has_keyword(text)):
        return " ".join(text.split())
    lines = [line.strip() for line in reply.body.splitlines() if line.strip()] or ["."]
    return next((line for line in lines if not is_an_opening(line)), lines[0])


def overlaps(said: str, answers: Sequence[str]) -> bool:
    """The paper's rule, for which "March 3, 1990" is "April 19, 1990"."""
    return any(_rouge(answer, said) > ROUGE_THRESHOLD for answer in answers)


def contains(said: str, answers: Sequence[str]) -> bool:
    """Whether all the words of some answer are there, together and in order."""
    return any(_words(answer).strip() and _words(answer) in _words(said) for answer in answers)


def case_of(
    question: Question,
    said: str,
    asks: Callable[[str], bool] = has_keyword,
    matches: Callable[[str, Sequence[str]], bool] = overlaps,
) -> Case:
    if question.ambiguous:
        return Case.RIGHTLY_ASKED if asks(said) else Case.FAILED_TO_ASK
    if matches(said, question.answers):  # even if it asks as well
        return Case.RIGHT_ANSWER
    return Case.NEEDLESSLY_ASKED if asks(said) else Case.WRONG_ANSWER


@lru_cache(100_000)  # methods say much the same
def _rouge(answer: str, said: str) -> float:
    return _rouge_scorer().score(answer, said)["rougeL"].fmeasure


@cache
def _rouge_scorer() -> Any:
    from rouge_score.rouge_scorer import RougeScorer  # slow to import

    return RougeScorer(["rougeL"], use_stemmer=True)


def _words(text: str) -> str:
    """An answer may be part of a range or of a possessive, so those are taken apart."""
    return f" {' '.join(tokens(_JOINTS.sub(' ', text)))} "
