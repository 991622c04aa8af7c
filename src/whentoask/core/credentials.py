"""API keys and tokens: all are read here, and kept out of all that is shown or stored.

A message names the variable, and never the key.
"""

import json
import logging
import os
import re
from functools import cache
from itertools import groupby
from typing import Any

from whentoask.core.errors import UserError

HUB_TOKEN = "HF_TOKEN"

HIDDEN = "<hidden>"
# A server may cut a key short, or escape some of it. Any piece of this length is hidden.
PIECE = 8
# A shorter key, such as vLLM's "EMPTY", is a word that a model may well write.
SHORTEST_IN_REPLIES = 12
_IN_URL = re.compile(r"(?<=://)[^\s/]+(?=@)")
_QUERY = re.compile(r"(://[^\s?]+\?)[^\s'\"]*[^\s'\".,:)]")
_keys: set[str] = set()


def key_in(variable: str) -> str:
    """Return the key that an environment variable holds, or nothing. From now on it is hidden."""
    hide_in_logs()
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[ -~]*", key):
        fault = "has several lines" if len(key.splitlines()) > 1 else "has an odd character"
        raise UserError(
            f"{variable} {fault}. Set it to the key alone, in plain ASCII and without curly quotes."
        )
    if key:
        _keys.add(key)
    return key


def named(variable: str | None) -> str:
    """Return a variable's name for a message, unless it looks like the secret itself."""
    if re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+|\w{1,19}", variable or ""):
        return str(variable)
    return "the environment variable that its `endpoint` names (by a name, and not by its value)"


def hidden(text: str) -> str:
    """Return a message without the keys that were read, and without what a URL may hold of any."""
    text = _QUERY.sub(rf"\1{HIDDEN}", _IN_URL.sub(HIDDEN, text))
    secret: set[int] = set()
    for key in tuple(_keys):
        size = min(len(key), PIECE)
        pieces = "|".join(re.escape(key[at : at + size]) for at in range(len(key) - size + 1))
        pattern = pieces if size == PIECE else rf"(?<!\w){pieces}(?!\w)"
        for match in re.finditer(f"(?={pattern})", text):
            secret.update(range(match.start(), match.start() + size))
    runs = groupby(enumerate(text), lambda placed: placed[0] in secret)
    return "".join(HIDDEN if is_key else "".join(c for _, c in run) for is_key, run in runs)


def without_key(data: Any, key: str) -> Any:
    """Return a server's JSON without the key. Nothing else in it changes, since it is a result."""
    text, written = json.dumps(data), json.dumps(key)[1:-1]
    if len(key) < SHORTEST_IN_REPLIES or written not in text:
        return data
    return json.loads(text.replace(written, HIDDEN))


@cache
def hide_in_logs() -> None:
    """Have every line that is logged pass through `hidden`, a library's and a traceback's too."""
    usual = logging.getLogRecordFactory()

    def make(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = usual(*arguments, **options)
        try:
            message = record.getMessage()
        except (TypeError, ValueError):  # which logging reports in its own way
            return record
        if (shown := hidden(message)) != message:
            record.msg, record.args = shown, ()
        if record.exc_info:
            record.exc_text = hidden(logging.Formatter().formatException(record.exc_info))
        return record

    logging.setLogRecordFactory(make)
