"""The paper's five cases, by its own rules or by stricter ones."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

from whentoask.environments.items.matching import tokens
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
    return f" {' '.join(tokens(text))} "
