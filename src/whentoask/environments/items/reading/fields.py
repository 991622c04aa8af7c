"""One row as an item, or what is wrong with it."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterator
from itertools import groupby, zip_longest
from operator import itemgetter
from typing import Any

from whentoask.core.rows import MOST_LEVELS, is_too_deep, look_up
from whentoask.environments.items.records import Item
from whentoask.environments.questions.queries import STOCK_QUESTION, Clarification, plain
from whentoask.models.interface import Chat, say

SEVERAL = ("answer", "clarifying_question", "reply", "answer_after_reply")
LONGEST_NAME = 80  # of a group. A longer one is the data's own text, which outcomes must not hold.
_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")
_ASSISTANTS = ("assistant", "agent", "system", "bot", "gpt", "model")


class FieldError(ValueError):
    pass


def texts_of(value: Any, name: str) -> list[str]:
    """A cell or a JSON value as texts that are not empty."""
    if isinstance(value, str) and not _UNWRITABLE.search(value):
        return [text] if (text := value.strip()) else []
    if value is None:
        return []
    if isinstance(value, list):
        return [text for part in value for text in texts_of(part, name)]
    if isinstance(value, str | dict | bytes):
        several = ", or a list of such" if name in SEVERAL else ""
        raise FieldError(f"`{name}` must be text without NUL characters{several}")
    return texts_of(str(value).lower() if isinstance(value, bool) else str(value), name)


class Row:
    def __init__(self, values: dict[str, Any], headings: dict[str, list[str]]) -> None:
        self.found = {
            name: [look_up(values, path) for path in paths] for name, paths in headings.items()
        }

    def all(self, name: str) -> list[str]:
        return texts_of(self.found[name], name) if self.found[name] else []

    def one(self, name: str) -> str:
        """Several paragraphs, or several columns, make one context."""
        texts = self.all(name)
        if len(texts) > 1 and name != "context":
            raise FieldError(f"`{name}` must be text without NUL characters, and not a list")
        return "\n".join(texts)

    def wording(self) -> str:
        """A hash of the question in its place, which may stand for its group in the outcomes."""
        earlier = "".join(f"{turn['content']}\n" for turn in self.history())
        return hashed(f"{plain(self.one('context'))}\n{earlier}{plain(self.one('question'))}")

    def history(self) -> Chat:
        histories = filter(None, self.found["history"])
        said = [turn for given in histories for turn in _turns(_as_list(given))]
        if not said:
            return []
        turns = [  # chat templates want roles to alternate
            say(role, "\n".join(text for _, text in run))
            for role, run in groupby(said, itemgetter(0))
        ]
        if turns[0]["role"] == "assistant":
            turns.insert(0, say("user", "Hello."))
        if turns[-1]["role"] == "user":
            turns.append(say("assistant", "Go on."))
        return turns

    def item(self, name: str, ambiguous: bool, wording: str) -> Item:
        question, answers, clarification, reply = (
            self.one("question"),
            self.all("answer"),
            None,
            None,
        )
        if ambiguous:
            readings = list(self._readings(answers))
            if readings:  # the user means one of them, and always the same
                reply, answers = readings.pop(zlib.crc32(name.encode()) % len(readings))
            first, *others = self.all("clarifying_question") or [STOCK_QUESTION]
            clarification = Clarification(
                question=first,
                reply=(reply := reply if answers else None),
                other_questions=others,
                other_replies=[other for other, _ in readings],
            )
        group = self.one("group")
        return Item(
            id=name,
            question=question,
            self_contained=f"{question} {reply or ''}".strip(),
            clarification=clarification,
            group=hashed(group) if len(group) > LONGEST_NAME else group or wording,
            context=self.one("context"),
            answers=answers,
            history=self.history(),
        )

    def _readings(self, answers: list[str]) -> Iterator[tuple[str, list[str]]]:
        """Each reply, with the answers that are right after it."""
        replies = [reply for given in self.found["reply"] for reply in _listed(given)]
        columns = [_listed(given) for given in self.found["answer_after_reply"] if given]
        if len(replies) == 1:
            columns = [[column] for column in columns]
        elif any(len(column) != len(replies) for column in columns):
            raise FieldError("`reply` and `answer_after_reply` are lists of different lengths")
        for reply, *after in zip_longest(replies, *columns):
            for text in texts_of(reply, "reply")[:1]:
                yield text, list(dict.fromkeys(texts_of(after, "answer_after_reply"))) or answers


def _listed(value: Any) -> list:
    return value if isinstance(value, list) else [value]


def _as_list(history: Any) -> list:
    """In a cell, a history is JSON or else a turn on each line."""
    if not isinstance(history, str):
        return _listed(history)
    if not history.startswith("["):
        return history.splitlines()
    try:
        turns = json.loads(history)
    except (ValueError, RecursionError):
        raise FieldError("`history` starts like a JSON list, but is not one") from None
    if is_too_deep(turns):
        raise FieldError(f"`history` is nested over {MOST_LEVELS} levels deep")
    return turns


def _turns(history: list) -> Iterator[tuple[str, str]]:
    """Turns are messages, pairs of a question and an answer, or texts that end with a reply."""
    for at, turn in enumerate(history):
        if not isinstance(turn, dict | list):
            pairs = [("assistant" if (len(history) - at) % 2 else "user", turn)]
        elif isinstance(turn, list) and len(turn) == 2:
            pairs = [("user", turn[0]), ("assistant", turn[1])]
        elif "question" in turn:
            pairs = [("user", look_up(turn, "question")), ("assistant", look_up(turn, "answer"))]
        elif speaker := _first_of(turn, "role", "speaker", "from"):
            role = "assistant" if str(speaker).lower() in _ASSISTANTS else "user"
            pairs = [(role, _first_of(turn, "content", "text", "value", "utterance"))]
        else:
            raise FieldError(
                "a turn of `history` needs `role` and `content`, or `question` and `answer`"
            )
        yield from ((role, text) for role, said in pairs for text in texts_of(said, "history")[:1])


def _first_of(turn: Any, *names: str) -> Any:
    return next(filter(None, (look_up(turn, name) for name in names)), None)


def hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
