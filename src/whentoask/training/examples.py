"""What a study hands to the trainers. Examples of one `group` share a prefix and a step."""

from collections.abc import Sequence
from typing import Any, Protocol

from pydantic import BaseModel

from whentoask.models.interface import Chat


class Demonstration(BaseModel):
    group: str
    chat: Chat
    reply: str
    first_token_weight: float = 1.0  # for replies whose first token is a decision


class Preference(BaseModel):
    group: str
    chat: Chat
    chosen: str
    rejected: str


class Game(Protocol):
    """What GRPO plays. Both methods take many episodes at once, so that they can batch."""

    def next_chats(
        self, problems: Sequence[Any], replies: Sequence[Sequence[str]]
    ) -> Sequence[Chat | None]:
        """Given the policy's replies so far, the chat that it answers next, or None to end."""

    def rewards(self, problems: Sequence[Any], replies: Sequence[Sequence[str]]) -> Sequence[float]:
        """The reward of each finished episode."""
