"""Kim et al.: teach a model to ask about the questions that it perceives as ambiguous itself."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from whentoask.benchmarks.open_qa.benchmark import OnlyOn, OpenQA, OpenQASettings
from whentoask.core.errors import unknown
from whentoask.core.settings import Settings, each_once
from whentoask.environments.qa.benchmark import Lends
from whentoask.methods.apa import ApaOptions, ApaSettings
from whentoask.planning.benchmark import Task
from whentoask.studies.study import Study

SELECTIONS = ("random_gain", "lowest_gain", "highest_gain")
SWEPT = ("apa_gen", "subset_rand", "subset_ent")


class Ablations(Settings):
    models: list[str] | None = None  # None is all
    tests: list[str] = Field(min_length=1)
    selections: Annotated[list[str], each_once("selection", SELECTIONS)]
    thresholds: Annotated[list[float], each_once("threshold")]
    generated_requests: bool = False  # whether random selection is tried with them too


class AblationSettings(OpenQASettings):
    ablations: Ablations | None = None

    @model_validator(mode="after")
    def _ablations_can_run(self) -> Self:
        if not self.ablations:
            return self
        if absent := set(self.ablations.tests) - self.tests.keys():
            raise ValueError(f"`ablations.tests` names {min(absent)}, which is not among `tests`")
        if not any(self.tests[name] for name in self.ablations.tests):
            raise ValueError("`ablations.tests` names only sets that are left out")
        if absent := set(self.ablations.models or ()) - set(self.models):
            model = unknown("model", min(absent), self.models)
            raise ValueError(f"`ablations.models` names an {model}")
        return self


def ablations(main: Task) -> Iterator[Task]:
    chosen = main.settings.part(AblationSettings).ablations
    if not chosen or main.arm.model not in (chosen.models or main.settings.models):
        return
    if main.arm.method == "apa_fixed":  # they have its stock requests, but select otherwise
        for rule in chosen.selections:
            yield main.variant(rule, ApaOptions(selection=rule), OnlyOn(chosen.tests))
    if main.arm.method == "subset_rand" and chosen.generated_requests:
        yield main.variant("generated_requests", ApaOptions(generated=True))
    usual = main.settings.part(ApaSettings).threshold
    for other in chosen.thresholds:
        if main.arm.method in SWEPT and other != usual:
            yield main.variant(f"threshold_{other:g}", ApaOptions(other), OnlyOn(chosen.tests))


STUDY = Study(
    "apa",
    OpenQA,
    always=["direct"],  # MCR and the trivial policies need the untrained model's answers
    options={"direct": Lends(True)},
    variants=ablations,
    settings_kind=AblationSettings,
)
