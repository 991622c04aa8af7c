"""One row as an item or as a pair of them, or what is wrong with it."""

import hashlib
import zlib
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from whentoask.data.items.cells import (
    FieldError,
    alternating,
    dialogue_in,
    listed,
    texts_of,
    turns_in,
)
from whentoask.data.items.layout import CLEAR, Headings
from whentoask.data.records import STOCK_QUESTION, Clarification, Item, normalise
from whentoask.data.rows import look_up
from whentoask.data.sheets import as_heading
from whentoask.models.interface import Chat

LONGEST_NAME = 80  # of a group. A longer one is the data's own text, which outcomes must not hold.


class Request(NamedTuple):
    """A question in its place."""

    question: str
    context: str
    history: Chat
    wording: str  # a hash of the three, which may stand for its group in the outcomes
    follows_up: bool  # it is the last of several turns that the user has in a list of messages


class Row:
    def __init__(
        self, values: dict[str, Any], headings: Headings, slices: list[str], has_answers: bool
    ) -> None:
        self.values, self.headings = values, headings
        self.slices = [
            f"{as_heading(column)}={' '.join(value.split())[:40]}"
            for column in slices
            for value in texts_of(look_up(values, as_heading(column)), column)
        ]
        self.decision_only = not has_answers and not self.all("answer_after_reply")

    def given(self, name: str) -> list[Any]:
        return [look_up(self.values, path) for path in self.headings[name]]

    def all(self, name: str) -> list[str]:
        texts = []
        for path in self.headings[name]:
            texts += texts_of(look_up(self.values, path), name)
        return texts

    def one(self, name: str) -> str:
        texts = self.all(name)
        if len(texts) < 2:
            return texts[0] if texts else ""
        problem, paths = f"`{name}` has {len(texts)} texts, and takes one", self.headings[name]
        if len(paths) == 1:
            raise FieldError(f"{problem}. A number in its path picks one, such as 0 or -1")
        if name == "question":
            raise FieldError(f"{problem}. If one is the clear wording, map it to `{CLEAR}`")
        raise FieldError(problem)

    def request(self, name: str) -> Request:
        """Read the wording under `question` or `clear_question`, which may be a whole chat."""
        context = self.all("context")  # several paragraphs, or several columns, make one
        said = []
        if self.headings["history"]:
            said = [turn for given in self.given("history") if given for turn in turns_in(given)]
        filled = list(filter(None, self.given(name)))
        if len(filled) == 1 and (chat := dialogue_in(filled[0], name)):
            question, context, said = chat.question, chat.system + context, said + chat.earlier
            follows_up = any(role == "user" for role, _ in chat.earlier)
        else:
            question, follows_up = self.one(name), False
        passage, history, earlier = "\n".join(context), [], ""
        if said:
            history = alternating(said)
            earlier = "".join(f"{turn['content']}\n" for turn in history)
        wording = hashed(f"{normalise(passage)}\n{earlier}{normalise(question)}")
        return Request(question, passage, history, wording, follows_up)

    def item(self, name: str, request: Request, ambiguous: bool) -> Item:
        answers, clarification, meant = self.all("answer"), None, request.question
        if ambiguous:
            readings = list(self._readings(answers))
            reply = None
            if readings:  # the user means one of them, and always the same
                reply, answers = readings.pop(zlib.crc32(name.encode()) % len(readings))
            others = [other for other, _ in readings]
            clarification = self._clarification(reply if answers else None, others)
            meant = f"{meant} {clarification.reply or ''}".strip()
        return self._item(name, request, request, meant, clarification, answers)

    def twins(self, name: str, vague: Request | None, clear: Request | None) -> list[Item]:
        """An item for each wording. Both mean the clear one, so they have the same answers."""
        if not clear:
            assert vague
            return [self.item(f"{name}:ambiguous", vague, ambiguous=True)]
        answers = self.all("answer")
        readings = list(self._readings(answers))
        if len(readings) > 1:
            raise FieldError(f"`reply` has {len(readings)} readings, but `{CLEAR}` means one")
        # A user for whom the data has no reply says the request again, in its clear wording.
        reply = readings[0][0] if readings else clear.question
        answers = readings[0][1] if readings else self.all("answer_after_reply") or answers
        items = [self._item(f"{name}:clear", clear, clear, clear.question, None, answers)]
        if vague:
            asked = self._clarification(reply if answers else None, [])
            items += [self._item(f"{name}:ambiguous", vague, clear, clear.question, asked, answers)]
        return items

    def _clarification(self, reply: str | None, other_replies: list[str]) -> Clarification:
        first, *others = self.all("clarifying_question") or [STOCK_QUESTION]
        return Clarification(
            question=first, reply=reply, other_questions=others, other_replies=other_replies
        )

    def _item(
        self,
        name: str,
        request: Request,
        grouped_by: Request,
        meant: str,
        clarification: Clarification | None,
        answers: list[str],
    ) -> Item:
        group = self.one("group")
        return Item(
            id=name,
            question=request.question,
            self_contained=meant,
            clarification=clarification,
            group=hashed(group) if len(group) > LONGEST_NAME else group or grouped_by.wording,
            context=request.context,
            answers=answers,
            history=request.history,
            slices=self.slices,
            decision_only=self.decision_only,
            rival_questions=[],  # since pydantic takes long to copy a default
        )

    def _readings(self, answers: list[str]) -> Iterator[tuple[str, list[str]]]:
        """Each reply, with the answers that are right after it."""
        replies = [reply for given in self.given("reply") or [None] for reply in listed(given)]
        columns = [listed(given) for given in self.given("answer_after_reply") if given]
        if len(replies) == 1:
            columns = [[column] for column in columns]
        elif any(len(column) != len(replies) for column in columns):
            raise FieldError("`reply` and `answer_after_reply` are lists of different lengths")
        for reply, *after in zip_longest(replies, *columns):
            for text in texts_of(reply, "reply")[:1]:
                yield text, list(dict.fromkeys(texts_of(after, "answer_after_reply"))) or answers


def hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
