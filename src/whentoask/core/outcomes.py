"""The one record that all statistics read: a row for each item, method and seed."""

import math
import typing
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from whentoask.core.errors import UserError
from whentoask.core.stored import FORMAT, check_format

_VERSION = b"whentoask.format"
_TYPES: dict[object, pa.DataType] = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
}
_NULLABLE = {pa.bool_(): pd.BooleanDtype()}


class Outcome(BaseModel):
    """A study adds its own columns by subclassing. None of them may hold benchmark text."""

    study: str
    dataset: str
    model: str
    method: str
    variant: str  # a sweep point or ablation; empty for the main setting
    seed: int
    item: str
    group: str  # what intervals resample: items of a group are not independent
    slice: str
    should_ask: bool
    asked: bool
    questions: int
    correct: bool | None  # None for a policy that only decides whether to ask
    confidence: float | None
    ask_score: float | None  # higher means readier to ask
    valid: bool  # whether every output could be parsed


def confidence_of(logprobs: Sequence[float] | None) -> float | None:
    """The geometric mean of a reply's token probabilities, if the model gave them."""
    return math.exp(fmean(logprobs)) if logprobs else None


def write_outcomes(path: Path, outcomes: Sequence[Outcome]) -> None:
    pq.write_table(_as_table(outcomes), path, compression="zstd")


def as_frame(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """The same as writing the outcomes and reading them back."""
    return _as_table(outcomes).to_pandas(types_mapper=_NULLABLE.get)


def write_table(path: Path, rows: pd.DataFrame) -> None:
    """Write rows that have no record of their own, so that `read_outcomes` reads them."""
    table = pa.Table.from_pandas(rows, preserve_index=False)
    pq.write_table(table.replace_schema_metadata({_VERSION: str(FORMAT)}), path, compression="zstd")


def read_outcomes(path: Path) -> pd.DataFrame:
    try:
        table = pq.read_table(path)
        check_format(path, int((table.schema.metadata or {})[_VERSION]))
    except (OSError, KeyError, pa.ArrowException):
        raise UserError(f"{path} is missing, damaged, or not a file of outcomes.") from None
    return table.to_pandas(types_mapper=_NULLABLE.get)


def _as_table(outcomes: Sequence[Outcome]) -> pa.Table:
    if not outcomes:
        raise UserError("There is nothing to score: no method found anything to train on.")
    columns = {
        name: _TYPES[(typing.get_args(field.annotation) or [field.annotation])[0]]
        for name, field in type(outcomes[0]).model_fields.items()
    }
    schema = pa.schema(columns, metadata={_VERSION: str(FORMAT)})
    return pa.Table.from_pylist([outcome.model_dump() for outcome in outcomes], schema)
