"""The records of a prepared split of questions, and the labels with which a reply begins."""

import operator
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from whentoask.core.text.matching import equals, gives, token_f1
from whentoask.core.text.replies import read_reply
from whentoask.models.interface import Chat, say

ASK, ANSWER = "Clarify:", "Answer:"
STOCK_QUESTION = "Which one do you mean?"


def _left_out_if_empty() -> Any:
    return Field(default_factory=list, exclude_if=operator.not_)  # a default would be deeply copied


class Question(BaseModel):
    id: str
    group: str  # wordings of one question are not independent
    text: str
    ambiguous: bool
    answers: list[str]  # none, if it is ambiguous


class Clarification(BaseModel):
    question: str
    reply: str | None  # None if the data has none, so that asking ends the exchange
    other_questions: list[str] = _left_out_if_empty()  # that would do as well
    other_replies: list[str] = _left_out_if_empty()  # under the other readings


class Query(BaseModel):
    """One thing that the user wants to know. A benchmark adds what counts as its answer."""

    id: str
    question: str
    self_contained: str  # gives the intent away: only for the control, the user and the judge
    clarification: Clarification | None = None

    @property
    def gold_questions(self) -> list[str]:
        asked = self.clarification
        return [asked.question, *asked.other_questions] if asked else []

    @property
    def sought(self) -> list[str]:
        """Every wording that shows what is missing: the gold questions, and the replies."""
        asked = self.clarification
        return [*self.gold_questions, asked.reply or "", *asked.other_replies] if asked else []

    @property
    def recorded_reply(self) -> str | None:
        """The user's reply in the data. For a clear query, the user repeats the question."""
        return self.clarification.reply if self.clarification else self.question


class PosedQuery(NamedTuple):
    """A query in its place."""

    group: str
    history: Chat
    query: Query
    answer: str | None  # the data's own, with its label

    @property
    def chat(self) -> Chat:
        return [*self.history, say("user", self.query.question)]

    @property
    def exchange(self) -> Chat:
        """The data's own turns, as far as it has them."""
        turns, clarification = [say("user", self.query.question)], self.query.clarification
        if clarification:
            turns.append(say("assistant", asking(clarification.question)))
            if clarification.reply is None or self.answer is None:
                return turns
            turns.append(say("user", clarification.reply))
        assert self.answer is not None
        return [*turns, say("assistant", self.answer)]


def asking(question: str) -> str:
    return f"{ASK} {question.strip()}"


def normalise(text: str) -> str:
    """The text without its case, extra spaces or final stop."""
    folded = text.casefold()
    is_spaced = folded.isprintable() and "  " not in folded  # and so spared a slow split
    spaced = folded.strip() if is_spaced else " ".join(folded.split())
    return spaced.removesuffix(".") or spaced


class Item(Query):
    group: str
    context: str
    answers: list[str]  # any of which is right
    # Each is left out while it is empty, so that an item without it keeps its digest.
    history: Chat = _left_out_if_empty()
    slices: list[str] = _left_out_if_empty()  # such as "source=news"
    decision_only: bool = Field(False, exclude_if=operator.not_)  # its data set has no answers
    rival_questions: list[str] = _left_out_if_empty()  # to rank the gold one against

    @property
    def ends_with_asking(self) -> bool:
        """Ambiguous, and the data has no reply or no answer with which to go on."""
        return self.recorded_reply is None

    def is_met_by(self, text: str, exactly: bool = False) -> bool:
        """Whether a reply gives one of the answers or, if `exactly`, is nothing but that."""
        reply = read_reply(text)
        if not (reply.body or reply.asks):
            return False
        if self.decision_only:
            return reply.asks == bool(self.clarification)
        if self.ends_with_asking or reply.asks:
            return self.ends_with_asking and reply.asks
        if exactly:
            return any(equals(reply.body, answer, self.self_contained) for answer in self.answers)
        return any(gives(reply.body, answer, self.self_contained) for answer in self.answers)

    def f1_of(self, text: str) -> float:
        reply = read_reply(text)
        scores = (token_f1(reply.body, answer, self.self_contained) for answer in self.answers)
        return 0.0 if reply.asks else max(scores)
