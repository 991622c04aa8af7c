"""Read a benchmark's JSON against its expected shape, and set aside the rows that do not fit.

Nobody can edit a pinned file, so a few such rows are left out of it, and counted. In any other
file, one is an error.
"""

import logging
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import TypeAdapter, ValidationError, WrapValidator

from whentoask.core.errors import findings, invalid, listing
from whentoask.core.layout import PINNED
from whentoask.core.step import Statistics

Row = TypeVar("Row")
Place = TypeVar("Place")
MOST_SHARE = 0.05  # of a file's rows. More suggests that the reader is wrong, and not the rows.
_adapter = cache(TypeAdapter)
_COUNT = re.compile(r"odd (\w+ in .+)")

log = logging.getLogger(__name__)


def parse_json(source: object, content: bytes, shape: type[Row]) -> Row:
    """Return the JSON in this shape, or raise an error that names the source and the place."""
    try:
        return _validate_json(content, shape)
    except ValidationError as error:
        raise invalid(source, error) from None


@dataclass(frozen=True)
class Odd:
    """Stands in the place of a row that could not be read."""

    problem: str


def _or_odd(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError as error:
        return Odd("; ".join(findings(error)))


# In a file's shape, `MayBeOdd[Row]` is read as a `Row` or an `Odd`, which `sift` then removes.
MayBeOdd = Annotated[Row, WrapValidator(_or_odd)]


def parse_row(content: bytes, shape: type[Row]) -> Row | Odd:
    """Read a row that is a JSON document of its own, such as a line or an archive's member."""
    return _or_odd(content, lambda document: _validate_json(document, shape))


def is_pinned(file: Path) -> bool:
    return file.absolute().is_relative_to(PINNED.absolute())


class OddRows:
    """Leaves odd rows out of the files that one step reads, and counts them for its manifest."""

    def __init__(self) -> None:
        self.statistics: Statistics = {}

    def sift(self, file: Path, unit: str, rows: Mapping[Place, Row | Odd]) -> dict[Place, Row]:
        """Return the sound rows. A message names each other one by `unit` and its place."""
        odd = [f"{unit} {at}: {row.problem}" for at, row in rows.items() if isinstance(row, Odd)]
        self.leave_out(file, unit, odd, len(rows))
        return {at: row for at, row in rows.items() if not isinstance(row, Odd)}

    def sift_list(self, file: Path, unit: str, rows: Iterable[Row | Odd]) -> list[Row]:
        return list(self.sift(file, unit, dict(enumerate(rows, 1))).values())

    def leave_out(self, file: Path, unit: str, problems: list[str], total: int) -> None:
        """Count one row for each problem, or refuse the file."""
        if not problems:
            return
        if not is_pinned(file):
            raise listing(f"{file} is not valid:", problems)
        if len(problems) > MOST_SHARE * total:
            raise listing(
                f"{len(problems):,} of the {total:,} {unit}s in {file} cannot be read, and at most "
                f"{MOST_SHARE:.0%} may be left out:",
                problems,
            )
        rows = f"{unit}s in {file.name}"
        counts: Statistics = {f"odd {rows}": len(problems), f"all {rows}": total}
        self.statistics |= counts
        (sentence,) = in_words([counts])
        log.warning("%s", listing(sentence, problems, shown=3))


def in_words(runs: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return a sentence for each file that these runs' statistics say rows were left out of."""
    sentences = (
        f"Of the {run[f'all {match[1]}']:,.0f} {match[1]}, we left out {run[name]:,.0f} that could "
        "not be read."
        for run in runs
        for name in run
        if (match := _COUNT.fullmatch(name))
    )
    return list(dict.fromkeys(sentences))


def _validate_json(content: bytes, shape: type[Row]) -> Row:
    return _adapter(shape).validate_json(content.removeprefix(BOM_UTF8))  # type: ignore[arg-type]
