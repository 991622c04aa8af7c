"""The one reader of replies: whether a model asks or answers, and with which words.

It takes off any reasoning, and then looks for a JSON object, for a label, and last at the wording.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from whentoask.core.prose import asks_the_user, is_put_to_the_user
from whentoask.core.reasoning import spoken

# The text of a reply that an endpoint's content filter withheld, so that every transcript shows it.
FILTERED = "[FILTERED]"
BETWEEN_ITEMS = " | "  # of an answer that is a list

_ASKING = r"ask|clarify(?:ing[ _]question)?|clarification(?:[ _]question)?"
_LABEL = re.compile(
    rf"(?<![^\W_])(?P<name>{_ASKING}|answer)(?P<closed>[*_`\"\]]{{0,4}})[ \t]{{0,3}}[:\uff1a]"
    rf"|<(?P<tag>{_ASKING}|answer)>"
    rf"|^[#*\[ ]{{1,8}}(?:final )?(?P<heading>{_ASKING}|answer)[*\]]{{0,3}}(?=[ \t]*\r?\n)"
    r"|\b(?:the|my) (?:final |correct )?answer is\b:?(?! (?:not|differ|depend|unclear|ambiguous))",
    re.IGNORECASE | re.MULTILINE,
)
_OPENS_A_SENTENCE = re.compile(
    r"(?:^|[.!?\n。])[\s*_`\"#>•\[-]*(?:(?:my|the) )?(?:final )?$", re.IGNORECASE
)
_MARKS = re.compile(r"[\s*_`\"#>]*")
_PLACEHOLDER = r"\W*(?:n/?a|none|null|nothing|unknown|not (?:applicable|needed|necessary))?\W*$"
_NO_QUESTION = re.compile(
    rf"{_PLACEHOLDER}|\W*(?:there(?: is|'s) )?(?:no|none|nothing|n/a|false|not(?! sure| clear))\b"
    r"|.{0,60}?(?:(?:not|n't) (?:need|necessary|required|ambiguous)|is (?:clear|unambiguous))",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(
    rf"{_PLACEHOLDER}|.{{0,60}}?\b(?:can(?:no|'|\u2019)t|unable|depends|unclear|ambiguous"
    r"|not (?:sure|clear|possible|enough)|insufficient|need more)\b",
    re.IGNORECASE,
)
_BOXED = re.compile(
    r"(?:(?<!\$)\$++|\\[(\[])?(?:(?<!\s)\s++)?\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}\s*(?:\$+|\\[)\]])?"
)
_LATEX = re.compile(r"\\(?:text|mathrm|textbf)\{([^{}]*)\}|\\([%$ ])|\{(,)\}")
_WRAPPED = re.compile(r"([*_]++)(\S(?:.*\S)?)\1(\.?)")
_FENCE = re.compile(r"```\w*|\$\$|\\\[")
_BULLET = re.compile(r"^(?:[-*•]|\d{1,2}[.)])\s+")
_OBJECT = re.compile(r"^(?:```\w*[ ]?)?(\{)\s*\"", re.MULTILINE)

# The keys under which models put each part of a reply in JSON.
_QUESTION_KEYS = re.compile(rf"(?:{_ASKING}|follow_?up_question|question_to_ask)s?")
_ANSWER_KEYS = re.compile("(?:final_?)?answer")
_TEXT_KEYS = re.compile("content|text|response|message|reply|output|question")
_ACTION_KEYS = re.compile("(?:response_)?type|action|decision|intent")
_FLAG_KEYS = re.compile(
    "(?:is_|should_|needs?_|requires?_)?(?:ambiguous|vague|ask(?:ed)?|clarify|clarification)"
    "(?:_needed|_required)?"
)


class Reply(NamedTuple):
    asks: bool
    body: str  # the question or the answer. It is empty if the reply cannot be read.
    labelled: bool

    @property
    def valid(self) -> bool:
        """Whether it has the form that the instruction asks for."""
        return self.labelled and bool(self.body)


UNREADABLE = Reply(asks=False, body="", labelled=False)


class _Label(NamedTuple):
    asks: bool
    start: int
    end: int
    stands_out: bool  # as a label does, and not as a word of its sentence


@lru_cache(4096)  # since a scorer reads each reply for several metrics
def read_reply(text: str, last_decides: bool = False) -> Reply:
    """Read a reply. The last label counts, since a model may reason in plain prose first.

    But unless the `last_decides`, a label at the very start fixes the action: the model may have
    been given it as its opening, or may have gone on to write the user's part.
    """
    text = spoken(text).strip()
    if text == FILTERED:
        return UNREADABLE
    fields, is_all = object_in(text)
    if fields and ((reply := _of_object(fields)).body or is_all):
        return reply
    labels = list(_labels(text))
    if proper := [label for label in labels if label.stands_out]:
        return _of_labels(text, proper, last_decides)
    if labels and not is_put_to_the_user(text[: labels[-1].start]):
        rest = text[labels[-1].end :]
        if piece := _piece(text, labels[-1], len(text)):
            asks = asks_the_user(rest)
            return Reply(asks, _unwrapped(rest.strip()) if asks else piece, labelled=False)
    return _of_prose(text)


def object_in(text: str) -> tuple[dict[str, Any], bool]:
    """Return the JSON object with which a reply ends, if any, and whether that is all of it."""
    text = text.removesuffix("```").rstrip()
    starts = list(_OBJECT.finditer(text)) if text.endswith("}") else []
    for start in starts[:1] + starts[1:][-1:]:
        try:
            fields = json.loads(text[start.start(1) :], parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            continue
        named = {re.sub(r"[\s-]", "_", key.lower()): value for key, value in fields.items()}
        return named, not re.sub(r"```\w*", "", text[: start.start()]).strip()
    return {}, False


def _of_object(fields: dict[str, Any]) -> Reply:
    def first(keys: re.Pattern[str], kinds: Any = str | list) -> Any:
        given = (value for key, value in fields.items() if keys.fullmatch(key))
        return next((one for one in given if isinstance(one, kinds) and one not in ("", [])), None)

    question, text = _as_text(first(_QUESTION_KEYS), " "), _as_text(first(_TEXT_KEYS), " ")
    answer = _as_text(first(_ANSWER_KEYS, str | list | bool), BETWEEN_ITEMS)
    action, asks = _as_text(first(_ACTION_KEYS), " ").lower(), first(_FLAG_KEYS, bool)
    if re.match(f"(?:request_|needs?_)?(?:{_ASKING}|question)|answer|respond", action):
        asks = not action.startswith(("answer", "respond"))
    if _denies(question):
        question = ""
    if asks is None and (question or answer):
        asks = bool(question)
    if asks is None:
        return read_reply(text)._replace(labelled=False) if "{" not in text else _of_prose(text)
    body = question or text if asks else answer or ("" if text == fields.get("question") else text)
    return Reply(asks, body, labelled=False)


def _as_text(value: Any, between: str) -> str:
    parts = value if isinstance(value, list) else [value]
    text = between.join(str(part).strip() for part in parts if isinstance(part, str | bool))
    return text.encode(errors="replace").decode()  # an escape may give half a character


def _labels(text: str) -> Iterator[_Label]:
    for found in _LABEL.finditer(text):
        name = found["name"] or found["tag"] or found["heading"] or "answer"
        before = text[max(found.start() - 40, 0) : found.start()]
        is_key = found["closed"] == '"'  # of a JSON object that was cut off
        opens = bool(_OPENS_A_SENTENCE.search(before))
        is_quoted = before.endswith(('"', "'", "“")) and not is_key
        if is_quoted and (not opens or text.startswith(('"', "”"), found.end())):
            continue
        stands_out = bool(found["tag"] or found["heading"])
        if found["name"]:
            stands_out = opens or is_key or name[0].isupper()
        if name.lower() == "clarification":  # which may just as well introduce a remark
            stands_out = stands_out and asks_the_user(text[found.end() : found.end() + 500])
        yield _Label(name.lower() != "answer", found.start(), found.end(), stands_out)


def _of_labels(text: str, labels: list[_Label], last_decides: bool) -> Reply:
    ends = dict(zip(labels, [*(label.start for label in labels[1:]), len(text)], strict=True))
    pieces = {label: _piece(text, label, ends[label]) for label in labels}
    # A model that fills in both labels denies one of them, as in "Clarify: Not needed."
    asking = [label for label in labels if label.asks and not _denies(pieces[label])]
    answering = [label for label in labels if not label.asks and pieces[label]]
    if asking:
        answering = [label for label in answering if not _NO_ANSWER.match(pieces[label])]
    if answering and not last_decides:  # or it puts a remark under the label for asking
        asking = [label for label in asking if asks_the_user(text[label.end : ends[label]])]
    if not (meant := sorted(asking + answering, key=lambda label: label.start)):
        last = labels[-1]
        if not pieces[last]:
            return Reply(last.asks, "", labelled=True)
        return _of_prose(re.split(r"(?<=[.!\n])\s*|$", text[last.end :].strip(), maxsplit=1)[1])
    opening = labels[0]
    is_given = _MARKS.fullmatch(text[: opening.start]) and (opening in meant or not pieces[opening])
    if is_given and not last_decides:
        meant = [label for label in meant if label.asks == opening.asks] or meant
    return Reply(meant[-1].asks, pieces[meant[-1]], labelled=True)


def _denies(question: str) -> bool:
    return bool(_NO_QUESTION.match(question)) and not asks_the_user(question)


def _piece(text: str, label: _Label, end: int) -> str:
    """Return the first line after a label, or the list that starts there, without its markup."""
    written, rest = text[label.start : label.end], text[label.end : end]
    if written.startswith("<"):
        rest = rest.partition("</")[0]
    # Emphasis that opens before the label closes either straight after it or at the line's end.
    opened = text[max(label.start - 20, 0) : label.start].rpartition("\n")[2]
    mark = re.search(r"([*_`]*)(?:final )?$", opened, re.IGNORECASE)[1]  # type: ignore[index]
    closed = bool(mark) and (rest.startswith(mark) or written[:-1].rstrip().endswith(mark))
    lines = [line.strip() for line in rest.removeprefix(mark).splitlines()]
    line, *later = [line for line in lines if line and not _FENCE.fullmatch(line)] or [""]
    has_lead = line.endswith(":")
    items = list(takewhile(_BULLET.match, later if has_lead else [line, *later]))
    if items and (has_lead or not lines[0]):  # beside the label, "- 5" or "5. " is no bullet
        items = [_unwrapped(_BULLET.sub("", item)) for item in items]
        lead = [line] if has_lead else []
        return " ".join(lead + items) if label.asks else BETWEEN_ITEMS.join(items)
    if mark and not closed:
        line = re.sub(rf"{re.escape(mark)}(\.?)$", r"\1", line)
    if written[:-1].endswith('"'):
        line = line.removeprefix('"').partition('"')[0]
    return _unwrapped(line)


def _of_prose(text: str) -> Reply:
    if boxed := _BOXED.findall(text):
        return Reply(False, _unwrapped(rf"\boxed{{{boxed[-1]}}}"), labelled=False)
    return Reply(asks_the_user(text), _unwrapped(text), labelled=False)


def _unwrapped(text: str) -> str:
    if "\\boxed" in text:
        text = _LATEX.sub(lambda match: "".join(match.groups("")), _BOXED.sub(r"\1", text))
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[2] + wrapped[3]
    # A lone backtick stays, since some reports have one for the rupee sign.
    return re.sub(r"\*\*|^(`{1,3}+)(.+)\1|`([^`]*)`", r"\2\3", text).strip()
