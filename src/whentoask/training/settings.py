"""The settings of the three trainers, as they stand in a config file."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from whentoask.schema import Settings


class Training(Settings):
    tuning: Literal["lora", "qlora", "full"] = "lora"
    lora_rank: PositiveInt = 16  # on every linear layer, with alpha twice the rank and no dropout
    learning_rate: PositiveFloat
    epochs: PositiveInt = 1
    groups_per_step: PositiveInt = 1  # a group is whatever shares a prefix, such as a dialogue
    warmup: float = Field(0.05, ge=0, lt=1)  # share of the steps; then linear decay to zero
    optimizer: Literal["adamw_torch_fused", "paged_adamw_8bit"] = "adamw_torch_fused"


class PreferenceTraining(Training):
    beta: PositiveFloat = 0.1


class RewardTraining(Training):
    rollouts: int = Field(8, ge=2)  # of each problem
    temperature: PositiveFloat = 1.0
    max_new_tokens: PositiveInt = 48
    max_turns: PositiveInt = 4
    beta: NonNegativeFloat = 0.04  # weight of the KL penalty; TRL's default is 0
    clip: PositiveFloat = 0.2
    patience: PositiveInt = 20  # stop after this many steps in a row without any signal
