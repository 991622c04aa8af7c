"""The study's section of a scale's file. config/README.md explains each key."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from whentoask.core.schema import Settings, each_once
from whentoask.planning.folds import Fold, Folds
from whentoask.training.settings import PreferenceTraining, RewardTraining, Training

METHODS = ("base", "sft", "dpo", "grpo")
Rate = Annotated[float, Field(ge=0, le=1)]
Methods = Annotated[list[str], each_once("method", METHODS)]


class Dialogues(Fold):
    unit = "dialogues"
    dialogues: PositiveInt | None = None


class Sweeps(Settings):
    dialogues: PositiveInt | None = None
    generator: str | None = None  # a model; None uses the rules
    added_turns: list[PositiveInt]
    rate_of_added_turns: Rate = 0.5
    rates: list[Rate]
    turns_at_rates: PositiveInt = 3


class PacificSettings(Settings):
    models: Annotated[list[str], each_once("model")] = Field(min_length=1)
    methods: Methods = Field(min_length=1)
    methods_on_dev: Methods
    folds: Folds[Dialogues]
    user: str | None = None  # a model; None uses the data set's replies
    judge: str | None = None  # a model; None uses the official exact match
    max_new_tokens: PositiveInt
    dialogues_per_batch: PositiveInt

    sft: Training
    action_weight: PositiveFloat = 1
    ask_weight: PositiveFloat = 1
    calibrate: bool = False
    dpo: PreferenceTraining
    dpo_dialogues: PositiveInt | None = None
    clear_per_ambiguous: PositiveInt | None = None
    grpo: RewardTraining
    grpo_dialogues: PositiveInt | None = None
    sweeps: Sweeps | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.calibrate and "sft" not in self.methods_on_dev:
            raise ValueError("`calibrate` needs `sft` in `methods_on_dev`")
        for name in {"dpo", "grpo"}.intersection(self.methods):
            getattr(self, name).check_follows(self.sft, name)
        return self
