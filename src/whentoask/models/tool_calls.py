"""Tool calls in plain text, so that a model needs no chat template that knows of them."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from whentoask.models.interface import Chat, Completion, LanguageModel, Sampling, ToolCall, say

_HOW = (
    "To use a tool, reply with nothing but "
    '<tool_call>{"name": its name, "arguments": an object}</tool_call>. These are the tools:'
)
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|$)", re.DOTALL)

# A fixed request, whose reply shows whether a server parses calls.
PROBE_TOOL = "read_the_clock"
PROBE_CHAT = [say("system", "You can use tools."), say("user", f"Call {PROBE_TOOL} now.")]
_PROBE_FUNCTION = {
    "name": PROBE_TOOL,
    "description": "Get the current time.",
    "parameters": {"type": "object", "properties": {}},
}
PROBE_SAMPLING = Sampling(200, tools=[{"type": "function", "function": _PROBE_FUNCTION}])
_PROBE_AS_JSON = re.compile(rf'"name"\s*:\s*"{PROBE_TOOL}"')


def generate_in_words(
    model: LanguageModel, chats: Sequence[Chat], sampling: Sampling
) -> list[Completion]:
    plain = [in_words(chat, sampling.tools) for chat in chats]
    return list(map(with_call, model.generate(plain, replace(sampling, tools=()))))


def in_words(chat: Chat, tools: Sequence[dict[str, Any]]) -> Chat:
    """Rewrite a chat in OpenAI's format, which opens with a system message, as text alone."""
    schemas = (json.dumps(tool["function"], separators=(",", ":")) for tool in tools)
    return [say("system", "\n".join([chat[0]["content"], _HOW, *schemas])), *map(_plain, chat[1:])]


def with_call(completion: Completion) -> Completion:
    """Read the first call of the text, unless a server has already read one.

    vLLM leaves all of a reply's calls in its text if any of them is malformed.
    """
    if completion.call or not (calls := _written(completion.text)):
        return completion
    return completion.model_copy(update={"call": calls[0]})


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    """Return the call's arguments, or None unless they are a JSON object in valid Unicode."""
    try:
        arguments = json.loads(call.arguments)
        json.dumps(arguments, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def count_malformed(completion: Completion) -> int:
    """Count a reply's malformed calls, including those after the first, which are never run."""
    calls = _written(completion.text) or filter(None, [completion.call])
    return sum(arguments_of(call) is None for call in calls)


def shows_no_parser(probed: Completion) -> bool:
    """Whether the reply to the fixed request has a sound call that was left in its text."""
    return not (probed.call or count_malformed(probed)) and bool(_PROBE_AS_JSON.search(probed.text))


def _written(text: str) -> list[ToolCall]:
    return list(map(_read, _CALL.finditer(text)))


def _read(match: re.Match[str]) -> ToolCall:
    """A call that is not JSON is kept as it was written, for the caller to judge."""
    try:
        written = json.loads(match[1])
        name = str(written["name"]).encode().decode()  # an escape may give half a character
        return ToolCall(name=name, arguments=json.dumps(written["arguments"]))
    except (ValueError, TypeError, KeyError, RecursionError):
        return ToolCall(name="", arguments=match[0])


def _plain(message: dict[str, Any]) -> dict[str, Any]:
    if message["role"] == "tool":
        return say("user", f"<tool_response>\n{message['content']}\n</tool_response>")
    if not message.get("tool_calls"):
        return message
    function = message["tool_calls"][0]["function"]
    name, arguments = json.dumps(function["name"]), function["arguments"]
    return say("assistant", f'<tool_call>{{"name": {name}, "arguments": {arguments}}}</tool_call>')
