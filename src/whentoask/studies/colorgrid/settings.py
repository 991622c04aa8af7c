"""The study's section of a scale's file. docs/colorgrid.md explains each key."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from whentoask.core.errors import unknown
from whentoask.core.schema import Settings, each_once
from whentoask.environments.grids.votes import Samples
from whentoask.planning.folds import Fold, Folds

LITERAL = "literal_listener"  # among `models`, though it is trained here from nothing


class Games(Fold):
    unit = "games"
    games: PositiveInt | None = None


class LiteralTraining(Settings):
    epochs: PositiveInt = 20
    learning_rate: PositiveFloat = 5e-3
    ask_below: float = Field(0.7, gt=0, le=1)


class ColorgridSettings(Settings):
    models: Annotated[list[str], each_once("model")] = Field(min_length=1)
    folds: Folds[Games]
    rounds: PositiveInt | None = None  # of the test games, for a vision-language model
    subset: bool = False  # whether the paper's 500 rounds are played too
    samples: Samples = Samples()
    literal_listener: LiteralTraining = LiteralTraining()
    follow_up: bool = True
    speaker: str | None = None  # a vision-language model; None uses the rule
    replies: dict[str, Path] = Field(default_factory=dict)  # a person's sheet, by listener

    @model_validator(mode="after")
    def _replies_have_listeners(self) -> Self:
        for name in self.replies.keys() - set(self.models):
            raise ValueError(f"`replies` names an {unknown('listener', name, self.models)}")
        return self
