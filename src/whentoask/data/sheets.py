"""Tables as people save them: a workbook, or text with commas, semicolons, tabs or bars."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from whentoask.core.errors import UserError

LARGEST_FILE = 500_000_000  # bytes, packed or unpacked; a workbook's images take nearly all of them
MOST_ROWS, MOST_COLUMNS = 200_000, 200
LAST_ROW = 1_048_576  # of a spreadsheet, which may be saved with all its empty rows
MOST_LINES = 25_000_000  # as many as the largest file has if it is indented JSON
# Rows that differ do not pack as tightly as this. A small file may still unpack to its allowance,
# which is less for a workbook, since XML is ten times as slow to read.
MOST_PACKING, ALLOWANCE, WORKBOOK_ALLOWANCE = 200, 20_000_000, 1_000_000
HEADER_WITHIN = 20  # rows, to leave room for a title
SEPARATORS = ",;\t|"
TOO_WIDE = "its cells do not match the header. Put quotes around text that holds the separator"
_SPLIT_NUMBER = re.compile(r"(?<![\w.,])\d{1,3}\t\d{3}(?!\w)")
_LINE = re.compile(r".+\n?|\n")
_LIKE_A_HEADING = re.compile(r"[^\W\d][\w.]{0,39}")
NumberedRows = Iterator[tuple[int, Sequence[str]]]  # each row, with the line on which it starts
Required = Collection[str | tuple[str, ...]]  # columns. Of a tuple, any one will do.


class NoHeaderError(UserError):
    def __init__(self, message: str, headings: list[str]) -> None:
        super().__init__(message)
        self.headings = headings  # of the row that is likeliest to be the header


class SheetRow(NamedTuple):
    number: int  # as a spreadsheet program shows it
    line: int  # as an editor does. A cell may span lines.
    cells: dict[str, str]  # by heading, and as they were typed
    too_wide: bool  # so its cells may be under the wrong headings


def read_sheet(path: Path, required: Required, optional: Collection[str] = ()) -> list[SheetRow]:
    """Read every row below the header that is not empty."""
    tops = []
    for grid in _workbook(path) if path.suffix.lower() == ".xlsx" else _text(path, required):
        numbered, top = enumerate(grid, 1), []
        for _, (_, row) in islice(numbered, HEADER_WITHIN):
            names = _headings(row)
            if not _lacking(required, names):
                for name in (*(_heading_of(column, names) for column in required), *optional):
                    if names.count(name) > 1:
                        raise UserError(f"{path} has two columns called {name}.")
                return _body(path, numbered, names)
            top.append([name for name in names if name])
        tops.append(top)
    wanted = ", ".join(choices(column)[0] for column in required)
    message = f"{path} has no header row with the columns {wanted}."
    if likeliest := _likeliest_header(tops, required):
        shown = ", ".join(name[:40] for name in likeliest)
        message += f" The likeliest lacks {_lacking(required, likeliest)[0]}, and has: {shown}."
    raise NoHeaderError(message, likeliest)


def choices(column: str | tuple[str, ...]) -> tuple[str, ...]:
    return (column,) if isinstance(column, str) else column


def is_among(path: str, headings: Container[str]) -> bool:
    """Whether a dotted path is one of these columns, or leads into one."""
    return path in headings or path.partition(".")[0] in headings


@lru_cache(1024)  # since each row of JSON has the same keys
def as_heading(text: str) -> str:
    """Return a column's name in one spelling: "clarifying_question", for " Clarifying Question"."""
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


def read_text(path: Path) -> str:
    check_size(path)
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    content, lines = io.BytesIO(), 0
    try:
        with opener(path, "rb") as file:
            while piece := file.read(2**20):
                content.write(piece)
                check_unpacked(path, content.tell())
                if (lines := lines + piece.count(b"\n")) > MOST_LINES:
                    raise UserError(f"{path} has over {MOST_LINES:,} lines.")
        content.seek(0)
        return io.TextIOWrapper(content, encoding="utf-8-sig").read()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path} is not a whole gzip file.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f'Line {line} of {path} is not UTF-8 text. Save the file as UTF-8 ("CSV UTF-8").'
        ) from None


def check_size(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"There is no file {path.absolute()}.")
    if path.stat().st_size > LARGEST_FILE:
        raise UserError(f"{path} has over {LARGEST_FILE:,} bytes.")


def check_unpacked(path: Path, size: int, allowance: int = ALLOWANCE) -> None:
    if size > LARGEST_FILE:
        raise UserError(f"{path} unpacks to over {LARGEST_FILE:,} bytes.")
    if size > max(allowance, MOST_PACKING * path.stat().st_size):
        raise UserError(
            f"{path} unpacks to over {MOST_PACKING} times its size, so nearly all of it is blank "
            "or repeated. If that is meant, save it as plain CSV or JSONL."
        )


def _headings(row: Sequence[str]) -> list[str]:
    return list(map(as_heading, row[:MOST_COLUMNS]))


def _heading_of(column: str | tuple[str, ...], headings: list[str]) -> str:
    return next((name for name in choices(column) if is_among(name, headings)), "")


def _lacking(required: Required, headings: list[str]) -> list[str]:
    return [choices(column)[0] for column in required if not _heading_of(column, headings)]


def _likeliest_header(tops: list[list[list[str]]], required: Required) -> list[str]:
    """Choose among the first rows of each sheet, or of each way to separate a text's cells."""
    best, likeliest = (-len(required), 0, 0), []
    for top in tops:
        separated = sum(len(row) > 1 for row in top)
        for row in top:
            names = sum(bool(_LIKE_A_HEADING.fullmatch(cell)) for cell in row)
            if (score := (-len(_lacking(required, row)), separated, names)) > best:
                best, likeliest = score, row
    return likeliest


def _body(
    path: Path, rows: Iterable[tuple[int, tuple[int, Sequence[str]]]], names: list[str]
) -> list[SheetRow]:
    named = max(at for at, name in enumerate(names) if name) + 1
    body, widths = [], []
    for number, (line, row) in rows:
        if number > LAST_ROW:
            raise UserError(f"{path} has over {LAST_ROW:,} rows, counting the empty ones.")
        if "".join(row).strip() in ("", "```"):  # a table that was pasted from a chat has a fence
            continue
        cells, too_wide = list(map(str.strip, row)), False
        widths.append(width := len(cells))
        if width < named:
            # A row may leave out its last cells, and so hide that a number has taken two.
            too_wide = bool(_SPLIT_NUMBER.search("\t".join(cells)))
            cells += [""] * (named - width)
        elif width > named:
            too_wide = any(cells[named:])
        by_name = dict(zip(names, cells))  # noqa: B905 (the keyword slows every row)
        by_name.pop("", None)
        body.append(SheetRow(number, line, by_name, too_wide))
        if len(body) > MOST_ROWS:
            raise UserError(f"{path} has over {MOST_ROWS:,} rows.")
    # An empty cell too many is a sign as well, unless every row ends with a separator.
    usual = max(len(names), min(widths, default=0))
    return [
        row._replace(too_wide=True) if width > usual else row
        for row, width in zip(body, widths, strict=True)
    ]


def _text(path: Path, required: Required) -> Iterator[NumberedRows]:
    text = read_text(path)

    def rows(separator: str) -> NumberedRows:
        lines, read = map(itemgetter(0), _LINE.finditer(text)), 0
        # Below the header, a stray quote would swallow rows without a word.
        for strict in (False, True):
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
            above = read
            try:
                for row in reader:
                    if len(row) > MOST_COLUMNS and any(islice(row, MOST_COLUMNS, None)):
                        raise UserError(
                            f"Line {read + 1} of {path} has over {MOST_COLUMNS} columns."
                        )
                    yield read + 1, row[:MOST_COLUMNS]
                    read = above + reader.line_num
                    if not strict and not _lacking(required, _headings(row)):
                        break
            except csv.Error as error:
                if not strict:  # perhaps only because this is not its separator
                    return
                advice = "Save longer texts as JSONL. " if "field limit" in str(error) else ""
                raise UserError(
                    f"Line {read + 1} of {path} cannot be read ({error}). {advice}A cell that "
                    "starts with a quote must end with one, and a quote inside it must be doubled."
                ) from None

    return map(rows, SEPARATORS)


def _workbook(path: Path) -> Iterator[NumberedRows]:
    import openpyxl

    def rows(sheet: Any) -> NumberedRows:
        sheet.reset_dimensions()  # some programs state too few rows, which would hide the rest
        cells = sheet.iter_rows(min_row=1, max_col=MOST_COLUMNS, values_only=True)
        with _as_a_workbook(path):
            for number, row in enumerate(cells, 1):
                filled = row if row.count(None) < len(row) else ()
                yield number, ["" if cell is None else str(cell) for cell in filled]

    check_size(path)
    with _as_a_workbook(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_unpacked(path, size, WORKBOOK_ALLOWANCE)
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    return map(rows, book.worksheets)


@contextmanager
def _as_a_workbook(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, ParseError, LookupError, TypeError, ValueError):
        raise UserError(f"{path} is not an .xlsx workbook. Save it as one, or as CSV.") from None
