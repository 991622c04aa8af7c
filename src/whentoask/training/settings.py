"""The settings of the three trainers, as they stand in a config file."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from whentoask.core.settings import Settings

MOST_RECORDS_SCORED = 1000  # of a development fold, for each snapshot
EPISODES_SCORED_AT_ONCE = 64


class SnapshotConfig(Settings):
    """How many snapshots of a training are scored on the development fold, besides its start."""

    snapshots: NonNegativeInt = 4  # 0 keeps the last


class AdapterConfig(SnapshotConfig):
    """Which weights are trained."""

    tuning: Literal["lora", "qlora", "full"] = "lora"
    lora_rank: PositiveInt = 16
    lora_alpha: PositiveInt | None = None  # None is twice the rank
    lora_dropout: float = Field(0, ge=0, lt=1)
    lora_modules: tuple[str, ...] = ()  # by default, every linear layer

    @property
    def is_plain_lora(self) -> bool:
        return self.tuning == "lora" and not self.lora_dropout

    def check_follows(self, sft: "AdapterConfig", name: str) -> None:
        adapter = ("tuning", "lora_rank")
        if sft.tuning != "full" and any(getattr(self, key) != getattr(sft, key) for key in adapter):
            raise ValueError(
                f"`{name}` goes on training the SFT adapter, so its `tuning` and `lora_rank` "
                f"must be those of `sft`: {sft.tuning} and {sft.lora_rank}"
            )


class TrainingConfig(AdapterConfig):
    learning_rate: PositiveFloat
    epochs: PositiveInt = 1
    groups_per_step: PositiveInt = 1  # a group is whatever shares a prefix, such as a dialogue
    warmup: float = Field(0.05, ge=0, lt=1)  # share of the steps
    decay: Literal["linear", "cosine"] = "linear"  # to zero
    optimizer: Literal["adamw_torch_fused", "paged_adamw_8bit"] = "adamw_torch_fused"


class DPOTrainingConfig(TrainingConfig):
    beta: PositiveFloat = 0.1
    # Of the chosen replies' negative log-likelihood, as in RPO. Without it, both replies may sink.
    likelihood_weight: NonNegativeFloat = 1


class GRPOTrainingConfig(TrainingConfig):
    rollouts: int = Field(8, ge=2)  # of each prompt: TRL's `num_generations`
    temperature: PositiveFloat = 1.0
    max_new_tokens: PositiveInt = 48
    max_turns: PositiveInt = 4
    beta: NonNegativeFloat = 0.04  # weight of the KL penalty; TRL's default is 0
    clip: PositiveFloat = 0.2  # TRL's `epsilon`
    updates_per_batch: PositiveInt = 1  # the clip can bind only from the second on
    # By the spread of which rewards an advantage is divided. A group's makes a gap of 0.1 as
    # weighty as one of 2.
    scale_rewards: Literal["group", "batch", "none"] = "group"
    # DAPO's parts.
    clip_high: PositiveFloat | None = None  # None is `clip`
    dual_clip: float | None = Field(None, gt=1)  # caps the ratio where the advantage is negative
    token_level: bool = False  # average over the batch's tokens, not over each episode's
    overlong_tokens: NonNegativeInt = 0  # the reward falls by up to 1 over so many last tokens
    resamples: NonNegativeInt = 0  # how often a step may replace its groups without signal
    patience: PositiveInt = 20  # steps in a row without any signal, after which it has converged


def is_sharded(settings: AdapterConfig) -> bool:
    """Whether several processes would share out the weights (FSDP), or each hold a copy (DDP).

    Rollouts take a number of forward passes that differs between ranks, which FSDP cannot follow.
    bitsandbytes' optimiser cannot hold a shard.
    """
    plain = isinstance(settings, TrainingConfig) and settings.optimizer == "adamw_torch_fused"
    return settings.tuning == "full" and plain and not isinstance(settings, GRPOTrainingConfig)
