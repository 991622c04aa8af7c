"""Khebour and Krishnaswamy: can a light critic on a frozen model tell when to stop asking?"""

from collections.abc import Iterator
from itertools import product
from typing import Annotated

from pydantic import Field, NonNegativeFloat

from whentoask.benchmarks.simmc.benchmark import OtherGame, Simmc, SimmcSettings
from whentoask.core.settings import Settings, each_once
from whentoask.methods.critics import CriticOptions, CriticTraining
from whentoask.planning.benchmark import MethodNames, Task
from whentoask.studies.study import Study

TRAINED = ("sft", "dpo", "grpo", "archer", "bace")
# By name, the method that each changes and the options that it gives it.
ABLATIONS: dict[str, tuple[str, CriticOptions]] = {
    "features_only": ("bace", CriticOptions({"inputs": "features"})),
    "hidden_only": ("bace", CriticOptions({"inputs": "hidden"})),
    "no_warm_start": ("bace", CriticOptions({"warm_episodes": 0})),
    "authors_settings": ("bace", CriticOptions(CriticTraining().model_dump(exclude={"inputs"}))),
    "critic_decides": ("archer", CriticOptions(critic_decides=True)),
}


class Variants(Settings):
    """Other games: every cost is played with truthful replies and with noisy ones."""

    methods: MethodNames
    noise: float = Field(ge=0, lt=0.5)
    question_costs: list[NonNegativeFloat]
    # These play the noisy game too, but only at the usual cost.
    noisy_methods: MethodNames = Field(default_factory=list)
    noisy_ablations: Annotated[list[str], each_once("ablation", ABLATIONS)] = Field(
        default_factory=list
    )


class VariantSettings(SimmcSettings):
    ablations: Annotated[list[str], each_once("ablation", ABLATIONS)]
    variants: Variants | None = None


def other_games_and_ablations(main: Task) -> Iterator[Task]:
    settings = main.settings.part(VariantSettings)
    game, variants = settings.game, settings.variants
    if variants:
        grid = product([game.noise, variants.noise], [game.question_cost, *variants.question_costs])
        noisy = variants.noise, game.question_cost
        for noise, cost in list(dict.fromkeys(grid))[1:]:
            name = f"noise_{noise:g}_cost_{cost:g}"
            other = OtherGame(game.model_copy(update={"noise": noise, "question_cost": cost}), name)
            methods, ablations = variants.methods, []
            if (noise, cost) == noisy:
                methods, ablations = methods + variants.noisy_methods, variants.noisy_ablations
            if main.arm.method in methods:
                yield main.variant(name, other)
            for ablation, options in _ablations(main, ablations):
                yield main.variant(f"{ablation}_in_{name}", other, options)
    for ablation, options in _ablations(main, settings.ablations):
        yield main.variant(ablation, options)


def _ablations(main: Task, names: list[str]) -> list[tuple[str, CriticOptions]]:
    return [(name, ABLATIONS[name][1]) for name in names if ABLATIONS[name][0] == main.arm.method]


STUDY = Study("bace", Simmc, variants=other_games_and_ablations, settings_kind=VariantSettings)
