"""The one record that all statistics read: a row for each item, method and seed.

Planning imports every benchmark's scorer, so pandas and pyarrow are imported only where used.
"""

import math
import typing
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from pydantic import BaseModel

from whentoask.core.errors import UserError
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import FORMAT, check_format

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame"
Column: TypeAlias = "pd.Series"
_VERSION = b"whentoask.format"
_ARROW_TYPES: dict[object, str] = {str: "string", int: "int64", float: "float64", bool: "bool"}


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


def frame(rows: Iterable[Sequence[Any]], *columns: str) -> Frame:
    import pandas as pd

    return pd.DataFrame(rows, columns=list(columns))


class ScoredRun(Protocol):
    """One evaluation's transcripts, as a benchmark scores them."""

    def outcomes(self) -> Iterable[Outcome]: ...


def score_runs(workspace: Workspace, runs: Iterable[ScoredRun]) -> Statistics:
    """Write the outcomes of these runs. Every benchmark's scoring step ends here."""
    outcomes = [outcome for run in runs for outcome in run.outcomes()]
    _write(workspace.out / "outcomes.parquet", _as_table(outcomes))
    return {"outcomes": len(outcomes)}


def as_frame(outcomes: Sequence[Outcome]) -> Frame:
    """The same as writing the outcomes and reading them back."""
    return _to_pandas(_as_table(outcomes))


def write_table(path: Path, rows: Frame) -> None:
    """Write rows that have no record of their own, so that `read_outcomes` reads them."""
    import pyarrow as pa

    _write(path, pa.Table.from_pandas(rows, preserve_index=False))


def read_outcomes(path: Path) -> Frame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(path)
        check_format(path, int((table.schema.metadata or {})[_VERSION]))
    except (OSError, KeyError, pa.ArrowException):
        raise UserError(f"{path} is missing, damaged, or not a file of outcomes.") from None
    return _to_pandas(table)


def in_one_piece(rows: Frame) -> Frame:
    """Join the pieces in which `concat` leaves text, or Arrow would join them at each selection."""
    import pandas as pd
    import pyarrow as pa

    texts = {
        name: pd.array(pieces.combine_chunks(), column.dtype)
        for name, column in rows.items()
        if isinstance(column.array, pd.arrays.ArrowStringArray)
        and (pieces := pa.chunked_array(pa.array(column))).num_chunks > 1
    }
    return rows.assign(**texts)


def _as_table(outcomes: Sequence[Outcome]) -> Any:
    import pyarrow as pa

    if not outcomes:
        raise UserError("There is nothing to score: no method found anything to train on.")
    columns = {
        name: _ARROW_TYPES[(typing.get_args(field.annotation) or [field.annotation])[0]]
        for name, field in type(outcomes[0]).model_fields.items()
    }
    return pa.Table.from_pylist([outcome.model_dump() for outcome in outcomes], pa.schema(columns))


def _write(path: Path, table: Any) -> None:
    import pyarrow.parquet as pq

    pq.write_table(table.replace_schema_metadata({_VERSION: str(FORMAT)}), path, compression="zstd")


def _to_pandas(table: Any) -> Frame:
    import pandas as pd

    return table.to_pandas(types_mapper=lambda kind: pd.BooleanDtype() if kind == "bool" else None)
