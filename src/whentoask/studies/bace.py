"""Khebour and Krishnaswamy: can a light critic on a frozen model tell when to stop asking?"""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat

from whentoask.benchmarks.simmc.benchmark import Simmc
from whentoask.core.schema import Settings, each_once
from whentoask.planning.benchmark import Task
from whentoask.planning.method import MethodNames
from whentoask.studies.study import Study

TRAINED = ("sft", "dpo", "grpo", "archer", "bace")
# By name, the method that each changes and the options that it gives it.
ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "features_only": ("bace", {"changes": {"inputs": "features"}}),
    "hidden_only": ("bace", {"changes": {"inputs": "hidden"}}),
    "no_warm_start": ("bace", {"changes": {"warm_episodes": 0}}),
    "critic_decides": ("archer", {"critic_decides": True}),
}


class Variants(Settings):
    """Other games: every cost is played with truthful replies and with noisy ones."""

    methods: MethodNames
    noise: float = Field(ge=0, lt=0.5)
    question_costs: list[NonNegativeFloat]


class VariantSettings(Settings):
    ablations: Annotated[list[str], each_once("ablation", ABLATIONS)]
    variants: Variants | None = None


def other_games_and_ablations(main: Task) -> Iterator[Task]:
    game, variants = main.settings.game, main.settings.variants
    if variants and main.arm.method in variants.methods:
        grid = product([game.noise, variants.noise], [game.question_cost, *variants.question_costs])
        for noise, cost in list(dict.fromkeys(grid))[1:]:
            stakes = game.model_copy(update={"noise": noise, "question_cost": cost})
            yield main.variant(f"noise_{noise:g}_cost_{cost:g}", stakes=stakes)
    for name in main.settings.ablations:
        method, options = ABLATIONS[name]
        if method == main.arm.method:
            yield main.variant(name, **options)


STUDY = Study("bace", Simmc, variants=other_games_and_ablations, settings_kind=VariantSettings)
