"""How good a clarifying question is, by its words alone. No model takes part."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from whentoask.analysis.metrics import mean
from whentoask.core.text.replies import read_reply
from whentoask.core.text.words import words
from whentoask.data.records import STOCK_QUESTION, Query

# A question made of these alone, such as "Could you tell me which one you mean?", names nothing.
_EMPTY = """a an the this that these those it its there here one ones any some other else more which
what do does did is are was were be been am have has had can could would should will shall may might
i me my we us you your they them their of to in on at for from by with about as and or not no yes
please mean meant ask asking asked refer referring talk talking want need like looking know tell say
give provide clarify specify explain elaborate specific specifically exactly particular kind type
detail details information question so if just sure understand im dont whats youre id youd thats
请 请问 你 您 我 你是 是 的 的是 指 说 意思 哪 哪个 哪一个 一个 什么 吗 呢 具体
請 請問 說 哪個 什麼 嗎 どの どれ どちら 何 の こと は が を です ですか か 意味"""
EMPTY_WORDS = frozenset(_EMPTY.split())
STEM = 5  # letters, by which two forms of a word are taken for one


class QuestionQuality(BaseModel):
    """Columns of an outcome. They are empty unless it asked, and the data has a gold question."""

    on_target: bool | None = None
    similarity: float | None = None
    covered: float | None = None


QUALITY_METRICS = {
    "on_target_rate": mean("Questions on target", "on_target").overall(),
    "question_rouge_l": mean("ROUGE-L of the question", "similarity").overall(),
    "details_recovered": mean("Details recovered", "covered").overall(),
}


def quality_of(query: Query, text: str | None) -> dict[str, Any]:
    if text is None or not has_gold_question(query):
        return {}
    question, golds = read_reply(text).body, query.gold_questions
    covered = share_covered(query, question) if len(golds) > 1 else None
    columns = {"similarity": similarity(question, golds), "covered": covered}
    return columns | {"on_target": is_on_target(query, question)}


def is_on_target(query: Query, question: str) -> bool:
    """Whether it names something of a gold question or of a reply that the request does not."""
    return any(_hits(query, question, wording) for wording in query.sought)


def share_covered(query: Query, question: str) -> float:
    """The share of the gold questions that it touches, where each seeks another detail."""
    golds = query.gold_questions
    return sum(_hits(query, question, gold) for gold in golds) / len(golds)


def similarity(question: str, golds: Sequence[str]) -> float:
    """The best ROUGE-L F-measure with any of the gold questions."""
    said = words(question)
    # Rounded, so that equal scores are ties whatever their precision and recall.
    return round(max(_rouge_l(said, words(gold)) for gold in golds), 12)


def has_gold_question(query: Query) -> bool:
    return bool(query.clarification) and query.gold_questions != [STOCK_QUESTION]


def _hits(query: Query, question: str, wording: str) -> bool:
    # A gold question may add nothing to the request's words, as in "Which red block?".
    sought = _content(wording) - _content(query.question) or _content(wording)
    return bool(sought & _content(question))


def _content(text: str) -> set[str]:
    return {word.removesuffix("s")[:STEM] for word in words(text) if word not in EMPTY_WORDS}


def _rouge_l(said: Sequence[str], gold: Sequence[str]) -> float:
    """As rouge-score has it, whose import takes longer than scoring a small file does."""
    longest = [0] * (len(gold) + 1)  # common subsequence with each start of the gold question
    for word in said:
        before = longest.copy()
        for at, other in enumerate(gold):
            longest[at + 1] = before[at] + 1 if word == other else max(longest[at], before[at + 1])
    if not longest[-1]:
        return 0.0
    precision, recall = longest[-1] / len(said), longest[-1] / len(gold)
    return 2 * precision * recall / (precision + recall)
