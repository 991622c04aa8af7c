"""The one reading of a model's labelled reply. Chat models write Markdown, and reason first."""

import re
from collections.abc import Sequence

_MARKS = r"[\s*_`\"#>]*"
_BOXED = re.compile(
    r"(?:(?<!\$)\$++|\\[(\[])?(?:(?<!\s)\s++)?\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}\s*(?:\$+|\\[)\]])?"
)
_LATEX = re.compile(r"\\(?:text|mathrm|textbf)\{([^{}]*)\}|\\([%$ ])|\{(,)\}")
_WRAPPED = re.compile(r"([*_]++)(\S(?:.*\S)?)\1(\.?)")
_MINUS = re.compile(
    r"[\N{MINUS SIGN}\N{FULLWIDTH HYPHEN-MINUS}]|(?<![\w%)])[\N{EN DASH}](?=[$.\d])"
)


def labelled(
    text: str, labels: Sequence[str], last_decides: bool = False
) -> tuple[str | None, str]:
    """Return the label, in lower case, under which a reply says its piece, and that piece.

    The last label counts, since reasoning comes first. But unless the `last_decides`, one at the
    very start fixes the kind, since it may be an opening that the model was given.
    """
    pattern = rf"(?<![^\W_])({'|'.join(labels)})[*_`]*\s*:"
    found = list(re.finditer(pattern, text, re.IGNORECASE))
    if found and not last_decides and re.fullmatch(_MARKS, text[: found[0].start()]):
        found = [match for match in found if match[1].lower() == found[0][1].lower()]
    if not found:
        boxed = _BOXED.findall(text)
        return None, _unwrapped(rf"\boxed{{{boxed[-1]}}}" if boxed else text.strip())
    # Emphasis that opens before the label closes either straight after it or at the line's end.
    opened = text[: found[-1].start()].rpartition("\n")[2]
    mark = re.search(r"([*_`]*)(?:final )?$", opened[-20:], re.IGNORECASE)[1]  # type: ignore[index]
    rest = text[found[-1].end() :]
    closed = bool(mark) and (rest.startswith(mark) or found[-1][0].rstrip(" :").endswith(mark))
    lines = (line.strip() for line in rest.removeprefix(mark).splitlines())
    line = next((line for line in lines if re.sub(r"^```\w*$|^\$\$$|^\\\[$", "", line)), "")
    if mark and not closed:
        line = re.sub(rf"{re.escape(mark)}(\.?)$", r"\1", line)
    return found[-1][1].lower(), _unwrapped(line)


def with_plain_signs(text: str) -> str:
    return _MINUS.sub("-", text)


def _unwrapped(text: str) -> str:
    if "\\boxed" in text:
        text = _LATEX.sub(lambda match: "".join(match.groups("")), _BOXED.sub(r"\1", text))
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[2] + wrapped[3]
    # A lone backtick stays, since some reports have one for the rupee sign.
    return re.sub(r"\*\*|^(`+)(.+)\1|`([^`]*)`", r"\2\3", text).strip()
