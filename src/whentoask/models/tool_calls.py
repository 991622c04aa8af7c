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


def generate_in_words(
    model: LanguageModel, chats: Sequence[Chat], sampling: Sampling
) -> list[Completion]:
    plain = [in_words(chat, sampling.tools) for chat in chats]
    return list(map(with_call, model.generate(plain, replace(sampling, tools=()))))


def in_words(chat: Chat, tools: Sequence[dict[str, Any]]) -> Chat:
    """A chat in OpenAI's format, which opens with a system message, as text alone."""
    schemas = (json.dumps(tool["function"], separators=(",", ":")) for tool in tools)
    return [say("system", "\n".join([chat[0]["content"], _HOW, *schemas])), *map(_plain, chat[1:])]


def with_call(completion: Completion) -> Completion:
    """A call that is not JSON is kept as it was written, for the caller to judge."""
    if not (found := _CALL.search(completion.text)):
        return completion
    try:
        written = json.loads(found[1])
        call = ToolCall(name=str(written["name"]), arguments=json.dumps(written["arguments"]))
    except (ValueError, TypeError, KeyError, RecursionError):
        call = ToolCall(name="", arguments=found[0])
    return completion.model_copy(update={"call": call})


def _plain(message: dict[str, Any]) -> dict[str, Any]:
    if message["role"] == "tool":
        return say("user", f"<tool_response>\n{message['content']}\n</tool_response>")
    for call in message.get("tool_calls", ()):
        name, arguments = json.dumps(call["function"]["name"]), call["function"]["arguments"]
        return say(
            "assistant", f'<tool_call>{{"name": {name}, "arguments": {arguments}}}</tool_call>'
        )
    return message
