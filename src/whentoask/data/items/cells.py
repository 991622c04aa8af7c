"""What a cell or a JSON value holds: texts, earlier turns, or a whole chat."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from whentoask.data.rows import MOST_LEVELS, decoded, is_too_deep, look_up
from whentoask.data.sheets import as_heading
from whentoask.models.interface import Chat, say

Turn = tuple[str, str]  # a role, and what it said
SPEAKER, SAID = ("role", "speaker", "from"), ("content", "text", "value", "utterance")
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
    pass


class Dialogue(NamedTuple):
    """A chat up to the user's last turn."""

    system: list[str]
    earlier: list[Turn]
    question: str


def texts_of(value: Any, name: str) -> list[str]:
    """A cell or a JSON value as texts that are not empty."""
    if isinstance(value, str):
        if not value.isprintable() and (found := _UNWRITABLE.search(value)):
            what = "a NUL character" if found[0] == "\0" else "half of a Unicode character"
            raise FieldError(f"`{name}` has {what}")
        return [text] if (text := value.strip()) else []
    if value is None:
        return []
    if isinstance(value, list):
        return [text for part in value for text in texts_of(part, name)]
    if isinstance(value, bytes):
        raise FieldError(f"`{name}` must be text, and not bytes")
    if isinstance(value, dict):
        fields = ", ".join(map(str, value))[:200] or "none"
        raise FieldError(
            f"`{name}` must be text, and not an object. A dotted path picks one of its fields: "
            f"{fields}"
        )
    return texts_of(str(value).lower() if isinstance(value, bool) else str(value), name)


def listed(value: Any) -> list:
    return value if isinstance(value, list) else [value]


def holds_messages(value: Any) -> bool:
    """Whether it is meant as a list of messages, even if they have a fault."""
    try:
        return dialogue_in(value, "") is not None
    except FieldError:
        return True


def dialogue_in(value: Any, name: str) -> Dialogue | None:
    """Read a list of messages, or of one message's parts. Anything else gives None."""
    if isinstance(value, str):
        if not _CHAT_AS_TEXT.match(value):
            return None
        try:
            value = decoded(value)
        except ValueError as error:
            raise FieldError(f"`{name}` looks like a list of messages, but {error}") from None
    messages = listed(value)
    if len(messages) == 1 and isinstance(messages[0], list):
        messages = messages[0]
    if not messages or not all(isinstance(message, dict) for message in messages):
        return None
    if any(_first_of(message, *SPEAKER) and _content(message) for message in messages):
        return _up_to_the_question(messages, name)
    if all(look_up(part, "type") for part in messages) and any(look_up(messages, "text")):
        return Dialogue([], [], _text_of(messages, name))
    return None


def _up_to_the_question(messages: list[dict], name: str) -> Dialogue:
    roles = [_role_of(message, name) for message in messages]
    if "user" not in roles:
        raise FieldError(f"`{name}` has no message from the user")
    end = len(roles) - roles[::-1].index("user")
    *before, (_, question) = (
        (role, _text_of(_content(message), name))
        for role, message in zip(roles[:end], messages, strict=False)
    )
    return Dialogue(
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
    return _first_of(message, *SAID, "parts")


def _is_unspoken(part: Any) -> bool:
    return look_up(part, "type") in _UNSPOKEN_PARTS


def _text_of(content: Any, name: str) -> str:
    """A message's content is a text, or a list of parts."""
    texts = []
    for part in listed(content):
        if not isinstance(part, dict):
            texts += texts_of(part, name)
        elif (text := look_up(part, "text")) is not None:
            texts += texts_of(text, name)
        elif not _is_unspoken(part):
            kind = str(look_up(part, "type") or "unknown")[:40]
            raise FieldError(f"`{name}` has a part of the type {kind!r}. Only text can be read")
    return "\n".join(texts)


def turns_in(history: Any) -> Iterator[Turn]:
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
            said = _first_of(turn, *SAID)
            has_parts = any(isinstance(part, dict) for part in listed(said))
            pairs = [(role, _text_of(said, "history") if has_parts else said)]
        else:
            raise FieldError(
                "a turn of `history` needs `role` and `content`, or `question` and `answer`"
            )
        yield from ((role, text) for role, said in pairs for text in texts_of(said, "history")[:1])


def alternating(said: Iterable[Turn]) -> Chat:
    """The turns as chat templates want them: the user's first, and the assistant's last."""
    turns = [
        say(role, "\n".join(text for _, text in run)) for role, run in groupby(said, itemgetter(0))
    ]
    if turns and turns[0]["role"] == "assistant":
        turns.insert(0, say("user", "Hello."))
    if turns and turns[-1]["role"] == "user":
        turns.append(say("assistant", "Go on."))
    return turns


def _as_list(history: Any) -> list:
    """In a cell, a history is JSON or else a turn on each line."""
    if not isinstance(history, str):
        return listed(history)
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
