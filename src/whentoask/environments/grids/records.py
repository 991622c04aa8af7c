"""A round of the game, and what is said about it."""

import hashlib
import operator
from typing import Literal

from pydantic import BaseModel, Field

from whentoask.core.stored import Versioned

Colour = tuple[int, int, int]  # hue in degrees, saturation and lightness in percent
Grid = list[Colour]  # nine cells, row by row from the top left


class Round(BaseModel):
    id: str
    game: str
    condition: str  # far, split or close
    grids: list[Grid]  # as the listener saw them, from the left
    target: int  # a position in `grids`
    description: str
    human_choice: int


class Transcript(Versioned):
    """One round through the first three experiments."""

    round: Round
    prompts: list[str]  # of the baseline and of the clarification run
    samples: list[str]  # the baseline's
    probabilities: list[float] | None  # of the three answers, where the model gives them
    free: str  # what it says when it may ask
    samples_capped: bool = Field(False, exclude_if=operator.not_)
    free_capped: bool = Field(False, exclude_if=operator.not_)

    @property
    def request_id(self) -> str:
        """Changes with the request, so no reply can meet another one. Never read as a number."""
        return "q-" + hashlib.sha256(f"{self.round.id} {self.free}".encode()).hexdigest()[:10]


class Reply(Versioned):
    request_id: str
    relevant: bool | None  # None if a model's label could not be read
    text: str
    by: Literal["rule", "model", "person"]


class FollowUp(Versioned):
    round: str
    reply: Reply
    samples: list[str]
    samples_capped: bool = Field(False, exclude_if=operator.not_)
