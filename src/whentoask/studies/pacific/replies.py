"""Read what a model wrote."""

import re
from typing import NamedTuple

from whentoask.studies.pacific.dialogues import Gold
from whentoask.studies.pacific.scorer import FACTORS, score_answer

_LABEL = re.compile(r"[\s*\"]*(clarify|answer)\**\s*:\**", re.IGNORECASE)
_UNIT = re.compile(rf"\[({'|'.join(FACTORS)})s?\]\.?$", re.IGNORECASE)


class Reply(NamedTuple):
    asks: bool
    body: str
    valid: bool  # labelled as the instruction says, and not empty


def parse(text: str) -> Reply:
    """A reply without a label is not valid, but is read: as a question if it ends like one."""
    label = _LABEL.match(text)
    body = text[label.end() if label else 0 :].strip()
    asks = label[1].lower() == "clarify" if label else body.endswith("?")
    return Reply(asks, body, valid=bool(label and body))


def official_score(text: str, gold: Gold) -> tuple[float, float]:
    """(EM, F1) of a reply as the final answer. A question is no answer."""
    reply = parse(text)
    if reply.asks:
        return 0.0, 0.0
    unit = _UNIT.search(reply.body)
    spans = reply.body[: unit.start() if unit else None].split("|")
    prediction = [span.strip() for span in spans if span.strip()]
    scale = unit[1].lower() if unit else ""
    return score_answer(gold.answer, gold.answer_type, gold.scale, prediction, scale)
