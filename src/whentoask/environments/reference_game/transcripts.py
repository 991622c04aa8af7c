"""What was said in an episode. The rest follows from replaying it."""

import operator

from pydantic import BaseModel, Field

from whentoask.core.stored import Versioned


class Turn(BaseModel):
    said: str
    seconds: float = 0  # its share of its batch
    tokens_read: int | None = 0  # None where an endpoint does not say
    tokens_written: int | None = 0
    ask_score: float | None = None  # higher means readier to ask
    considered: list[str] = []  # moves that were written too, but not made
    capped: bool = Field(False, exclude_if=operator.not_)


class Transcript(Versioned):
    episode: str
    turns: list[Turn]
    replies: list[str]
    chat: list[dict[str, str]] | None  # the last prompt, which holds all the earlier ones
