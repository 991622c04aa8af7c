"""The one reader of replies: whether a model asks or answers, and with which words.

It takes off any reasoning, and then looks for a JSON object, for a label, and last at the wording.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice, takewhile
from typing import Any, NamedTuple

from whentoask.core.text.prose import asks_the_user, is_put_to_the_user
from whentoask.core.text.reasoning import without_reasoning

# The text of a reply that an endpoint's content filter withheld, so that every transcript shows it.
FILTERED = "[FILTERED]"
BETWEEN_ITEMS = " | "  # of an answer that is a list

_ASKING = r"ask|clarify(?:ing[ _]question)?|clarification(?:[ _]question)?"
_LABEL = re.compile(
    rf"(?<![^\W_])(?P<name>{_ASKING}|answer)(?P<closed>[*_`\"\]]{{0,4}})[ \t]{{0,3}}[:\uff1a]"
    rf"|<(?:final_)?(?P<tag>{_ASKING}|answer)>"
    rf"|^[#*\[ ]{{1,8}}(?:final )?(?P<heading>{_ASKING}|answer)[*\]]{{0,3}}(?=[ \t]*\r?\n)"
    r"|\b(?:the|my) (?:final |correct )?answer is\b:?"
    r"(?! (?:not|differ|depend|unclear|ambiguous|based|from|found|given|taken|derived|stated))",
    re.IGNORECASE | re.MULTILINE,
)
_OPENS_A_SENTENCE = re.compile(
    r"(?:^|[.!?\n。])[\s*_`\"#>•\[-]*(?:(?:my|the) )?(?:final |short )?$", re.IGNORECASE
)
_MARKS = re.compile(r"[\s*_`\"#>]*")
_PLACEHOLDER = r"\W*(?:n/?a|none|null|nothing|unknown|not (?:applicable|needed|necessary))?\W*$"
_NO_QUESTION = re.compile(
    rf"{_PLACEHOLDER}|\W*(?:there(?: is|'s) )?"
    r"(?:(?:no|none|n/a|false)\W*(?:[.,-]|$)|(?:no|none|nothing)\b.{0,20}(?:clarif|question|need))"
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
_CLOSING_TAG = re.compile(rf"</(?:{_ASKING}|(?:final_)?answer)>", re.IGNORECASE)
_USERS_PART = re.compile(r"\n(?:Question|User|Human):")
_FENCE = re.compile(r"```\w*|\$\$|\\\[")
_BULLET = re.compile(r"^(?:[-*•]|\d{1,2}[.)])\s+")
_FIELD = re.compile(r"[^:.?]{1,40}: \S")  # such as "2019: 7", in a list without bullets
_OBJECT = re.compile(r'\{\s*"')
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
MOST_OBJECTS = 20  # that are tried in one reply

# The keys under which models put each part of a reply in JSON.
_QUESTION_KEYS = re.compile(rf"(?:{_ASKING}|question_to_ask)s?")
_ANSWER_KEYS = re.compile("(?:final_?)?answer")
_TEXT_KEYS = re.compile(
    "content|text|response|message|reply|output|result|(?:follow_?up_)?question"
)
_ACTION_KEYS = re.compile("(?:response_)?type|action|decision|intent|name")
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
        """Whether it has a label, in any spelling that we read, and something after it."""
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
    text = without_reasoning(text).strip()
    if text == FILTERED:
        return UNREADABLE
    fields, around = object_in(text)
    if fields and not any(label.stands_out for label in _labels(around)):
        reply = _of_object(fields)
        if reply.body or not around:
            return reply
    if _LABEL.match(text):
        text = _USERS_PART.split(text, maxsplit=1)[0].rstrip()  # a model may write that too
    labels = list(_labels(text))
    if proper := [label for label in labels if label.stands_out]:
        return _of_labels(text, proper, last_decides)
    if labels and not is_put_to_the_user(text[: labels[-1].start]):
        rest = text[labels[-1].end :]
        if piece := _piece(text, labels[-1], len(text)):
            asks = asks_the_user(rest)
            return Reply(asks, _unwrapped(rest.strip()) if asks else piece, labelled=False)
    return _of_prose(text)


def object_in(text: str) -> tuple[dict[str, Any], str]:
    """Return a reply's last JSON object, if it has one, and the text around that."""
    fields: dict[str, Any] = {}
    around, end = text, 0
    for start in islice(_OBJECT.finditer(text), MOST_OBJECTS):
        with suppress(ValueError, RecursionError):
            if start.start() >= end:
                fields, end = _DECODER.raw_decode(text, start.start())
                around = re.sub(r"```\w*", "", f"{text[: start.start()]}\n{text[end:]}").strip()
    snake = (re.sub(r"[\s-]|(?<=[a-z])(?=[A-Z])", "_", key).lower() for key in fields)
    return dict(zip(snake, fields.values(), strict=True)), around


def _of_object(fields: dict[str, Any]) -> Reply:
    if isinstance(arguments := fields.get("arguments"), dict):  # a call, such as of `ask_user`
        fields = fields | {"text": list(arguments.values())}

    def first(keys: re.Pattern[str], kinds: Any = str | list) -> Any:
        given = (value for key, value in fields.items() if keys.fullmatch(key))
        return next((one for one in given if isinstance(one, kinds) and one not in ("", [])), None)

    question, text = _as_text(first(_QUESTION_KEYS), " "), _as_text(first(_TEXT_KEYS), " ")
    answer = _as_text(first(_ANSWER_KEYS, str | list | bool), BETWEEN_ITEMS)
    action, asks = _as_text(first(_ACTION_KEYS), " ").lower(), first(_FLAG_KEYS, bool)
    if re.match(f"(?:request_|needs?_)?(?:{_ASKING}|question$)|answer|respond", action):
        asks = not action.startswith(("answer", "respond"))
    if _denies(question) or (answer and asks is None and not asks_the_user(question)):
        question = ""
    if asks is None and not question and answer.lower().startswith(("clarify:", "answer:")):
        text, answer = answer, ""
    if asks is None and (question or answer):
        asks = bool(question)
    if asks is None:
        return read_reply(text)._replace(labelled=False) if "{" not in text else _of_prose(text)
    body = question or text if asks else answer or ("" if text == fields.get("question") else text)
    return Reply(asks or is_put_to_the_user(body), body, labelled=False)


def _as_text(value: Any, between: str) -> str:
    parts = value if isinstance(value, list) else [value]
    text = between.join(str(part).strip() for part in parts if isinstance(part, str | bool))
    return text.encode(errors="replace").decode()  # an escape may give half a character


def _labels(text: str) -> Iterator[_Label]:
    for match in _LABEL.finditer(text):
        name = match["name"] or match["tag"] or match["heading"] or "answer"
        before = text[max(match.start() - 40, 0) : match.start()]
        is_key = match["closed"] == '"'  # of a JSON object that was cut off
        opens = bool(_OPENS_A_SENTENCE.search(before))
        is_quoted = before.endswith(('"', "'", "“")) and not is_key
        if is_quoted and (not opens or text.startswith(('"', "”"), match.end())):
            continue
        stands_out = bool(match["tag"] or match["heading"])
        if match["name"]:
            stands_out = opens or is_key or name[0].isupper()
        if name.lower() == "clarification":  # which may just as well introduce a remark
            stands_out = stands_out and asks_the_user(text[match.end() : match.end() + 500])
        yield _Label(name.lower() != "answer", match.start(), match.end(), stands_out)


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
    label, piece = meant[-1], pieces[meant[-1]]
    # A model that is trained to reason puts whatever it says in <answer>.
    is_a_wrapper = text.startswith("<", label.start) and is_put_to_the_user(piece)
    return Reply(label.asks or is_a_wrapper, piece, labelled=True)


def _denies(question: str) -> bool:
    return bool(_NO_QUESTION.match(question)) and not asks_the_user(question)


def _piece(text: str, label: _Label, end: int) -> str:
    """Return the first line after a label, or the list that starts there, without its markup."""
    written, rest = text[label.start : label.end], text[label.end : end]
    rest = _CLOSING_TAG.split(rest, maxsplit=1)[0]
    # Emphasis that opens before the label closes either straight after it or at the line's end.
    opened = text[max(label.start - 20, 0) : label.start].rpartition("\n")[2]
    mark = re.search(r"([*_`]*)(?:final |short )?$", opened, re.IGNORECASE)[1]  # type: ignore[index]
    closed = bool(mark) and (rest.startswith(mark) or written[:-1].rstrip().endswith(mark))
    lines = [line.strip() for line in rest.removeprefix(mark).splitlines()]
    line, *later = [line for line in lines if line and not _FENCE.fullmatch(line)] or [""]
    if line.endswith(":") and later:  # it only leads up to what follows
        lead, body = [line], later
    else:
        lead, body = [], [] if lines and lines[0] else [line, *later]  # "5. " here is no bullet
    items = [_BULLET.sub("", item) for item in takewhile(_BULLET.match, body)]
    items = items or list(takewhile(_FIELD.match, body)) or (body[:1] if lead else [])
    if items:
        items = list(map(_unwrapped, items))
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
    return re.sub(r"(?<!\d)\*\*|\*\*(?!\d)|^(`{1,3}+)(.+)\1|`([^`]*)`", r"\2\3", text).strip()
