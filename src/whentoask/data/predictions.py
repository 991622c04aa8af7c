"""What some other program made of a benchmark's questions, as a researcher's file has it."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from whentoask.core.errors import UserError, listing
from whentoask.core.text.replies import read_reply
from whentoask.core.text.verdicts import yes_or_no
from whentoask.data.harnesses import RequestFailedError, entries_of, reply_in, rows_in
from whentoask.models.set_up import FIRST_REPLIES

IDS_SHOWN = 5
MOST_SEEDS = 100
REPLIES = ("output", "question", "answer", "self_contained")  # the columns that a model writes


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

    @property
    def overrules_its_output(self) -> bool:
        """Whether the output answers at once, and `answer` says something else."""
        if self.output is None or self.answer is None or self.asked:
            return False
        reply = read_reply(self.output)
        return not reply.asks and reply.body != read_reply(self.answer).body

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


BySeed = dict[int, dict[str, Prediction]]


def read_predictions(path: Path, ids: Collection[str], partial: bool) -> BySeed:
    """Return each seed's predictions by id. Unless it is `partial`, each must have all `ids`."""
    by_seed = _read(path, ids, partial)
    if len({frozenset(own) for own in by_seed.values()}) > 1:
        raise UserError(f"The seeds of {path} have different ids, so they cannot be averaged.")
    return by_seed


def with_answers(
    first: BySeed, path: Path, due: Mapping[int, Collection[str]], partial: bool
) -> BySeed:
    """Add a second file's replies, for the items on which each seed asked and was answered.

    If it is `partial`, an item without such a reply is left out.
    """
    later = _read(path, {name for names in due.values() for name in names}, partial, is_second=True)
    if len(first) == len(later) == 1:  # so the second file need not name the seed
        later = dict(zip(first, later.values(), strict=True))
    missing = {name for seed in first for name in due[seed] if name not in later.get(seed, ())}
    if missing and not partial:
        shown = ", ".join(sorted(missing)[:IDS_SHOWN])
        raise UserError(
            f"{path} has no reply for {len(missing):,} items that asked, with their `seed`, such "
            f"as {shown}. --partial scores the rest."
        )

    def completed(seed: int, begun: Prediction) -> Prediction:
        if begun.id not in due[seed]:
            return begun
        second = later[seed][begun.id]
        return begun.model_copy(
            update={"answer": second.output, "capped": begun.capped or second.capped}
        )

    return {
        seed: {name: completed(seed, one) for name, one in own.items() if name not in missing}
        for seed, own in first.items()
    }


def _read(path: Path, ids: Collection[str], partial: bool, is_second: bool = False) -> BySeed:
    by_seed: dict[int, list[Prediction]] = {}
    problems, failed = [], set()
    for entry in entries_of(path, Prediction.model_fields):
        try:
            if entry.problem:
                raise ValueError(entry.problem)
            values = (
                {"output": entry.values.get("answer")} | entry.values if is_second else entry.values
            )
            for row in map(_prediction, rows_in(values)):
                by_seed.setdefault(row.seed, []).append(row)
        except RequestFailedError as error:
            failed.add(error.item)
            if not partial:
                problems.append(
                    f"{entry.place}: it got no reply (--partial scores the rest): {error}"
                )
        except ValueError as error:
            problems.append(f"{entry.place}: {_first(error)}")
        if len(by_seed) > MOST_SEEDS:
            raise UserError(
                f"{path} has over {MOST_SEEDS} seeds. A `seed` names a whole run, so leave that "
                "column out if each item has its own."
            )
    for seed, own in by_seed.items() if not problems else ():
        named = f"With seed {seed}, " if len(by_seed) > 1 else ""
        problems += [
            named + fault for fault in _faults([row.id for row in own], ids, partial or is_second)
        ]
    if problems or not by_seed:
        raise listing(f"{path} cannot be scored:", problems or ["it has no replies"])
    _refuse_if_blank(path, [row for own in by_seed.values() for row in own])
    return {
        seed: {row.id: row for row in own if row.id not in failed} for seed, own in by_seed.items()
    }


def _prediction(row: dict[str, Any]) -> Prediction:
    # An empty output is what the model said. Any other empty cell says nothing.
    kept = {"output"} if row.get("asked") in (None, "") else set()
    values: dict[str, Any] = {}
    for name in Prediction.model_fields:
        if (cell := row.get(name)) is not None and (cell != "" or name in kept):
            values[name] = cell if name in REPLIES else str(cell)
    for name in REPLIES:
        if name in values:
            reply = reply_in(values[name], name)
            values |= {name: reply.text} | ({} if reply.finished else {"capped": True})
    prediction = Prediction.model_validate(values)
    if "ambiguous" in row and prediction.overrules_its_output:
        raise ValueError(
            "it has a data file's `ambiguous`, so its `answer` may be the right one, and would be "
            "scored in place of `output`. Leave out `answer`, or else `ambiguous`"
        )
    return prediction


def _refuse_if_blank(path: Path, rows: list[Prediction]) -> None:
    is_silent = (row.asked is None and not read_reply(row.output or "").body for row in rows)
    if len(rows) >= FIRST_REPLIES and all(is_silent) and not any(row.answer for row in rows):
        raise UserError(
            f"None of the {len(rows):,} replies in {path} can be read, so nothing is scored. The "
            f"first is {(rows[0].output or '')[:200]!r}. A reply is empty if the model ran out of "
            "tokens while it reasoned, or if the server put it all in the reasoning."
        )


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


def _first(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    place = "".join(f"`{name}`: " for name in problem["loc"])
    return place + problem["msg"].removeprefix("Value error, ")
