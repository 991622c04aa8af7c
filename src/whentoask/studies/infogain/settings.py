"""The study's section of a scale's file. docs/infogain.md explains each key."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from whentoask.core.schema import Settings, each_once
from whentoask.environments.clarifier.conversation import Play
from whentoask.training.settings import RewardTraining, Training

TRAINED = ("likelihood_only", "llm_judge", "infogain")
WITHOUT_CLARIFIER = ("no_clarifier", "full_intent")

Methods = Annotated[list[str], each_once("method", (*WITHOUT_CLARIFIER, "untrained", *TRAINED))]
Models = Annotated[list[str], each_once("model")]


class Contexts(Settings):
    source: Literal["logged", "collected", "demo"]
    train: PositiveInt | None = None
    held_out: PositiveInt | None = None
    characters: PositiveInt = 5600  # about the study's 1,400 tokens
    longest_goal: PositiveInt | None = None
    collected_tasks: PositiveInt | None = None


class Episodes(Settings):
    methods: Methods | None = None  # None plays them all
    agents: Models = Field(min_length=1)
    user: str
    tasks: dict[Literal["retail", "airline"], NonNegativeInt | None]  # None is all, and 0 none
    trials: PositiveInt
    play: Play = Play()
    other_clarifiers: Models = Field(default_factory=list)
    budgets: Annotated[list[NonNegativeInt], each_once("budget")] = Field(default_factory=list)


class InfogainSettings(Settings):
    models: Models = Field(min_length=1)  # the clarifiers
    methods: Methods = Field(min_length=1)
    contexts: Contexts
    lessons: PositiveInt | None = None
    sft: Training | None = None
    dapo: RewardTraining
    scorer: str | None = None  # in training; None is the policy itself
    strict_user: str | None = None  # None is the rule
    judge: str | None = None
    samples: PositiveInt = 1  # of each clarifier, in each held-out context
    episodes: Episodes | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if "llm_judge" in self.methods and not self.judge:
            raise ValueError("`llm_judge` needs a `judge`")
        if self.contexts.source == "collected" and not self.episodes:
            raise ValueError("collecting contexts needs `episodes`, for its agent and user")
        if self.lessons:
            if not self.sft:
                raise ValueError("`lessons` needs `sft`")
            self.dapo.check_follows(self.sft, "dapo")
        return self
