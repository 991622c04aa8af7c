"""What some other program made of a benchmark's questions, as a researcher's file has it."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from whentoask.core.errors import UserError, listing
from whentoask.core.rows import read_entries
from whentoask.core.yes_no import yes_or_no

IDS_SHOWN = 5
MOST_SEEDS = 100


class Prediction(BaseModel, allow_inf_nan=False):
    id: str
    output: str | None = None  # the first turn, as the model wrote it
    asked: bool | None = None
    question: str | None = None
    answer: str | None = None  # the final one
    self_contained: str | None = None  # the answer to PACIFIC's control
    confidence: float | None = Field(None, ge=0, le=1)
    ask_score: float | None = None
    capped: bool = False
    seed: int = Field(0, ge=0)

    @property
    def logprobs(self) -> list[float] | None:
        """Token probabilities that stand for its confidence."""
        return None if self.confidence is None else [math.log(self.confidence or 1e-300)]

    @field_validator("asked", "capped", mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any) -> Any:
        return given if (found := yes_or_no(str(given))) is None else found

    @field_validator("confidence", "ask_score", mode="before")
    @classmethod
    def _with_a_decimal_comma(cls, given: Any) -> Any:
        return given.replace(",", ".") if isinstance(given, str) else given

    @model_validator(mode="after")
    def _says_what_it_did(self) -> Self:
        if self.output is None and self.asked is None:
            raise ValueError("it needs an `output`, or `asked`")
        return self


def read_predictions(
    path: Path, ids: Collection[str], partial: bool
) -> dict[int, dict[str, Prediction]]:
    """Return each seed's predictions by id. Unless it is `partial`, each must have all `ids`."""
    by_seed: dict[int, list[Prediction]] = {}
    problems = []
    for entry in read_entries(path, ["id"], Prediction.model_fields):
        # An empty output is what the model said. Any other empty cell says nothing.
        kept = {"output"} if entry.values.get("asked") in (None, "") else set()
        values = {
            k: str(v) for k, v in entry.values.items() if v is not None and (v != "" or k in kept)
        }
        try:
            row = Prediction.model_validate(values)
        except ValidationError as error:
            problems.append(f"{entry.place}: {entry.problem or _first(error)}")
            continue
        if entry.problem:
            problems.append(f"{entry.place}: {entry.problem}")
        by_seed.setdefault(row.seed, []).append(row)
        if len(by_seed) > MOST_SEEDS:
            raise UserError(
                f"{path} has over {MOST_SEEDS} seeds. A `seed` names a whole run, so leave that "
                "column out if each item has its own."
            )
    for seed, own in by_seed.items() if not problems else ():
        named = f"With seed {seed}, " if len(by_seed) > 1 else ""
        problems += [named + fault for fault in _faults([row.id for row in own], ids, partial)]
    if problems or not by_seed:
        raise listing(f"{path} cannot be scored:", problems or ["it has no rows"])
    if len({frozenset(row.id for row in own) for own in by_seed.values()}) > 1:
        raise UserError(f"The seeds of {path} have different ids, so they cannot be averaged.")
    return {seed: {row.id: row for row in own} for seed, own in by_seed.items()}


def _faults(given: list[str], ids: Collection[str], partial: bool) -> Iterator[str]:
    counts = Counter(given)
    kinds = {
        "unknown, so check --benchmark and --scale": [name for name in counts if name not in ids],
        "repeated": [name for name, count in counts.items() if count > 1],
        "missing (--partial scores the rest)": []
        if partial
        else [i for i in ids if i not in counts],
    }
    for kind, names in kinds.items():
        if names:
            shown = ", ".join(name[:60] for name in names[:IDS_SHOWN])
            subject = "id is" if len(names) == 1 else "ids are"
            more = ", ..." if len(names) > IDS_SHOWN else ""
            yield f"{len(names):,} {subject} {kind}: {shown}{more}"


def _first(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = "".join(f"`{name}`: " for name in problem["loc"])
    return place + problem["msg"].removeprefix("Value error, ")
