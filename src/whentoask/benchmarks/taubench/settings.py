"""τ-bench's keys in a study's section of the config. docs/infogain.md explains each."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from whentoask.core.schema import Settings, each_once
from whentoask.environments.clarifier.conversation import Play
from whentoask.planning.method import MethodNames

Models = Annotated[list[str], each_once("model")]


class Contexts(Settings):
    source: Literal["logged", "collected", "demo"]
    train: PositiveInt | None = None
    held_out: PositiveInt | None = None
    characters: PositiveInt = 5600  # about the study's 1,400 tokens
    longest_goal: PositiveInt | None = None
    collected_tasks: PositiveInt | None = None


class Episodes(Settings):
    methods: MethodNames | None = None  # None plays them all
    agents: Models = Field(min_length=1)
    user: str
    tasks: dict[Literal["retail", "airline"], NonNegativeInt | None]  # None is all, and 0 none
    trials: PositiveInt
    play: Play = Play()
    other_clarifiers: Models = Field(default_factory=list)
    budgets: Annotated[list[NonNegativeInt], each_once("budget")] = Field(default_factory=list)


class TaubenchSettings(Settings):
    contexts: Contexts
    strict_user: str | None = None  # None is the rule
    samples: PositiveInt = 1  # of each clarifier, in each held-out context
    episodes: Episodes | None = None

    @model_validator(mode="after")
    def _can_collect(self) -> Self:
        if self.contexts.source == "collected" and not self.episodes:
            raise ValueError("collecting contexts needs `episodes`, for its agent and user")
        return self
