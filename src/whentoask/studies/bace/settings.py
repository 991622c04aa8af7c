"""The study's section of a scale's file. docs/bace.md explains each key."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from whentoask.core.schema import Settings, each_once
from whentoask.environments.reference_game.rules import Stakes, View
from whentoask.methods.critics.settings import ActorCriticTraining, CriticTraining, Proposals
from whentoask.planning.folds import Fold, Folds
from whentoask.training.settings import PreferenceTraining, RewardTraining, Training

PROMPTED = ("no_instruction", "answer_at_once", "one_question", "ask_if_unsure", "procot")
TRAINED = ("sft", "dpo", "grpo", "archer", "bace")
BACE_ABLATIONS: dict[str, dict] = {
    "features_only": {"inputs": "features"},
    "hidden_only": {"inputs": "hidden"},
    "no_warm_start": {"warm_episodes": 0},
}
CRITIC_DECIDES = "critic_decides"  # ArCHer's critic picks between its actor's branches

Methods = Annotated[list[str], each_once("method", PROMPTED + TRAINED)]


class Scenes(Fold):
    unit = "scenes"
    scenes: PositiveInt | None = None


class Variants(Settings):
    """Other games: every cost is played with truthful replies and with noisy ones."""

    methods: Methods
    noise: float = Field(ge=0, lt=0.5)
    question_costs: list[NonNegativeFloat]


class BaceSettings(Settings):
    models: Annotated[list[str], each_once("model")] = Field(min_length=1)
    methods: Methods = Field(min_length=1)
    methods_on_dev: Methods
    ablations: Annotated[list[str], each_once("ablation", [*BACE_ABLATIONS, CRITIC_DECIDES])]
    variants: Variants | None = None
    folds: Folds[Scenes]
    game: Stakes = Stakes()
    view: View = View()
    max_new_tokens: PositiveInt
    reasoning_tokens: PositiveInt  # more, for ProCoT
    episodes_per_batch: PositiveInt

    episodes_per_depth: PositiveInt | None = None
    later_episodes: PositiveInt | None = None  # of those, how many the methods after SFT get
    sft: Training
    dpo: PreferenceTraining
    grpo: RewardTraining
    archer: ActorCriticTraining
    bace: CriticTraining = CriticTraining()
    proposals: Proposals = Proposals()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name in {"dpo", "grpo", "archer"}.intersection(self.methods):
            getattr(self, name).check_follows(self.sft, name)
        return self
