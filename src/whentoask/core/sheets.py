"""Tables as people save them: a workbook, or text with commas, semicolons, tabs or bars."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from whentoask.core.errors import UserError

LARGEST_FILE = 500_000_000  # bytes, and of a workbook unpacked; images take nearly all of them
MOST_ROWS, MOST_COLUMNS = 200_000, 200
HEADER_WITHIN = 20  # rows, to leave room for a title
SEPARATORS = ",;\t|"
TOO_WIDE = "its cells do not match the header. Put quotes around text that holds the separator"
_SPLIT_NUMBER = re.compile(r"(?<![\w.,])\d{1,3}\t\d{3}(?!\w)")
Grid = Iterator[tuple[int, Sequence[str]]]  # each row, with the line on which it starts


class NoHeaderError(UserError):
    def __init__(self, message: str, headings: list[str]) -> None:
        super().__init__(message)
        self.headings = headings  # of the row that is likeliest to be the header


class Row(NamedTuple):
    number: int  # as a spreadsheet program shows it
    line: int  # as an editor does. A cell may span lines.
    cells: dict[str, str]  # by heading, and as they were typed
    too_wide: bool  # so its cells may be under the wrong headings


def read_sheet(path: Path, required: Collection[str], optional: Collection[str] = ()) -> list[Row]:
    """Read every row below the header that is not empty."""
    nearest: list[str] = []
    for grid in _workbook(path) if path.suffix.lower() == ".xlsx" else _text(path, required):
        numbered = enumerate(grid, 1)
        for _, (_, row) in islice(numbered, HEADER_WITHIN):
            names = list(map(as_heading, row))
            if set(required) <= set(names):
                for name in (name for name in [*required, *optional] if names.count(name) > 1):
                    raise UserError(f"{path} has two columns called {name}.")
                return _body(path, numbered, names)
            nearest = max(
                nearest,
                names,
                key=lambda row_names: (len({*row_names} & {*required}), len(row_names)),
            )
    message = f"{path} has no header row with the columns {', '.join(required)}."
    if found := [name[:40] for name in nearest[:MOST_COLUMNS] if name]:
        missing = next(name for name in required if name not in nearest)
        message += f" The likeliest lacks {missing}, and has: {', '.join(found)}."
    raise NoHeaderError(message, found)


@lru_cache(1024)  # since each row of JSON has the same keys
def as_heading(text: str) -> str:
    """Such as "clarifying_question", for " Clarifying Question"."""
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


def read_text(path: Path) -> str:
    check_size(path)
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            if len(text := file.read(LARGEST_FILE + 1)) > LARGEST_FILE:
                raise UserError(f"{path} unpacks to over {LARGEST_FILE:,} bytes.")
            return text
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path} is not a whole gzip file.") from None
    except UnicodeDecodeError:
        with opener(path, "rb") as file:  # the error knows only the piece that was being decoded
            line = (
                file.read(LARGEST_FILE).decode(errors="replace").partition("\ufffd")[0].count("\n")
                + 1
            )
        raise UserError(
            f'Line {line} of {path} is not UTF-8 text. Save the file as UTF-8 ("CSV UTF-8").'
        ) from None


def check_size(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"There is no file {path.absolute()}.")
    if path.stat().st_size > LARGEST_FILE:
        raise UserError(f"{path} has over {LARGEST_FILE:,} bytes.")


def _body(
    path: Path, rows: Iterable[tuple[int, tuple[int, Sequence[str]]]], names: list[str]
) -> list[Row]:
    named = max(at for at, name in enumerate(names) if name) + 1
    found, widths = [], []
    for number, (line, row) in rows:
        cells = [cell.strip() for cell in row]
        if any(cells):
            padded = zip(names, cells + [""] * (named - len(cells)), strict=False)
            by_name = {name: cell for name, cell in padded if name}
            # A row may leave out its last cells, and so hide that a number has taken two.
            split = len(cells) < named and _SPLIT_NUMBER.search("\t".join(cells))
            found.append(Row(number, line, by_name, too_wide=bool(split) or any(cells[named:])))
            widths.append(len(cells))
        if len(found) > MOST_ROWS:
            raise UserError(f"{path} has over {MOST_ROWS:,} rows.")
    # An empty cell too many is a sign as well, unless every row ends with a separator.
    usual = max(len(names), min(widths, default=0))
    return [
        row._replace(too_wide=row.too_wide or width > usual)
        for row, width in zip(found, widths, strict=True)
    ]


def _text(path: Path, required: Collection[str]) -> Iterator[Grid]:
    text = read_text(path)

    def rows(separator: str) -> Grid:
        lines, read, strict = io.StringIO(text), 0, False
        while True:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
            try:
                row = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                if not strict:  # perhaps only because this is not its separator
                    return
                advice = "Save longer texts as JSONL. " * ("field limit" in str(error))
                raise UserError(
                    f"Line {read + 1} of {path} cannot be read ({error}). {advice}A cell that "
                    "starts with a quote must end with one, and a quote inside it must be doubled."
                ) from None
            if any(row[MOST_COLUMNS:]):
                raise UserError(f"Line {read + 1} of {path} has over {MOST_COLUMNS} columns.")
            yield read + 1, row[:MOST_COLUMNS]
            read += reader.line_num
            # Below the header, a stray quote would swallow rows without a word.
            strict = strict or set(required) <= set(map(as_heading, row))

    return map(rows, SEPARATORS)


def _workbook(path: Path) -> Iterator[Grid]:
    import openpyxl

    check_size(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE:
                raise UserError(f"{path} unpacks to over {LARGEST_FILE:,} bytes.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError):
        raise UserError(f"{path} is not an .xlsx workbook. Save it as one, or as CSV.") from None
    for sheet in book.worksheets:
        rows = sheet.iter_rows(min_row=1, max_col=MOST_COLUMNS, values_only=True)
        yield enumerate((["" if cell is None else str(cell) for cell in row] for row in rows), 1)
