"""The study's section of a scale's file. docs/your-data.md explains each key."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from whentoask.core.schema import Settings, each_once
from whentoask.planning.config import Word
from whentoask.studies.own.methods import PROMPTED, TRAINED
from whentoask.training.settings import PreferenceTraining, RewardTraining, Training


class Source(Settings):
    path: Path
    columns: dict[str, Word] = Field(default_factory=dict)  # the file's own name for any of ours


class OwnSettings(Settings):
    datasets: dict[str, Source] = Field(default_factory=dict)
    models: Annotated[list[str], each_once("model")] = Field(min_length=1)
    methods: Annotated[list[str], each_once("method", PROMPTED + TRAINED)] = Field(min_length=1)
    max_new_tokens: PositiveInt
    items_per_batch: PositiveInt
    sft: Training
    action_weight: PositiveFloat = 1
    dpo: PreferenceTraining
    grpo: RewardTraining
    later_items: PositiveInt | None = None  # how many training items DPO and GRPO get
    threshold: float = 0.1  # APA's, on the information gain

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name in self.datasets:
            if not re.fullmatch(r"[A-Za-z][\w-]{0,39}", name, re.ASCII) or name.endswith(
                ("_dev", "held_out")
            ):
                raise ValueError(
                    f"{name!r} will name files. Give it up to 40 letters, digits, - or _, with a "
                    "letter first and without `_dev` or `held_out` at the end"
                )
        for name in {"dpo", "grpo"}.intersection(self.methods):
            getattr(self, name).check_follows(self.sft, name)
        return self
