"""Tables as people save them: a workbook, or text with commas, semicolons or tabs."""

import csv
import io
import zipfile
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from whentoask.errors import UserError

LARGEST_FILE = 500_000_000  # bytes, and of a workbook unpacked; images take nearly all of them
MOST_ROWS, MOST_COLUMNS = 200_000, 200
HEADER_WITHIN = 20  # rows, to leave room for a title
YES, NO = {"yes", "y", "true", "1"}, {"no", "n", "false", "0"}

Rows = dict[int, dict[str, str]]  # by their numbers, as a spreadsheet program shows them


def read_sheet(path: Path, columns: Collection[str]) -> Rows:
    """These columns of each row that is not empty. Cells stay text, as they were typed."""
    if path.stat().st_size > LARGEST_FILE:
        raise UserError(f"{path} has over {LARGEST_FILE:,} bytes.")
    for grid in _workbook(path) if path.suffix.lower() == ".xlsx" else _text(path):
        numbered = enumerate(grid, 1)
        for _, row in islice(numbered, HEADER_WITHIN):
            names = [cell.strip().lower() for cell in row]
            if all(name in names for name in columns):
                if twice := [name for name in columns if names.count(name) > 1]:
                    raise UserError(f"{path} has two columns called {twice[0]}.")
                return _body(path, numbered, {name: names.index(name) for name in columns})
    raise UserError(f"{path} has no header row with the columns {', '.join(columns)}.")


def yes_or_no(cell: str) -> bool | None:
    return True if cell.lower() in YES else False if cell.lower() in NO else None


def _body(path: Path, rows: Iterator[tuple[int, Sequence[str]]], places: dict[str, int]) -> Rows:
    found = {}
    for number, row in rows:
        cells = {name: row[at].strip() if at < len(row) else "" for name, at in places.items()}
        if any(cells.values()):
            found[number] = cells
        if len(found) > MOST_ROWS:
            raise UserError(f"{path} has over {MOST_ROWS:,} rows.")
    return found


def _text(path: Path) -> Iterator[Iterator[Sequence[str]]]:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from None

    def rows(separator: str) -> Iterator[Sequence[str]]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        try:
            yield from reader
        except csv.Error as error:
            raise UserError(f"Line {reader.line_num} of {path} cannot be read: {error}.") from None

    return map(rows, ",;\t")


def _workbook(path: Path) -> Iterator[Iterator[Sequence[str]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE:
                raise UserError(f"{path} unpacks to over {LARGEST_FILE:,} bytes.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError):
        raise UserError(f"{path} is not an .xlsx workbook. Save it as one, or as CSV.") from None
    for sheet in book.worksheets:
        rows = sheet.iter_rows(min_row=1, max_col=MOST_COLUMNS, values_only=True)
        yield (["" if cell is None else str(cell) for cell in row] for row in rows)
