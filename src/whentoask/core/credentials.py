"""API keys and tokens, which are all read here. A message names the variable, and never the key."""

import os
import re

from whentoask.core import redaction
from whentoask.core.errors import UserError

HUB_TOKEN = "HF_TOKEN"


def key_in(variable: str) -> str:
    """Return the key that an environment variable holds, or nothing. From now on it is hidden."""
    redaction.hide_in_logs()
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[ -~]*", key):
        fault = "has several lines" if len(key.splitlines()) > 1 else "has an odd character"
        raise UserError(
            f"{variable} {fault}. Set it to the key alone, in plain ASCII and without curly quotes."
        )
    if key:
        redaction.hide(key)
    return key


def named(variable: str | None) -> str:
    """Return a variable's name for a message, unless it looks like the secret itself."""
    if re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+|\w{1,19}", variable or ""):
        return str(variable)
    return "the environment variable that its `endpoint` names (by a name, and not by its value)"
