"""Su and Healey: does a model that has learnt when to ask also answer well afterwards?"""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from whentoask.benchmarks.pacific.benchmark import Pacific, PacificOptions, PacificSettings
from whentoask.benchmarks.pacific.environment import score_answer
from whentoask.core.settings import Settings
from whentoask.planning.benchmark import Task
from whentoask.studies.study import Study

__all__ = ["score_answer"]

Rate = Annotated[float, Field(ge=0, le=1)]


class Sweeps(Settings):
    dialogues: PositiveInt | None = None
    generator: str | None = None  # a model; None uses the rules
    added_turns: list[PositiveInt]
    rate_of_added_turns: Rate = 0.5
    rates: list[Rate]
    turns_at_rates: PositiveInt = 3


class SweepSettings(PacificSettings):
    sweeps: Sweeps | None = None

    @model_validator(mode="after")
    def _can_calibrate(self) -> Self:
        if self.calibrate and not self.thresholds:
            raise ValueError("`calibrate` needs `thresholds`")
        return self


def sweep_points(main: Task) -> Iterator[Task]:
    """SFT on dialogues with added turns. A point that both sweeps have is trained once."""
    sweeps, pacific = main.settings.part(SweepSettings).sweeps, main.benchmark
    if not sweeps or main.arm.method != "sft":
        return
    assert isinstance(pacific, Pacific)
    plain = pacific.fold("train", sweeps.dialogues)
    yield main.variant("turns_0", PacificOptions(training=plain))
    points = [(turns, sweeps.rate_of_added_turns) for turns in sweeps.added_turns]
    points += [(sweeps.turns_at_rates, rate) for rate in sweeps.rates]
    for turns, rate in dict.fromkeys(points):
        name = f"turns_{turns}_rate_{rate:g}"
        longer = pacific.with_added_turns(name, plain, turns, rate, sweeps.generator)
        yield main.variant(name, PacificOptions(training=longer))


STUDY = Study(
    "pacific",
    Pacific,
    # The trivial policies speak the SFT model's words, so it plays both actions.
    options={
        "base": PacificOptions(control=True),
        "sft": PacificOptions(control=True, both_actions=True),
    },
    variants=sweep_points,
    settings_kind=SweepSettings,
)
