"""PACIFIC's official exact match and F1, quirks included, so that scores are comparable."""

import math
import re
import string
from collections.abc import Sequence

import numpy as np

Answer = str | float | Sequence[str] | Sequence[float]

FACTORS = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "percent": 0.01}
_DECORATION = str.maketrans("", "", "'\"\\$€£¥%(),[]")
_PUNCTUATION = str.maketrans("", "", string.punctuation)
# No amount is this long, and a longer one would overflow a float.
_MOST_DIGITS = 250


def score_answer(
    answer: Answer, answer_type: str, scale: str, prediction: Answer | None, pred_scale: str
) -> tuple[float, float]:
    """Score one prediction against a turn's `answer`, `answer_type` and `scale`: (EM, F1).

    Pass several spans as a list, and numbers as strings: the number 0 counts as no prediction.
    """
    if not prediction:
        return 0.0, 0.0
    if answer_type == "count":
        answer = int(str(answer))
    gold = _tokens(_canonical(_as_items(answer), scale))

    items = _as_items(prediction)
    candidates = [_canonical(items, pred_scale)]
    text = str(items[0])
    if len(items) == 1 and not pred_scale and "%" not in text:
        value = _amount(text)
        if value is not None:
            candidates.append(f"{value:.4f}")  # lets 0.2342 match 23.42 percent

    em, f1 = max(_compare(_tokens(candidate), gold) for candidate in candidates)
    return em, em if answer_type in ("arithmetic", "count") else f1


def _as_items(answer: Answer) -> list:
    return [answer] if isinstance(answer, str | int | float) else list(answer)


def _compare(predicted: list[str], gold: list[str]) -> tuple[float, float]:
    overlap = len(set(predicted) & set(gold))
    precision = overlap / len(set(predicted)) if predicted else 1.0
    recall = overlap / len(set(gold)) if gold else 1.0
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return float(predicted == gold), float(np.round(f1, 2))


def _canonical(items: list, scale: str) -> str:
    parts = []
    for text in map(str, sorted(items)):
        value = _amount(text)
        if value is None:
            parts.append(f"{text} {scale}" if scale else text)
        else:
            parts.append(f"{value if '%' in text else round(value, 2) * _factor(scale):.4f}")
    return " ".join(parts)


def _tokens(text: str) -> list[str]:
    tokens = []
    for piece in text.lower().split(" "):
        if not _is_numeric(piece):
            piece = piece.translate(_PUNCTUATION)
        if _is_numeric(piece):
            piece = str(_value(piece))
        tokens += re.sub(r"\b(a|an|the)\b", " ", piece).split()
    return tokens


def _amount(text: str) -> float | None:
    return _value(text) if _is_numeric(text) else None


def _is_numeric(text: str) -> bool:
    words = text.translate(_DECORATION).split()
    try:
        number = float(words[0])
    except (IndexError, ValueError):
        return False
    if math.isnan(number) or len(words[0]) > _MOST_DIGITS:
        return False
    return len(words) == 1 or _factor(words[1]) != 1


def _value(text: str) -> float | None:
    found = re.search(r"([+-]?\d+(\.\d+)?)|[+-]?\.\d+", text.translate(_DECORATION))
    if not found or not found[1]:
        return None
    number = float(found[1]) if found[2] else int(found[1])
    unit = re.search(r"[\d.]+\s?[a-zA-Z]+", text)
    sign = -1 if re.search(r"\([\d.\s]+\)", text) else 1
    percent = 0.01 if re.search(r"[\d.\s]%", text.strip()) else 1
    return round(number * (_factor(unit[0]) if unit else 1) * sign * percent, 4)


def _factor(text: str) -> float:
    return next((factor for word, factor in FACTORS.items() if word in text.lower()), 1)
