"""What config/studies/<study>.yaml says: claims, departures and the inventory."""

import re
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from whentoask.core.errors import UserError, invalid, unknown
from whentoask.core.layout import CONFIG
from whentoask.core.schema import Settings
from whentoask.core.yaml_files import read_yaml
from whentoask.report.wording import METHODS
from whentoask.studies.registry import STUDIES

_FOR_TUNING = re.compile("_dev$|^held_out$")
Source = Literal["verified", "summary", "third_party", "ours"]


class Measure(Settings):
    dataset: str = ""  # by default, the study's main one
    method: str
    variant: str = ""
    slice: str = "all"
    metric: str


class Comparison(Settings):
    """A measure, less the one that it is held against if there is one, set beside a margin."""

    measure: Measure
    against: dict[Literal["method", "variant", "slice", "metric"], str] = Field(
        default_factory=dict
    )
    comparison: Literal["above", "below", "within"]
    margin: float

    @property
    def measures(self) -> list[Measure]:
        changes = {str(key): value for key, value in self.against.items()}
        return [self.measure, *([self.measure.model_copy(update=changes)] if changes else [])]


class Claim(Comparison):
    statement: str
    primary: bool = False
    floor: Comparison | None = None  # must be supported, or the claim cannot be tested
    source: Source
    published: dict[str, float] = Field(default_factory=dict)  # by model


class Departure(Settings):
    kind: Literal["departure", "guess", "extension"]
    text: str
    # Each of these narrows what it touches.
    scales: list[str] = Field(default_factory=list)
    methods: list[str] = Field(default_factory=list)
    metrics: list[str] = Field(default_factory=list)
    variants: re.Pattern = re.compile("")
    datasets: re.Pattern = re.compile("")

    def touches(self, measure: Measure) -> bool:
        return (
            (not self.methods or measure.method in self.methods)
            and (not self.metrics or measure.metric in self.metrics)
            and bool(self.variants.search(measure.variant))
            and bool(self.datasets.search(measure.dataset))
        )


class Counterpart(Settings):
    ours: str | None = None  # the exhibit that stands for one of the paper's
    otherwise: str = "This run does not have the methods that it shows."


class Doubt(Settings):
    """The part of the outcomes that says how unsure a model is of an item."""

    method: str
    column: str = "confidence"  # of any other column, more means less sure
    meaning: str


class Across(Settings):
    """How the study enters the comparison of all."""

    yardsticks: list[str] = Field(default_factory=list)  # metrics, of which more is better
    doubt: Doubt | None = None
    methods: list[str] = Field(default_factory=list)  # by default, all but the trivial


class Ledger(Settings):
    title: str
    paper: str = ""
    dataset: str = ""  # on which claims are tested, unless they name another
    paper_models: list[str] = Field(default_factory=list)
    controls: list[str] = Field(default_factory=list)  # models whose verdicts are not counted
    across: Across = Across()
    trivial_policies_use: str | None = None  # the method whose words they speak
    claims: dict[str, Claim] = Field(default_factory=dict)
    departures: dict[str, Departure]
    inventory: dict[str, Counterpart] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_primary_claim(self) -> Self:
        if self.claims and sum(claim.primary for claim in self.claims.values()) != 1:
            raise ValueError("exactly one claim must be `primary`")
        return self

    def main_among(self, datasets: Iterable[str]) -> list[str]:
        """Return the study's data set or, for a user's data, all but the development splits."""
        tested = [name for name in dict.fromkeys(datasets) if not _FOR_TUNING.search(name)]
        return [self.dataset] if self.dataset in tested else tested

    def stamp_at(self, scale: str) -> str:
        """What every page and figure says of a demonstration. A user's data is not invented."""
        return "" if scale != "demo" else "demo data" if self.dataset else "demo scale"

    def departures_at(self, scale: str) -> dict[str, Departure]:
        departures = self.departures.items()
        return {
            name: departure
            for name, departure in departures
            if not departure.scales or scale in departure.scales
        }

    def touching(self, scale: str, measures: Iterable[Measure]) -> list[str]:
        measures = [
            measure.model_copy(update={"dataset": measure.dataset or self.dataset})
            for measure in measures
        ]
        departures = self.departures_at(scale).items()
        return [name for name, departure in departures if any(map(departure.touches, measures))]


def read_ledger(study: str) -> Ledger:
    path = CONFIG / "studies" / f"{study}.yaml"
    try:
        ledger = Ledger.model_validate(read_yaml(path))
    except ValidationError as error:
        raise invalid(path, error) from None
    metrics = STUDIES[study].benchmark.metrics
    for name, claim in ledger.claims.items():
        for measure in claim.measures + (claim.floor.measures if claim.floor else []):
            for kind, valid in (("metric", metrics), ("method", METHODS)):
                if (given := getattr(measure, kind)) not in valid:
                    raise UserError(f"{path}, {name}: {unknown(kind, given, valid)}")
    for name in set(ledger.across.yardsticks) - metrics.keys():
        raise UserError(f"{path}, across: {unknown('metric', name, metrics)}")
    return ledger
