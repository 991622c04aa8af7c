"""The rows of a user's file, in any format that people release, with each value as it was typed."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from whentoask.core.errors import UserError, unknown
from whentoask.data.sheets import (
    LARGEST_FILE,
    MOST_COLUMNS,
    MOST_ROWS,
    TOO_WIDE,
    Required,
    as_heading,
    check_size,
    check_unpacked,
    choices,
    read_sheet,
    read_text,
)

JSON = (".jsonl", ".ndjson", ".json")
MOST_BROKEN_LINES = 100
MOST_LEVELS = 100  # of lists and objects within each other
TOO_DEEP = f"it is nested too deeply. The most is {MOST_LEVELS} levels"
BYTES_PER_VALUE = 8  # the least that one takes in memory, though Parquet can pack it into none
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff]*")  # so that one array reads like lines
_ENCODED_ROWS = re.compile(r"[\s\[]*\{")
_POSITION = re.compile(r"_?[0-9]{1,6}")  # in a list. As a heading, -1 is written _1.
WHOLE_LIST = "*"  # the last step of a path, which says that a cell holds a list


class Entry(NamedTuple):
    line: int
    values: dict[str, Any]  # by heading
    problem: str = ""
    unit: str = "line"  # or "row", where the file has no lines to point at

    @property
    def place(self) -> str:
        return f"{self.unit} {self.line}"


def read_entries(
    path: Path,
    required: Required,
    optional: Collection[str],
    under: str | None = None,
    decode: bool = False,
) -> list[Entry]:
    """Read every row. In JSON they may lie `under` a key, which is found if it is the only one.

    A data set's rows may have been encoded as JSON twice, and `decode` reads those too.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in JSON:
        entries = _within_limit(_objects(read_text(path), decode), path)
        return _unwrapped(path, entries, required, under, decode)
    if suffix == ".parquet":
        return numbered(_parquet(path), path)
    if suffix in (".xls", ".ods"):
        raise UserError(f'Save {path} as .xlsx, or as "CSV UTF-8".')
    if suffix in (".yaml", ".yml"):
        raise UserError(f"{path} looks like a config. Check it with: whentoask plan --config FILE")
    rows = read_sheet(path, required, optional)
    return [Entry(row.line, row.cells, TOO_WIDE if row.too_wide else "") for row in rows]


def numbered(rows: Iterable[Any], source: object, decode: bool = False) -> list[Entry]:
    def entries() -> Iterator[Entry]:
        for number, row in enumerate(rows, 1):
            if decode and _is_encoded(row):
                yield from (one._replace(line=number, unit="row") for one in _objects(row))
            elif problem := _problem_with(row, "it has no named fields"):
                yield Entry(number, {}, problem, "row")
            else:
                values = {as_heading(str(key)): value for key, value in row.items()}
                yield Entry(number, values, "", "row")

    return _within_limit(entries(), source)


def _within_limit(entries: Iterable[Entry], source: object) -> list[Entry]:
    taken = list(islice(entries, MOST_ROWS + 1))
    if len(taken) > MOST_ROWS:
        raise UserError(f"{source} has over {MOST_ROWS:,} rows.")
    return taken


def decoded(cell: str) -> Any:
    """Read a cell that holds a JSON list or object. A ValueError says what is wrong with it."""
    try:
        value = _DECODER.decode(cell)
    except (ValueError, RecursionError) as error:
        raise ValueError(_complaint(error, cell)) from None
    if is_too_deep(value):
        raise ValueError(TOO_DEEP)
    return value


def is_too_deep(value: dict | list) -> bool:
    level = [value]
    for _ in range(MOST_LEVELS):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, (dict, list))
        ]
        if not level:
            return False
    return True


def look_up(values: Any, path: str) -> Any:
    """Follow a dotted path. In a list, a number picks one element, and a name is found in each."""
    if isinstance(values, dict) and path in values:
        return values[path]
    if path == WHOLE_LIST:
        return values
    first, _, rest = path.partition(".")
    if isinstance(values, dict):
        inner = next((value for key, value in values.items() if as_heading(key) == first), None)
    elif not isinstance(values, list):
        return None
    elif _is_a_position(first, values):
        at = int(first.replace("_", "-"))
        inner = values[at] if -len(values) <= at < len(values) else None
    else:
        return [look_up(value, path) for value in values]
    return look_up(inner, rest) if rest else inner


def _is_a_position(step: str, values: list) -> bool:
    """A number is a name instead if the list's elements have a field that is called so."""
    return bool(_POSITION.fullmatch(step)) and not any(
        isinstance(value, dict) and step in value for value in values
    )


def paths_in(values: Any, within: str = "", depth: int = 4) -> Iterator[str]:
    """Yield the dotted path of each field, and of each field inside it."""
    for inner in values[:3] if isinstance(values, list) else [values]:
        if isinstance(inner, dict) and depth:
            for key, value in inner.items():
                yield (path := within + as_heading(key))
                yield from paths_in(value, f"{path}.", depth - 1)


def _problem_with(row: Any, if_no_object: str) -> str:
    if not isinstance(row, dict):
        return if_no_object
    return TOO_DEEP if is_too_deep(row) else ""


def _unwrapped(
    path: Path, entries: list[Entry], required: Required, under: str | None, decode: bool
) -> list[Entry]:
    if len(entries) != 1 or entries[0].problem:
        return entries
    whole = entries[0].values
    if _has_all(whole, required) and not under:
        return entries
    if len(whole) > MOST_COLUMNS:
        raise UserError(
            f"{path} is one object with {len(whole):,} keys. Save its rows as a list, or as JSONL."
        )
    first = {key: value[:1] if isinstance(value, list) else value for key, value in whole.items()}
    starts = {name: _start_of(look_up(first, name)) for name in paths_in(whole, depth=2)}
    lists = [name for name, start in starts.items() if isinstance(start, dict)]
    if decode and (under or not lists):
        lists += [name for name, start in starts.items() if _is_encoded(start)]
    if under and as_heading(under) not in lists:
        raise UserError(f"{path}: {unknown('key with rows', under, lists)}")
    lists = [as_heading(under)] if under else [name for name in lists if "." not in name] or lists
    if len(lists) > 1 and not decode:  # no option chooses, so the columns have to
        lists = [name for name in lists if _has_all(starts[name], required)] or lists
    if len(lists) > 1:
        advice = "Choose one with --rows KEY" if decode else "Save the right ones as a file"
        raise UserError(f"{path} has rows under several keys: {', '.join(lists)}. {advice}.")
    return numbered(look_up(whole, lists[0]), path, decode) if lists else entries


def _has_all(row: dict[str, Any], required: Required) -> bool:
    return all(
        any(look_up(row, name) is not None for name in choices(column)) for column in required
    )


def _start_of(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else None


def _is_encoded(row: Any) -> bool:
    return isinstance(row, str) and bool(_ENCODED_ROWS.match(row))


def _parquet(path: Path) -> list[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    check_size(path)
    try:
        _check_parquet(path, pq.read_metadata(path))
        return pq.read_table(path).to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a sound Parquet file: {error}") from None


def _check_parquet(path: Path, metadata: Any) -> None:
    """Refuse a file that is too large once it is unpacked, without unpacking it."""
    import pyarrow.parquet as pq

    if metadata.num_rows > MOST_ROWS:
        raise UserError(f"{path} has over {MOST_ROWS:,} rows.")
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    check_unpacked(
        path,
        sum(max(one.total_uncompressed_size, BYTES_PER_VALUE * one.num_values) for one in chunks),
    )
    # A text that many rows share is stored once, and counted once in those sizes.
    shared = {one.path_in_schema for one in chunks if one.has_dictionary_page}
    with pq.ParquetFile(path, read_dictionary=list(shared)) as file:
        size = sum(
            _shared_bytes(array)
            for at in range(len(groups))
            for name in shared
            for column in file.read_row_group(at, [name], use_threads=False).columns
            for array in column.chunks
        )
    if size > LARGEST_FILE:
        raise UserError(f"{path} unpacks to over {LARGEST_FILE:,} bytes.")


def _shared_bytes(array: Any) -> int:
    """Count the bytes of an Arrow array's shared texts, once for each use."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(array, pa.DictionaryArray):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_shared_bytes, array.flatten()))
    return _shared_bytes(array.values) if pa.types.is_nested(array.type) else 0


def _objects(text: str, decode: bool = False) -> Iterator[Entry]:
    """Yield the objects of JSON lines or of an array. `decode` also looks inside JSON strings."""
    end, start, line, broken = 0, 0, 1, 0
    while broken < MOST_BROKEN_LINES:
        before, start = start, _BETWEEN_OBJECTS.match(text, end).end()  # type: ignore[union-attr]
        if start == len(text):
            return
        line += text.count("\n", before, start)
        try:
            values, end = _DECODER.raw_decode(text, start)
            problem = _problem_with(values, "it is not a JSON object")
        except (ValueError, RecursionError) as error:
            values, problem = None, _complaint(error)
        if not problem:
            yield Entry(line, values)
        elif decode and _is_encoded(values):
            for entry in _objects(values):
                yield entry._replace(line=line)
                broken += bool(entry.problem)
        else:
            yield Entry(line, {}, problem)
            end, broken = text.find("\n", start) + 1 or len(text), broken + 1
    yield Entry(line, {}, "the rest was not read, since so much of it is broken")


def _complaint(error: ValueError | RecursionError, cell: str = "") -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    if cell.startswith("'", error.pos):
        return "it has Python's single quotes, and is not JSON. Save it with json.dumps"
    return f"it is not valid JSON ({error.msg})"


def _by_heading(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if (heading := as_heading(key)) in values:
            raise ValueError(f"it has the key {key!r} twice")
        values[heading] = value
    return values


_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_by_heading
)
