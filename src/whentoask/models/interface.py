"""What a study may ask of a model, wherever that model runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pydantic import BaseModel

from whentoask.core.errors import UserError
from whentoask.core.step import Statistics

# Messages with a role and a content, and perhaps the path of an image or OpenAI's fields for tools.
Chat = list[dict[str, Any]]


class PromptTooLongError(UserError):
    """A prompt and its reply do not fit the model's window."""


@dataclass(frozen=True)
class Sampling:
    """How to decode, as in a `GenerationConfig`, but with nothing left to the model's own settings.

    There is no top-k, top-p or repetition penalty. For a local model, a sample depends on its
    prompt and the `seed`, and not on the batch that it is in.
    """

    max_new_tokens: int
    temperature: float = 0.0  # 0 is greedy
    seed: int = 0
    stop: tuple[str, ...] = ()  # a reply ends before the first of these
    tools: Sequence[dict[str, Any]] = ()  # that the model may call, in OpenAI's format

    def with_room_for(self, tokens: int | None) -> "Sampling":
        """Raise the cap to what the model needs, where a study's was set for a smaller one."""
        return replace(self, max_new_tokens=max(self.max_new_tokens, tokens or 0))


class ToolCall(BaseModel):
    name: str
    arguments: str  # meant to be a JSON object


class Completion(BaseModel):
    """What a model generated for one chat, without the prompt."""

    text: str  # without any reasoning or special tokens
    finished: bool  # False if it ran into max_new_tokens
    logprobs: list[float] | None = None  # per token, at temperature 1; endpoints may give none
    prompt_tokens: int | None = None
    call: ToolCall | None = None  # the first, if it made any

    def cut_at(self, stops: Sequence[str]) -> "Completion":
        end = min((self.text.index(stop) for stop in stops if stop in self.text), default=None)
        cut = {"text": self.text[:end], "finished": self.finished or end is not None}
        return self.model_copy(update=cut)


class LanguageModel(Protocol):
    """A model for inference: local weights, an OpenAI-compatible server or a Python function.

    `connect` makes one from a `ModelSource`. Its methods take a whole batch of chats in TRL's
    conversational format, and apply the chat template themselves.
    """

    can_steer: bool  # whether `score` works, and an assistant message can be prefilled
    plain: bool  # whether it is a base model, with no chat template and no end of turn

    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> list[Completion]:
        """Reply to each chat. Repeat a chat to draw several samples of it.

        A chat that ends with an assistant message has that message continued.
        """

    def score(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[list[float]]:
        """Return the teacher-forced log-probability of each token of each chat's given reply."""

    def first_words(self, chats: Sequence[Chat], words: Sequence[str]) -> list[list[float]]:
        """Return the log-probability that each chat's reply starts with each word.

        Unlike `score`, any model may be asked. Where it does not say, the answer is -inf.
        """

    def describe(self) -> Statistics:
        """Return what a manifest should record of how the model ran."""


def say(role: str, content: str) -> dict[str, Any]:
    return {"role": role, "content": content}


def continue_from(
    model: LanguageModel, chats: Sequence[Chat], openings: Sequence[str], sampling: Sampling
) -> list[Completion]:
    """Generate replies that are prefilled with these openings. An empty one prefills nothing."""
    steered = [
        [*chat, say("assistant", opening)] if opening else chat
        for chat, opening in zip(chats, openings, strict=True)
    ]
    completions = model.generate(steered, sampling)
    for opening, completion in zip(openings, completions, strict=True):
        completion.text = opening + completion.text
    return completions


def generate_where_it_fits(
    model: LanguageModel, chats: Sequence[Chat], sampling: Sampling
) -> list[Completion | None]:
    """Return a reply to each chat, or None for a chat that has outgrown the model's window."""
    try:
        return list(model.generate(chats, sampling)) if chats else []
    except PromptTooLongError:
        if len(chats) == 1:
            return [None]
    # Halving is cheap: a local model refuses before it computes, and an endpoint caches the rest.
    halves = chats[: len(chats) // 2], chats[len(chats) // 2 :]
    return [reply for half in halves for reply in generate_where_it_fits(model, half, sampling)]


def first_words_by_scoring(
    model: LanguageModel, chats: Sequence[Chat], words: Sequence[str]
) -> list[list[float]]:
    scores = iter(model.score([chat for chat in chats for _ in words], list(words) * len(chats)))
    return [[sum(next(scores)) for _ in words] for _ in chats]
