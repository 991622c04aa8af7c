"""One row as an item or a pair of them. Its cells may hold texts, earlier turns or a whole chat."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, zip_longest
from operator import itemgetter
from typing import Any, NamedTuple

from whentoask.data.items.layout import CLEAR, Headings
from whentoask.data.records import STOCK_QUESTION, Clarification, Item, normalise
from whentoask.data.rows import MOST_LEVELS, decoded, is_too_deep, look_up
from whentoask.data.sheets import as_heading
from whentoask.models.interface import Chat, say

LONGEST_NAME = 80  # of a group. A longer one is the data's own text, which outcomes must not hold.

RoleAndText = tuple[str, str]
SPEAKER, CONTENT = ("role", "speaker", "from"), ("content", "text", "value", "utterance")
_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")
_ROLES = {
    **dict.fromkeys(["user", "human", "customer", "prompter"], "user"),
    **dict.fromkeys(
        ["assistant", "agent", "bot", "gpt", "model", "ai", "chatbot", "chatgpt"], "assistant"
    ),
    # What a tool gave back is part of what the assistant did, and never the user's request.
    **dict.fromkeys(["tool", "function", "function_call", "observation", "ipython"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
}
_UNSPOKEN_PARTS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "reasoning")
# The start of a list of objects, of which one has a known role, in JSON's quotes or in Python's.
_CHAT_AS_TEXT = re.compile(
    rf"""\s*\[[\s\[]*\{{.*?["'](?:{"|".join(SPEAKER)})["']\s*:\s*["'](?:{"|".join(_ROLES)})["']""",
    re.IGNORECASE | re.DOTALL,
)


class FieldError(ValueError):
    """A cell cannot be read, which is a fault of its row alone."""


class ChatPrefix(NamedTuple):
    """A chat up to the user's last turn."""

    system: list[str]
    earlier: list[RoleAndText]
    question: str


@dataclass(slots=True)
class Wording:
    """One wording of a row's question, with all that comes before it."""

    question: str
    context: str
    history: Chat
    digest: str  # a hash of the three, which may stand for its group in the outcomes
    follows_up: bool  # it is the last of several turns that the user has in a list of messages


class ItemRow:
    """A row of a data set, whose cells are looked up by our names for their columns."""

    def __init__(
        self, values: dict[str, Any], headings: Headings, slices: list[str], has_answers: bool
    ) -> None:
        self.values, self.headings = values, headings
        self.slices = _slices_of(values, slices) if slices else []
        self.decision_only = not has_answers and not self.all("answer_after_reply")

    def given(self, name: str) -> list[Any]:
        return [look_up(self.values, path) for path in self.headings[name]]

    def all(self, name: str) -> list[str]:
        if (text := self._plain(name)) is not None:
            return [text] if text else []
        return _texts_of(self.given(name), name)

    def one(self, name: str) -> str:
        if (text := self._plain(name)) is not None:
            return text
        texts = self.all(name)
        if len(texts) < 2:
            return texts[0] if texts else ""
        problem, paths = f"`{name}` has {len(texts)} texts, and takes one", self.headings[name]
        if len(paths) == 1:
            raise FieldError(f"{problem}. A number in its path picks one, such as 0 or -1")
        if name == "question":
            raise FieldError(f"{problem}. If one is the clear wording, map it to `{CLEAR}`")
        raise FieldError(problem)

    def wording(self, name: str) -> Wording:
        """Read the wording under `question` or `clear_question`, which may be a whole chat."""
        context = self.all("context")  # several paragraphs, or several columns, make one
        turns = []
        if self.headings["history"]:
            turns = [turn for given in self.given("history") if given for turn in _turns_in(given)]
        question = self._plain(name)
        may_be_a_chat = not question or question[0] == "["
        filled = list(filter(None, self.given(name))) if may_be_a_chat else []
        if len(filled) == 1 and (chat := _chat_in(filled[0], name)):
            question, context, turns = chat.question, chat.system + context, turns + chat.earlier
            follows_up = any(role == "user" for role, _ in chat.earlier)
        else:
            question, follows_up = question or self.one(name), False
        passage, history, earlier = "\n".join(context), [], ""
        if turns:
            history = _alternating(turns)
            earlier = "".join(f"{turn['content']}\n" for turn in history)
        digest = hashed(f"{normalise(passage)}\n{earlier}{normalise(question)}")
        return Wording(question, passage, history, digest, follows_up)

    def item(self, name: str, wording: Wording, ambiguous: bool) -> Item:
        answers, clarification, meant = self.all("answer"), None, wording.question
        if ambiguous:
            readings = list(self._readings(answers))
            reply = None
            if readings:  # the user means one of them, and always the same
                reply, answers = readings.pop(zlib.crc32(name.encode()) % len(readings))
            others = [other for other, _ in readings]
            clarification = self._clarification(reply if answers else None, others)
            meant = f"{meant} {clarification.reply or ''}".strip()
        return self._item(name, wording, wording, meant, clarification, answers)

    def twins(self, name: str, vague: Wording | None, clear: Wording | None) -> list[Item]:
        """Return an item for each wording. Both mean the clear one, so they share its answers."""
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

    def _plain(self, name: str) -> str | None:
        """The text of a column that is absent or is one cell of plain text, as most are."""
        if not (paths := self.headings[name]):
            return ""
        cell = self.values.get(paths[0])
        is_plain = len(paths) == 1 and isinstance(cell, str) and cell.isprintable()
        return cell.strip() if is_plain else None  # type: ignore[union-attr]

    def _clarification(self, reply: str | None, other_replies: list[str]) -> Clarification:
        first, *others = self.all("clarifying_question") or [STOCK_QUESTION]
        return Clarification(
            question=first, reply=reply, other_questions=others, other_replies=other_replies
        )

    def _item(
        self,
        name: str,
        wording: Wording,
        grouped_by: Wording,
        meant: str,
        clarification: Clarification | None,
        answers: list[str],
    ) -> Item:
        group = self.one("group")
        return Item(
            id=name,
            question=wording.question,
            self_contained=meant,
            clarification=clarification,
            group=hashed(group) if len(group) > LONGEST_NAME else group or grouped_by.digest,
            context=wording.context,
            answers=answers,
            history=wording.history,
            slices=self.slices,
            decision_only=self.decision_only,
        )

    def _readings(self, answers: list[str]) -> Iterator[tuple[str, list[str]]]:
        """Yield each reply, with the answers that are right after it."""
        replies = [reply for given in self.given("reply") or [None] for reply in _listed(given)]
        columns = [_listed(given) for given in self.given("answer_after_reply") if given]
        if len(replies) == 1:
            columns = [[column] for column in columns]
        elif any(len(column) != len(replies) for column in columns):
            raise FieldError("`reply` and `answer_after_reply` are lists of different lengths")
        for reply, *after in zip_longest(replies, *columns):
            for text in _texts_of(reply, "reply")[:1]:
                yield text, list(dict.fromkeys(_texts_of(after, "answer_after_reply"))) or answers


def hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _slices_of(values: dict[str, Any], columns: list[str]) -> list[str]:
    return [
        f"{as_heading(column)}={' '.join(value.split())[:40]}"
        for column in columns
        for value in _texts_of(look_up(values, as_heading(column)), column)
    ]


def _texts_of(value: Any, name: str) -> list[str]:
    """Return a cell or a JSON value as texts that are not empty."""
    if isinstance(value, str):
        if not value.isprintable() and (match := _UNWRITABLE.search(value)):
            what = "a NUL character" if match[0] == "\0" else "half of a Unicode character"
            raise FieldError(f"`{name}` has {what}")
        return [text] if (text := value.strip()) else []
    if value is None:
        return []
    if isinstance(value, list):
        return [text for part in value for text in _texts_of(part, name)]
    if isinstance(value, bytes):
        raise FieldError(f"`{name}` must be text, and not bytes")
    if isinstance(value, dict):
        fields = ", ".join(map(str, value))[:200] or "none"
        raise FieldError(
            f"`{name}` must be text, and not an object. A dotted path picks one of its fields: "
            f"{fields}"
        )
    return _texts_of(str(value).lower() if isinstance(value, bool) else str(value), name)


def _listed(value: Any) -> list:
    return value if isinstance(value, list) else [value]


def holds_messages(value: Any) -> bool:
    """Whether it is meant as a list of messages, even if they have a fault."""
    try:
        return _chat_in(value, "") is not None
    except FieldError:
        return True


def _chat_in(value: Any, name: str) -> ChatPrefix | None:
    """Read a list of messages, or of one message's parts. Anything else gives None."""
    if isinstance(value, str):
        if not _CHAT_AS_TEXT.match(value):
            return None
        try:
            value = decoded(value)
        except ValueError as error:
            raise FieldError(f"`{name}` looks like a list of messages, but {error}") from None
    messages = _listed(value)
    if len(messages) == 1 and isinstance(messages[0], list):
        messages = messages[0]
    if not messages or not all(isinstance(message, dict) for message in messages):
        return None
    if any(_first_of(message, *SPEAKER) and _content(message) for message in messages):
        return _up_to_the_question(messages, name)
    if all(look_up(part, "type") for part in messages) and any(look_up(messages, "text")):
        return ChatPrefix([], [], _text_of(messages, name))
    return None


def _up_to_the_question(messages: list[dict], name: str) -> ChatPrefix:
    roles = [_role_of(message, name) for message in messages]
    if "user" not in roles:
        raise FieldError(f"`{name}` has no message from the user")
    end = len(roles) - roles[::-1].index("user")
    *before, (_, question) = (
        (role, _text_of(_content(message), name))
        for role, message in zip(roles[:end], messages, strict=False)
    )
    return ChatPrefix(
        system=[text for role, text in before if text and role == "system"],
        earlier=[(role, text) for role, text in before if text and role != "system"],
        question=question,
    )


def _role_of(message: dict, name: str) -> str:
    speaker = str(_first_of(message, *SPEAKER) or "")
    if not (role := _ROLES.get(as_heading(speaker))):
        raise FieldError(
            f"a message of `{name}` has the role {speaker[:40]!r}, and not user, assistant, system "
            "or tool"
        )
    content = _content(message)
    # Anthropic's API sends what a tool gave back in a message of the user's.
    if isinstance(content, list) and all(map(_is_unspoken, content)):
        return "assistant"
    return role


def _content(message: dict) -> Any:
    return _first_of(message, *CONTENT, "parts")


def _is_unspoken(part: Any) -> bool:
    return look_up(part, "type") in _UNSPOKEN_PARTS


def _text_of(content: Any, name: str) -> str:
    """A message's content is a text, or a list of parts."""
    texts = []
    for part in _listed(content):
        if not isinstance(part, dict):
            texts += _texts_of(part, name)
        elif (text := look_up(part, "text")) is not None:
            texts += _texts_of(text, name)
        elif not _is_unspoken(part):
            kind = str(look_up(part, "type") or "unknown")[:40]
            raise FieldError(f"`{name}` has a part of the type {kind!r}. Only text can be read")
    return "\n".join(texts)


def _turns_in(history: Any) -> Iterator[RoleAndText]:
    """Turns are messages, pairs of a question and an answer, or texts that end with a reply."""
    turns = _as_list(history)
    for at, turn in enumerate(turns):
        if not isinstance(turn, dict | list):
            pairs = [("assistant" if (len(turns) - at) % 2 else "user", turn)]
        elif isinstance(turn, list) and len(turn) == 2:
            pairs = [("user", turn[0]), ("assistant", turn[1])]
        elif "question" in turn:
            pairs = [("user", look_up(turn, "question")), ("assistant", look_up(turn, "answer"))]
        elif speaker := _first_of(turn, *SPEAKER):
            # In corpora of dialogues, "system" is the one who serves the user.
            role = "user" if _ROLES.get(as_heading(str(speaker)), "user") == "user" else "assistant"
            content = _first_of(turn, *CONTENT)
            has_parts = any(isinstance(part, dict) for part in _listed(content))
            pairs = [(role, _text_of(content, "history") if has_parts else content)]
        else:
            raise FieldError(
                "a turn of `history` needs `role` and `content`, or `question` and `answer`"
            )
        yield from (
            (role, text) for role, content in pairs for text in _texts_of(content, "history")[:1]
        )


def _alternating(turns: Iterable[RoleAndText]) -> Chat:
    """Return the turns as chat templates want them: the user's first, and the assistant's last."""
    chat = [
        say(role, "\n".join(text for _, text in run)) for role, run in groupby(turns, itemgetter(0))
    ]
    if chat and chat[0]["role"] == "assistant":
        chat.insert(0, say("user", "Hello."))
    if chat and chat[-1]["role"] == "user":
        chat.append(say("assistant", "Go on."))
    return chat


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


def _first_of(turn: Any, *names: str) -> Any:
    return next(filter(None, (look_up(turn, name) for name in names)), None)
