"""The study's section of a scale's file. config/README.md explains each key."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from whentoask.errors import unknown
from whentoask.schema import Settings
from whentoask.training.settings import PreferenceTraining, RewardTraining, Training

METHODS = ("base", "sft", "dpo", "grpo")
Rate = Annotated[float, Field(ge=0, le=1)]


def _known_method(name: str) -> str:
    if name not in METHODS:
        raise ValueError(unknown("method", name, METHODS))
    return name


Method = Annotated[str, AfterValidator(_known_method)]


class Fold(Settings):
    file: str  # a name in data.yaml, or "demo"
    dialogues: PositiveInt | None = None  # None takes all that the earlier folds left


class Folds(Settings):
    """Cut in this order, so that more training data leaves the other two as they were."""

    test: Fold
    dev: Fold
    train: Fold

    @model_validator(mode="after")
    def _leave_something(self) -> Self:
        for earlier, later in (
            (self.test, self.dev),
            (self.test, self.train),
            (self.dev, self.train),
        ):
            if earlier.file == later.file and earlier.dialogues is None:
                raise ValueError(f"only the last fold cut from {earlier.file} may take all of it")
        return self


class Sweeps(Settings):
    dialogues: PositiveInt | None = None
    generator: str | None = None  # a model; None uses the rules
    added_turns: list[PositiveInt]
    rate_of_added_turns: Rate = 0.5
    rates: list[Rate]
    turns_at_rates: PositiveInt = 3


class PacificSettings(Settings):
    models: list[str] = Field(min_length=1)
    methods: list[Method] = Field(min_length=1)
    methods_on_dev: list[Method]
    folds: Folds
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
        for name, names in (("models", self.models), ("methods", self.methods)):
            if len(set(names)) < len(names):
                raise ValueError(f"`{name}` names an entry twice")
        if self.calibrate and "sft" not in self.methods_on_dev:
            raise ValueError("`calibrate` needs `sft` in `methods_on_dev`")
        adapter = (self.sft.tuning, self.sft.lora_rank)
        for name, later in (("dpo", self.dpo), ("grpo", self.grpo)):
            continues = name in self.methods and self.sft.tuning != "full"
            if continues and (later.tuning, later.lora_rank) != adapter:
                raise ValueError(
                    f"`{name}` goes on training the SFT adapter, so its `tuning` and `lora_rank` "
                    f"must be those of `sft`: {self.sft.tuning} and {self.sft.lora_rank}"
                )
        return self
