"""What the steps hand to one another."""

import operator
from typing import Any

from pydantic import BaseModel, Field

from whentoask.core.stored import Versioned

PROBES = ("missing_fact", "other_goals_fact", "unanswered", "catch_all")
SCRIPTS = ("constant_question", "useful_question", "oracle")  # clarifiers without a model


class Context(BaseModel):
    """A dialogue, cut where the clarifier is consulted."""

    id: str
    task: str  # contexts of one task are not independent
    dialogue: str
    goal: str  # in the user's own words; the clarifier never sees it


class Asked(Versioned):
    """What a clarifier, or a fixed probe, made of a context."""

    context: str
    sample: int
    said: str
    question: str | None
    answer: str | None
    valid: bool
    capped: bool = Field(False, exclude_if=operator.not_)


class Gain(Versioned):
    arm: str
    asked: Asked
    prior: float  # the goal's mean log-probability, in nats a token
    gain: float


class EpisodeLog(Versioned):
    domain: str
    task: int
    trial: int
    instruction: str
    messages: list[dict[str, Any]]  # as the agent saw them, less its system prompt
    consulted: list[str]  # the dialogue at each point where a clarifier would be
    clarifier_said: list[str]
    questions: int
    steps: int
    end: str
    reward: float
    right_state: bool
    malformed_calls: int = Field(0, exclude_if=lambda count: count == 0)
    capped: bool = Field(False, exclude_if=operator.not_)  # whether anyone's turn was cut off


class TaskFacts(BaseModel):
    domain: str
    task: int
    needs_change: bool  # of the database
    reward_for_nothing: float
