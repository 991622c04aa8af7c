"""Score what a model wrote."""

import re

from whentoask.benchmarks.pacific.dialogues import Gold
from whentoask.benchmarks.pacific.scorer import FACTORS, score_answer
from whentoask.environments.questions.queries import parse

_UNIT = re.compile(rf"\[({'|'.join(FACTORS)})s?\]\.?$", re.IGNORECASE)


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
