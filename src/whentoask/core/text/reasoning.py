"""Take a model's reasoning, channels and special tokens off what it wrote."""

import re

_TAG = "(?:seed:)?think(?:ing)?|thoughts?|reasoning|reflection|scratchpad"
_BAR = r"[|\N{FULLWIDTH VERTICAL LINE}]"
_MARKER = re.compile(
    rf"(?P<opens><(?:{_TAG})>|\[think\]|◁think▷|<\|(?:begin_of_thought|start_thinking)\|>"
    r"|<\|channel\|?>(?:analysis|commentary|thought)?)"
    rf"|(?P<closes></(?:{_TAG})>|\[/think\]|◁/think▷|<\|end_(?:of_thought|thinking)\|>|<channel\|>)"
    rf"|(?P<ends><{_BAR}(?:im_end|eo[tms]\w{{0,9}}|return|call|end(?!_header)[\w▁]{{0,30}}){_BAR}>"
    r"|</s>|<eos>|<end_of_(?:turn|utterance)>|<turn\|>)"
    rf"|<{_BAR}[\w▁]{{1,40}}{_BAR}>|<(?:bos|pad|/?response)>|^<s>"
    r"|\x1b\[[0-9;]{0,20}m",  # a terminal's colours, where a reply was captured from one
    re.IGNORECASE,
)
# OpenAI's Harmony format. A decoder that skips special tokens leaves only the channels' names.
_FINAL_CHANNEL = re.compile(
    r"<\|channel\|>final.{0,40}?<\|message\|>|assistantfinal|^final(?=[A-Z])"
)
_BARE_ANALYSIS = re.compile(r'\s*analysis[A-Z"]')
_HEADER = re.compile(
    r"(?:<\|(?:im_start|start|start_header_id)\|>|<start_of_turn>|<\|turn>)"
    r"(system|user|assistant|model)(?:<\|end_header_id\|>)?\s*"
)


def without_reasoning(text: str) -> str:
    """Return the part of a completion that is meant for the user. One without markers is unchanged.

    Reasoning that is never closed says nothing. A closing tag alone ends reasoning that the chat
    template opened.
    """
    text = _final_channel(_after_the_prompt(text))
    kept: list[str] = []
    start, is_thinking, has_text = 0, False, False
    for marker in _MARKER.finditer(text):
        if not is_thinking:
            kept.append(text[start : marker.start()])
            has_text = has_text or bool(kept[-1].strip())
        start = marker.end()
        if marker["ends"] and has_text and not is_thinking:
            return _joined(kept)
        if marker["closes"] and not is_thinking:
            kept, has_text = [""], False
        if marker["opens"] or marker["closes"]:
            is_thinking = bool(marker["opens"])
    return _joined(kept if is_thinking else [*kept, text[start:]]) if start else text


def is_marker(token: str) -> bool:
    """Whether `without_reasoning` needs this special token, so that a decoder must not skip it."""
    marker = _MARKER.fullmatch(token)
    return bool(marker and (marker["opens"] or marker["closes"])) or token == "<|message|>"


def _after_the_prompt(text: str) -> str:
    """A decoded sequence may start with the turn's header, or with the whole prompt."""
    headers = list(_HEADER.finditer(text))
    if not headers or _MARKER.sub("", text[: headers[0].start()]).strip():
        return text
    own = [header for header in headers if header[1] in ("assistant", "model")]
    return text[own[0 if own[0] is headers[0] else -1].end() :] if own else ""


def _final_channel(text: str) -> str:
    if finals := list(_FINAL_CHANNEL.finditer(text)):
        return text[finals[-1].end() :].lstrip()
    return "" if _BARE_ANALYSIS.match(text) else text


def _joined(pieces: list[str]) -> str:
    """The space with which a reply starts is kept, since it may follow a given opening."""
    text = "".join(pieces).rstrip()
    return text if pieces and pieces[0].strip() else text.lstrip()
