"""Signs that a model is set up wrongly, so that its replies would be scored as a bad model's."""

import threading
from collections.abc import Callable
from typing import Any

from whentoask.core.errors import UserError
from whentoask.models.interface import PromptTooLongError
from whentoask.models.served.responses import Choice

Request = dict[str, Any]

FIRST_REPLIES = 4
SMALLEST_WINDOW = 256  # tokens. A count below it is no sign of a prompt that was cut.
TOKENS_PER_WORD = 0.75  # at the very least, since tokenizers hardly join two words
WINDOW_STEP, NEAR = 512, 6  # a window is a multiple of so many tokens, give or take so many
PADDING = "\n".join(map(str, range(20))) + "\n"  # at least a token a line
LONG_CHAT, GROWTH = 1_000, 1.05  # chats of so many tokens are tried, at such steps


class FirstReplies:
    """Stops a job as soon as the first few replies of a model have all had one fault."""

    def __init__(self, name: str, fault: str = "were empty") -> None:
        self.name, self.fault = name, fault
        self.faulty, self.has_spoken = 0, False
        self._lock = threading.Lock()

    def note(self, cause: str | None) -> None:
        """Count a reply. `cause` says why it has the fault, and is None if it has not."""
        with self._lock:
            self.has_spoken = self.has_spoken or cause is None
            self.faulty += cause is not None
            if self.faulty >= FIRST_REPLIES and not self.has_spoken:
                raise UserError(
                    f"The first {FIRST_REPLIES} replies of {self.name} {self.fault}, so nothing is "
                    f"scored. {cause}"
                )


def why_blank(choice: Choice, cap: int) -> str | None:
    """Return why a server's reply says nothing, or None if it says something."""
    reply = choice.completion()
    if reply.text.strip() or reply.call:
        return None
    if not reply.finished:
        return (
            f"It used up its {cap:,} tokens before it said anything, as a model that reasons does. "
            "Give its entry a larger `reply_tokens`, or its `endpoint` `reasoning_tokens`, or turn "
            "its thinking off in `extra_body`."
        )
    if choice.has_reasoning:
        return (
            "The server put all of each reply in the reasoning, and left `content` empty. Check "
            "that its reasoning parser suits the model, and that the chat template's thinking is "
            "on or off as the parser expects."
        )
    return "The server sends no text in `content`. Check the model's name and its chat template."


class WholePrompts:
    """Finds a server that cuts a long prompt instead of refusing it, as Ollama does.

    A prompt is in doubt if the server's count of its tokens is too low for its words, or looks like
    a window. So is each chat that is the longest so far, since dropping its early turns leaves no
    such sign. It is sent again, with and without padding in its first turn. A server that reads
    all of it counts the padding.
    """

    def __init__(self, server: str, send: Callable[[Request], Choice], is_free: bool) -> None:
        self.server, self.send, self.is_free = server, send, is_free
        self.most_tokens = self.longest = 0  # of the prompts that were shown to be read whole
        self._lock = threading.Lock()

    def check(self, request: Request, counted: int | None) -> None:
        if not counted or counted < SMALLEST_WINDOW:
            return
        if "messages" in request:
            with self._lock:
                self._check_chat(request, counted)
        elif not isinstance(tokens := request["prompt"], str) and counted < len(tokens) - NEAR:
            raise self._cut(f"{len(tokens):,} tokens", counted)

    def _check_chat(self, request: Request, counted: int) -> None:
        messages = request["messages"]
        text = " ".join(map(_text_of, messages))
        if counted > len(text.encode()):  # so it is no count of this text
            return
        turns = [at for at, message in enumerate(messages) if message["role"] != "system"]
        fewest = TOKENS_PER_WORD * len(text.split())
        is_low = counted < fewest and len(text) > self.longest
        is_round = (counted + NEAR) % WINDOW_STEP <= 2 * NEAR and counted > self.most_tokens
        is_longest = len(turns) > 1 and counted >= LONG_CHAT and len(text) > GROWTH * self.longest
        if not (is_low or is_round or (is_longest and self.is_free)):
            return
        # Each starts differently, since some servers do not count a prefix that they have cached.
        brief = request | ({"max_tokens": 1} if "max_tokens" in request else {})
        padded = _starting(_starting(brief, PADDING, min(turns, default=0)), "B\n")
        try:
            plain, more = (
                self.send(one).prompt_tokens for one in (_starting(brief, "A\n"), padded)
            )
        except PromptTooLongError:  # so it refuses what does not fit
            plain = more = None
        if plain and more and (plain < fewest or more <= plain + NEAR):
            raise self._cut(f"{len(text.split()):,} words", counted)
        self.most_tokens, self.longest = (
            max(self.most_tokens, counted),
            max(self.longest, len(text)),
        )

    def _cut(self, size: str, counted: int) -> UserError:
        return UserError(
            f"{self.server} truncates prompts: of one with {size}, it read only {counted:,} "
            "tokens. Serve the model with a longer context window, such as by Ollama's "
            "OLLAMA_CONTEXT_LENGTH or llama.cpp's --ctx-size, and run again."
        )


def _text_of(message: dict[str, Any]) -> str:
    content = message["content"] or ""
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)


def _starting(request: Request, text: str, at: int = 0) -> Request:
    """Return the request with this text at the start of one of its messages."""
    messages = list(request["messages"])
    content = messages[at]["content"] or ""
    longer = (
        text + content if isinstance(content, str) else [{"type": "text", "text": text}, *content]
    )
    messages[at] = messages[at] | {"content": longer}
    return request | {"messages": messages}
