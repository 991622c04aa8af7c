"""What a study may ask of a model, wherever that model runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel

from whentoask.step import Statistics

Chat = list[dict[str, str]]  # messages with a role and a content


@dataclass(frozen=True)
class Sampling:
    """The whole of the decoding policy: a model's bundled settings never apply."""

    max_new_tokens: int
    temperature: float = 0.0  # 0 is greedy; above it, the full vocabulary is sampled
    seed: int = 0


class Completion(BaseModel):
    text: str
    finished: bool  # False if it ran into max_new_tokens
    logprobs: list[float] | None = None  # per token, at temperature 1; endpoints may give none


class LanguageModel(Protocol):
    can_steer: bool  # whether `score` works, and a reply can be given its opening words

    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> list[Completion]:
        """Reply to each chat. Repeat a chat to draw several samples of it.

        A chat that ends with an assistant message has that message continued.
        """

    def score(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[list[float]]:
        """The log-probability of each token of a reply, or of its opening words, to each chat."""

    def describe(self) -> Statistics:
        """What a manifest should record of how the model ran."""


def say(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def without_thoughts(text: str) -> str:
    """What follows the think block. An unfinished block says nothing."""
    spoken = text.rpartition("</think>")[2]
    return "" if "<think>" in spoken else spoken
