"""Replies from a person: a workbook of requests goes out, and comes back filled in."""

from collections.abc import Iterator
from pathlib import Path

import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.drawing.image import Image
from openpyxl.styles import Alignment, Font

from whentoask.core.errors import UserError, listing
from whentoask.core.files import write_records
from whentoask.core.sheets import TOO_WIDE, Row, read_sheet
from whentoask.core.step import Statistics, Workspace
from whentoask.core.yes_no import yes_or_no
from whentoask.environments.grids.language import ORDINALS
from whentoask.environments.grids.records import Reply, Transcript
from whentoask.environments.grids.render import as_png
from whentoask.environments.grids.replies import requests_in

WIDTHS = {"id": 15, "image": 52, "target": 9, "description": 36, "request": 36}
WIDTHS |= {"relevant": 10, "reply": 44}
READ = ("id", "relevant", "reply")
INSTRUCTION = (
    "You are the speaker, and meant the target grid. Under relevant, put yes if the request would "
    "help to tell the grids apart, and no otherwise. Under reply, answer a relevant request, or "
    "else describe the target again, more clearly. Never give its position."
)
IMAGE_PIXELS, ROW_POINTS = (350, 104), 86


def export(transcripts: list[Path], destination: Path) -> int:
    if not (requests := requests_in(transcripts)):
        raise UserError("This listener made no request, or its transcripts are not at hand.")
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.append([INSTRUCTION])
    sheet.append(list(WIDTHS))
    for heading, width in zip(sheet[2], WIDTHS.values(), strict=True):
        heading.font, sheet.column_dimensions[heading.column_letter].width = Font(bold=True), width
    sheet.freeze_panes = "A3"
    for row, (name, transcript) in enumerate(requests.items(), 3):
        texts = [
            name,
            "",
            ORDINALS[transcript.round.target],
            transcript.round.description,
            transcript.free,
            "",
            "",
        ]
        for column, text in enumerate(texts, 1):
            cell = sheet.cell(row, column, ILLEGAL_CHARACTERS_RE.sub(" ", text))
            cell.data_type, cell.number_format = "s", "@"  # text, even if it starts with "="
            cell.alignment = Alignment(wrap_text=True, vertical="top")
        image = Image(as_png(transcript.round))
        image.width, image.height = IMAGE_PIXELS
        sheet.add_image(image, f"B{row}")
        sheet.row_dimensions[row].height = ROW_POINTS
    book.save(destination)
    return len(requests)


def by_person(workspace: Workspace, sheet: Path, transcripts: list[Path]) -> Statistics:
    rows = [row for row in read_sheet(sheet, READ) if any(row.cells[name] for name in READ)]
    if problems := list(_problems(rows, requests_in(transcripts))):
        raise listing(f"{sheet} cannot be used yet:", problems)
    replies = [
        Reply(
            request_id=row["id"].lower(),
            relevant=yes_or_no(row["relevant"]),
            text=row["reply"],
            by="person",
        )
        for row in (entry.cells for entry in rows)
    ]
    write_records(workspace.out / "replies.jsonl", replies)
    return {"replies": len(replies)}


def _problems(rows: list[Row], requests: dict[str, Transcript]) -> Iterator[str]:
    seen: dict[str, int] = {}
    for number, _, row, too_wide in rows:
        if too_wide:
            yield f"row {number}: {TOO_WIDE}"
        name = row["id"].lower()
        if name and name not in requests:
            yield f"row {number}: {row['id']} is the id of no request that this model made"
        elif name and seen.setdefault(name, number) != number:
            yield f"row {number}: {row['id']} is in row {seen[name]} too"
        for column in (column for column in READ if not row[column]):
            yield f"row {number}: `{column}` is empty"
        if row["relevant"] and yes_or_no(row["relevant"]) is None:
            yield f"row {number}: `relevant` must be yes or no, not {row['relevant']!r}"
    for name in (name for name in requests if name not in seen):
        yield f"no row has the request {name}"
