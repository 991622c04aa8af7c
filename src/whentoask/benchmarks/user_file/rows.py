"""The rows of a user's file, whether it is CSV or JSON, with every value as it was typed."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from whentoask.core.errors import UserError
from whentoask.core.sheets import MOST_ROWS, TOO_WIDE, as_heading, read_sheet, read_text

JSON = (".jsonl", ".ndjson", ".json")
MOST_BROKEN_LINES = 100
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff]*")  # so that one array reads like lines


class Entry(NamedTuple):
    line: int
    values: dict[str, Any]  # by heading
    problem: str = ""


def read_entries(path: Path, required: Collection[str], optional: Collection[str]) -> list[Entry]:
    suffix = path.suffix.lower()
    if suffix in JSON:
        return list(_objects(path))
    if suffix in (".xlsx", ".xls", ".ods"):
        raise UserError(
            f'Save {path} as "CSV UTF-8". A workbook keeps numbers and dates, not what was typed.'
        )
    if suffix in (".yaml", ".yml"):
        raise UserError(f"{path} looks like a config. Check it with: whentoask plan --config FILE")
    rows = read_sheet(path, required, optional)
    return [Entry(row.line, row.cells, TOO_WIDE * row.too_wide) for row in rows]


def _objects(path: Path) -> Iterator[Entry]:
    text = read_text(path)
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=tuple
    )
    end, start, line, broken = 0, 0, 1, 0
    for _ in range(MOST_ROWS + 1):
        before, start = start, _BETWEEN_OBJECTS.match(text, end).end()  # type: ignore[union-attr]
        if start == len(text):
            return
        line += text.count("\n", before, start)
        try:
            pairs, end = decoder.raw_decode(text, start)
            values, problem = _by_heading(pairs), ""
        except json.JSONDecodeError as error:
            problem = f"it is not valid JSON ({error.msg})"
        except (ValueError, RecursionError) as error:
            problem = str(error) if isinstance(error, ValueError) else "it is nested too deeply"
        yield Entry(line, {} if problem else values, problem)
        if problem:
            end, broken = text.find("\n", start) + 1 or len(text), broken + 1
        if broken == MOST_BROKEN_LINES:
            yield Entry(line, {}, "the rest was not read, since so much of it is broken")
            return
    raise UserError(f"{path} has over {MOST_ROWS:,} rows.")


def _by_heading(pairs: Any) -> dict[str, Any]:
    if not isinstance(pairs, tuple):
        raise ValueError("it is not a JSON object")
    values: dict[str, Any] = {}
    for key, value in pairs:
        if as_heading(key) in values:
            raise ValueError(f"it has the key {key!r} twice")
        values[as_heading(key)] = value
    return values
