"""Read what an OpenAI-compatible server sends. Whatever is unusable raises a `ValueError`."""

import json
import math
import re
from typing import Any

import numpy as np
from pydantic import BaseModel, NonNegativeInt, ValidationError

from whentoask.core.text.reasoning import without_reasoning
from whentoask.core.text.replies import FILTERED
from whentoask.models.interface import Completion, ToolCall

FAILED = ("error", "abort", "aborted", "cancelled", "insufficient_system_resource")
FILTER = "content_filter"
# As OpenAI, vLLM, llama.cpp and transformers word it.
TOO_LONG = re.compile(
    "context_length_exceeded|maximum context length|maximum model length|exceed_context_size"
    "|max-model-len"
)
REFUSED_BY_FILTER = (FILTER, "content_policy_violation", "invalid_prompt")  # codes of a 400
# vLLM parses a call that escapes half a character, and then cannot encode its own response.
CALL_NOT_SENT = "surrogates not allowed"
UNREADABLE_CALL = {"message": {"tool_calls": [{"function": {"name": "", "arguments": ""}}]}}

RequestBody = dict[str, Any]


class _Part(BaseModel):
    type: str = "text"
    text: str | None = None


class _Call(BaseModel):
    function: ToolCall


class _SentMessage(BaseModel):
    content: str | list[_Part | str] | None = None
    refusal: str | None = None
    reasoning: Any = None  # as vLLM and Ollama name it
    reasoning_content: Any = None  # and as llama.cpp and DeepSeek do
    tool_calls: list[_Call] | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or self.refusal or ""
        parts = (_Part(text=part) if isinstance(part, str) else part for part in self.content)
        return "".join(part.text or "" for part in parts if part.type in ("text", "output_text"))


class _Alternative(BaseModel):
    token: str
    logprob: float | None  # llama.cpp writes minus infinity as null


class _Token(_Alternative):
    token: str = ""
    logprob: float | None = None
    id: int | None = None  # only llama.cpp says
    top_logprobs: list[_Alternative] | None = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None
    token_logprobs: list[float | None] | None = None


class Choice(BaseModel):
    """A generation that ran to its end, or that a filter withheld."""

    finish_reason: str | None = None
    message: _SentMessage | None = None
    text: str | None = None
    logprobs: _Logprobs | None = None
    token_ids: list[int] | None = None  # from vLLM, when asked
    # As the server reports them.
    model: str | None = None
    prompt_tokens: int | None = None

    @classmethod
    def read(cls, sent: Any, of_chat: bool) -> "Choice":
        try:
            choice = cls.model_validate(sent)
        except ValidationError:
            raise ValueError("a reply of the wrong shape") from None
        if choice.finish_reason in FAILED or sent.get("error"):
            raise ValueError("a generation that failed")
        if choice.filtered:
            return choice
        if (choice.message if of_chat else choice.text) is None:
            raise ValueError(f"a reply without a `{'message' if of_chat else 'text'}`")
        text, call = choice._content()
        if not (text or call or choice.finish_reason or choice.logprobs):
            raise ValueError("an empty reply that gives no reason for its end")
        try:
            "".join([text, *(call.model_dump().values() if call else ())]).encode()
        except UnicodeEncodeError:
            raise ValueError("text that is not valid Unicode") from None
        return choice

    @property
    def filtered(self) -> bool:
        return self.finish_reason == FILTER

    @property
    def has_reasoning(self) -> bool:
        aside = self.message and (self.message.reasoning or self.message.reasoning_content)
        return bool(aside) or without_reasoning(text := self._content()[0]) != text

    def completion(self) -> Completion:
        if self.filtered:
            return Completion(text=FILTERED, finished=False)
        text, call = self._content()
        finished = self.finish_reason != "length"
        return Completion(text=without_reasoning(text), finished=finished, call=call)

    def first_tokens(self) -> dict[str, float]:
        """Return the log-probabilities of the likeliest first tokens, if the server gave any."""
        first = self.first_token()
        by_word: dict[str, float] = {}
        for token in (first and first.top_logprobs) or []:
            word = token.token.strip()  # with a space and without, it is one word
            if token.logprob is not None:
                by_word[word] = float(np.logaddexp(by_word.get(word, -math.inf), token.logprob))
        return by_word

    def first_token(self) -> _Token | None:
        return self.logprobs.content[0] if self.logprobs and self.logprobs.content else None

    def _content(self) -> tuple[str, ToolCall | None]:
        if not self.message:
            return self.text or "", None
        calls = self.message.tool_calls
        return self.message.text, calls[0].function if calls else None


def why_blank(choice: Choice, cap: int) -> str | None:
    """Return why a server's reply says nothing, or None if it says something."""
    reply = choice.completion()
    if reply.text.strip() or reply.call:
        return None
    if not reply.finished:
        return (
            f"It used up its {cap:,} tokens before it said anything, as a model that reasons does. "
            "Give its entry a larger `reply_tokens`, or its `endpoint` `reasoning_tokens`, or turn "
            "its thinking off in `extra_body`. `eval` takes --reply-tokens and --reasoning-tokens."
        )
    if choice.has_reasoning:
        return (
            "The server put all of each reply in the reasoning, and left `content` empty. Check "
            "that its reasoning parser suits the model, and that the chat template's thinking is "
            "on or off as the parser expects."
        )
    return "The server sends no text in `content`. Check the model's name and its chat template."


class _PromptDetails(BaseModel):
    cached_tokens: NonNegativeInt | None = None


class Billed(BaseModel):
    """The tokens that a response says it used."""

    prompt_tokens: NonNegativeInt
    completion_tokens: NonNegativeInt
    prompt_tokens_details: _PromptDetails | None = None

    @property
    def cached_tokens(self) -> int:
        details = self.prompt_tokens_details
        return min((details and details.cached_tokens) or 0, self.prompt_tokens)


def billed(body: bytes) -> Billed | None:
    try:
        return _usage(json.loads(body))
    except (ValueError, RecursionError):
        return None


def _usage(response: Any) -> Billed | None:
    try:
        return Billed.model_validate(response["usage"])
    except (ValueError, LookupError, TypeError):
        return None


def first_choice(body: bytes) -> Any:
    """Return the first choice, with the `model` and the `prompt_tokens` of the response, if any."""
    try:
        whole = json.loads(body)
        choice, model = whole["choices"][0], whole.get("model")
    except (ValueError, RecursionError):
        raise ValueError("a body that is not whole JSON") from None
    except (LookupError, TypeError):
        raise ValueError("no `choices`, unlike an OpenAI-compatible server") from None
    if isinstance(choice, dict) and isinstance(model, str):
        choice["model"] = model
    if isinstance(choice, dict) and (usage := _usage(whole)):
        choice["prompt_tokens"] = usage.prompt_tokens
    return choice
