"""Signs that a model is set up wrongly, so that its replies would be scored as a bad model's."""

import threading
from collections.abc import Callable
from typing import Any

from whentoask.core.errors import UserError
from whentoask.models.interface import PromptTooLongError
from whentoask.models.responses import Choice

Request = dict[str, Any]

FIRST_REPLIES = 4
SMALLEST_WINDOW = 256  # tokens. A count below it is no sign of a prompt that was cut.
TOKENS_PER_WORD = 0.75  # at the very least, since tokenizers hardly join two words
WINDOW_STEP, NEAR = 512, 6  # a window is a multiple of so many tokens, give or take so many
PADDING = "\n".join(map(str, range(40))) + "\n"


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

    A response's count of the prompt's tokens may look too low, or like a window. The prompt is
    then sent again with more text in front, and a server that reads all of it counts more.
    """

    def __init__(self, server: str, send: Callable[[Request], Choice]) -> None:
        self.server, self.send = server, send
        self.most_tokens = self.most_words = 0  # of the prompts that were shown to be read whole

    def check(self, request: Request, counted: int | None) -> None:
        if not counted or counted < SMALLEST_WINDOW:
            return
        if "messages" not in request:
            tokens = request["prompt"]
            if not isinstance(tokens, str) and counted < len(tokens) - NEAR:
                raise self._cut(f"{len(tokens):,} tokens", counted)
            return
        words = sum(len(_text_of(message).split()) for message in request["messages"])
        is_low = counted < TOKENS_PER_WORD * words and words > self.most_words
        is_round = (counted + NEAR) % WINDOW_STEP <= 2 * NEAR and counted > self.most_tokens
        if not (is_low or is_round):
            return
        try:
            again = self.send(_padded(request)).prompt_tokens
        except PromptTooLongError:  # so it refuses what does not fit
            return
        if again and again <= max(counted + NEAR, TOKENS_PER_WORD * words):
            raise self._cut(f"{words:,} words", counted)
        self.most_tokens = max(self.most_tokens, counted)
        self.most_words = max(self.most_words, words)

    def _cut(self, size: str, counted: int) -> UserError:
        return UserError(
            f"{self.server} truncates prompts: of one with {size}, it read only {counted:,} "
            "tokens. Serve the model with a longer context window, such as by Ollama's "
            "OLLAMA_CONTEXT_LENGTH or llama.cpp's --ctx-size, and run again."
        )


def _text_of(message: dict[str, Any]) -> str:
    content = message["content"] or ""
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)


def _padded(request: Request) -> Request:
    """The padding comes first, since some servers do not count a prefix that they have cached."""
    first, *others = request["messages"]
    content = first["content"]
    if isinstance(content, str):
        content = PADDING + content
    else:
        content = [{"type": "text", "text": PADDING}, *content]
    return request | {"messages": [first | {"content": content}, *others]}
