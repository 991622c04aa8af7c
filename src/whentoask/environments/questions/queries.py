"""A query that a model may answer or ask about, and how its reply is written."""

import operator
from typing import NamedTuple

from pydantic import BaseModel, Field

from whentoask.models.interface import Chat, say

ASK, ANSWER = "Clarify:", "Answer:"
STOCK_QUESTION = "Which one do you mean?"


class Clarification(BaseModel):
    question: str
    reply: str | None  # None if the data has none, so that asking ends the exchange
    other_questions: list[str] = Field([], exclude_if=operator.not_)  # that would do as well
    other_replies: list[str] = Field([], exclude_if=operator.not_)  # under the other readings


class BareQuery(BaseModel):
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


class Posed(NamedTuple):
    """A query in its place."""

    group: str
    history: Chat
    query: BareQuery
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


def plain(text: str) -> str:
    """The text without its case, extra spaces or final stop."""
    spaced = " ".join(text.casefold().split())
    return spaced.removesuffix(".") or spaced
