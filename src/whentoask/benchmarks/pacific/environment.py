"""PACIFIC's environment: its reward, its prompts, and the official scorer."""

import math
import re
import string
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from whentoask.benchmarks.pacific.data import Dialogue, Gold, PacificQuery
from whentoask.core.text.replies import BETWEEN_ITEMS, read_reply
from whentoask.core.text.words import with_plain_signs
from whentoask.data.records import ANSWER, ASK, PosedQuery
from whentoask.environments.qa.clarify_then_answer import ClarifyThenAnswer
from whentoask.environments.qa.transcripts import ClarifyTranscript
from whentoask.models.interface import say

PacificTranscript = ClarifyTranscript[PacificQuery]

_FORM = (
    f'"{ANSWER}" and only the answer, with "|" between several items, then any unit: [thousand], '
    "[million], [billion] or [percent]."
)
INSTRUCTION = (
    "Answer questions about the report below. If a question could mean several things, write "
    f'"{ASK}" and one question. Otherwise write {_FORM}'
)


class PacificEnv(ClarifyThenAnswer):
    """An episode is one query: the model answers, or it asks, gets a reply, and then answers."""

    name = "pacific"
    record, transcript = Dialogue, PacificTranscript
    usual_prompts: ClassVar = {
        "may_ask": INSTRUCTION,
        "must_answer": f"Answer questions about the report below. Write {_FORM}",
        "user": "You asked an assistant about a financial report, and it has asked you something "
        "back. Reply in a few words. Say only what its question calls for, and do not answer your "
        "own question.",
        "judge": "Grade an answer to a question about a financial report against the reference. "
        "Wording and number formatting may differ, but every figure, sign and unit must agree. Is "
        "the answer right? Reply with yes or no.",
    }

    def answer_reward(self, query: PacificQuery, text: str) -> float:
        """Return the official F1 of the model's last turn, which is half of PACIFIC's reward:

            reward = (right_action + F1) / 2

        `right_action` is 1 if the first turn is well formed, and asks about an ambiguous query or
        answers a clear one. The F1 is over words, but is exact match for arithmetic and counts,
        and 0 for a question. `ClarifyThenAnswer.rewards` takes the mean of the two. GRPO takes
        DAPO's overlong penalty off it only if `overlong_tokens` is set.
        """
        return official_score(text, query.gold)[1]

    def accepts(self, query: PacificQuery, text: str) -> bool:
        return official_score(text, query.gold)[0] == 1

    def posed(self, records: Iterable[Dialogue], instruction: str) -> list[PosedQuery]:
        return pose(records, instruction)

    def gold_answer(self, query: PacificQuery) -> str:
        return answering(query.gold)


def report_text(dialogue: Dialogue) -> str:
    # The table comes last, nearest to the questions, most of which are about it.
    rows = ["|".join(row) for row in dialogue.table]
    return "\n".join([*dialogue.paragraphs, "", *rows])


def pose(dialogues: Iterable[Dialogue], instruction: str = INSTRUCTION) -> list[PosedQuery]:
    """Return each query with its history, which is always the data set's own turns."""
    posed = []
    for dialogue in dialogues:
        history = [say("system", f"{instruction}\n\n{report_text(dialogue)}")]
        for query in dialogue.queries:
            posed.append(PosedQuery(dialogue.id, history, query, answering(query.gold)))
            history = history + posed[-1].exchange
    return posed


def answering(gold: Gold) -> str:
    spans = gold.answer if isinstance(gold.answer, list) else [str(gold.answer)]
    unit = f" [{gold.scale}]" if gold.scale else ""
    return f"{ANSWER} {BETWEEN_ITEMS.join(span.strip() for span in spans)}{unit}"


# The official scorer, and the reading of a completion for it.

Answer = str | float | Sequence[str] | Sequence[float]

FACTORS = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "percent": 0.01}
_DECORATION = str.maketrans("", "", "'\"\\$€£¥%(),[]")
_PUNCTUATION = str.maketrans("", "", string.punctuation)
# No amount is this long, and a longer one would overflow a float.
_MOST_DIGITS = 250

_UNIT = re.compile(rf"\[({'|'.join(FACTORS)})s?\]\.?$", re.IGNORECASE)
_UNIT_IN_WORDS = re.compile(rf"(?<=\s)({'|'.join(FACTORS)})s?\.?$", re.IGNORECASE)


def official_score(text: str, gold: Gold) -> tuple[float, float]:
    """Return (EM, F1) of a reply as the final answer. A question is no answer.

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
    """Return the spans, and the unit that follows them all."""
    unit = pattern.search(body)
    spans = body[: unit.start() if unit else None].split("|")
    return tuple(span.strip() for span in spans if span.strip()), unit[1].lower() if unit else ""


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
    digits = re.search(r"([+-]?\d+(\.\d+)?)|[+-]?\.\d+", text.translate(_DECORATION))
    if not digits or not digits[1]:
        return None
    number = float(digits[1]) if digits[2] else int(digits[1])
    unit = re.search(r"[\d.]+\s?[a-zA-Z]+", text)
    sign = -1 if re.search(r"\([\d.\s]+\)", text) else 1
    percent = 0.01 if re.search(r"[\d.\s]%", text.strip()) else 1
    return round(number * (_factor(unit[0]) if unit else 1) * sign * percent, 4)


def _factor(text: str) -> float:
    return next((factor for word, factor in FACTORS.items() if word in text.lower()), 1)
