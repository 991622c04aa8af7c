"""Score what a model wrote."""

import re

from whentoask.benchmarks.pacific.dialogues import Gold
from whentoask.benchmarks.pacific.scorer import FACTORS, score_answer
from whentoask.core.replies import read_reply
from whentoask.core.words import with_plain_signs

_UNIT = re.compile(rf"\[({'|'.join(FACTORS)})s?\]\.?$", re.IGNORECASE)
_UNIT_IN_WORDS = re.compile(rf"(?<=\s)({'|'.join(FACTORS)})s?\.?$", re.IGNORECASE)


def official_score(text: str, gold: Gold) -> tuple[float, float]:
    """(EM, F1) of a reply as the final answer. A question is no answer.

    The official scorer takes neither a Unicode minus nor a final stop, but a gold span may hold
    either. So a reply is tried as it stands too.
    """
    reply = read_reply(text)
    if reply.asks:
        return 0.0, 0.0
    bodies = {reply.body, with_plain_signs(reply.body).removesuffix(".")}
    readings = {_split(body, _UNIT) for body in bodies} | {
        _split(body, _UNIT_IN_WORDS) for body in bodies if _UNIT_IN_WORDS.search(body)
    }
    expected = gold.answer, gold.answer_type, gold.scale
    return max(score_answer(*expected, list(spans), scale) for spans, scale in readings)


def _split(body: str, pattern: re.Pattern) -> tuple[tuple[str, ...], str]:
    """The spans, and the unit that follows them all."""
    unit = pattern.search(body)
    spans = body[: unit.start() if unit else None].split("|")
    return tuple(span.strip() for span in spans if span.strip()), unit[1].lower() if unit else ""
