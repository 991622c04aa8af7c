"""Whether an answer gives the gold spans, for a model that was never taught the answer format.

Such a model writes "Fiscal 2019" or "about 2.5 years", which the official exact match refuses.
"""

import re
from collections.abc import Sequence

from whentoask.core.words import plain_number

_WORD = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?|[^\W\d_]+")
_IGNORED = re.compile(r"an?|the|(thousand|million|billion|percent)s?")
_YEAR = re.compile(r"(19|20)\d\d")


def gives_the_spans(answer: str, spans: Sequence[str], question: str) -> bool:
    """The answer has each span, and no rival figure, so that listing every reading earns nothing.

    Where the answer is a year, the rivals are other years. Elsewhere they are figures that are
    neither years nor in the question.
    """
    said, wanted = _words(answer), [_words(span) for span in spans]
    gold = {word for span in wanted for word in span}
    figures = {word for word in said if word[0].isdigit()} - gold
    if all(len(span) == 1 and _YEAR.fullmatch(span[0]) for span in wanted):
        rivals = {figure for figure in figures if _YEAR.fullmatch(figure)}
    else:
        rivals = {figure for figure in figures if not _YEAR.fullmatch(figure)}
        rivals -= set(_words(question))
    return bool(gold) and not rivals and all(_has(said, span) for span in wanted)


def _words(text: str) -> list[str]:
    found = _WORD.findall(text.lower())
    return [plain_number(word) for word in found if not _IGNORED.fullmatch(word)]


def _has(words: list[str], span: list[str]) -> bool:
    return f" {' '.join(span)} " in f" {' '.join(words)} "
