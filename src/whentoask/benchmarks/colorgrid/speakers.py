"""Replies to a listener's requests: from a rule, a model, or a person who fills in a workbook."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from whentoask.benchmarks.colorgrid.game import (
    ORDINALS,
    GridTranscript,
    SpeakerReply,
    as_png,
    cell_in,
    describe,
    is_request,
    speaker_prompt,
    telling_cell,
)
from whentoask.core.batches import resumable
from whentoask.core.errors import UserError, listing
from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.core.text.verdicts import yes_or_no
from whentoask.data.sheets import TOO_WIDE, SheetRow, read_sheet
from whentoask.models.connect import connect
from whentoask.models.interface import Completion, Sampling
from whentoask.models.source import ModelSource

REQUESTS_PER_BATCH, REPLY_TOKENS = 16, 128

WIDTHS = {"id": 15, "image": 52, "target": 9, "description": 36, "request": 36}
WIDTHS |= {"relevant": 10, "reply": 44}
READ = ("id", "relevant", "reply")
INSTRUCTION = (
    "You are the speaker, and meant the target grid. Under relevant, put yes if the request would "
    "help to tell the grids apart, and no otherwise. Under reply, answer a relevant request, or "
    "else describe the target again, more clearly. Never give its position."
)
IMAGE_PIXELS, ROW_POINTS = (350, 104), 86


def requests_in(files: Sequence[Path]) -> dict[str, GridTranscript]:
    """Return the transcripts in which the listener asked, by the id of the request."""
    transcripts = (each for file in files for each in read_records(file, GridTranscript))
    return {request.request_id: request for request in transcripts if is_request(request.free)}


def with_replies(transcripts: Path, replies: Path) -> list[tuple[GridTranscript, SpeakerReply]]:
    by_id = {reply.request_id: reply for reply in read_records(replies, SpeakerReply)}
    return [(transcript, by_id[name]) for name, transcript in requests_in([transcripts]).items()]


def by_rule(workspace: Workspace, transcripts: list[Path]) -> Statistics:
    replies = [ruled_reply(transcript) for transcript in requests_in(transcripts).values()]
    write_records(workspace.out / "replies.jsonl", replies)
    return {"replies": len(replies)}


def ruled_reply(transcript: GridTranscript) -> SpeakerReply:
    """A request is relevant if it names a cell that the description, echoed, does not supply."""
    round_ = transcript.round
    asked = cell_in(transcript.free.lower().replace(round_.description.lower(), ""))
    others = list(round_.grids)
    target = others.pop(round_.target)
    text = describe(target, telling_cell(target, others) if asked is None else asked)
    return SpeakerReply(
        request_id=transcript.request_id, relevant=asked is not None, text=text, by="rule"
    )


def by_model(workspace: Workspace, model: ModelSource, transcripts: list[Path]) -> Statistics:
    speaker = connect(model)

    def replies(batch: Sequence[GridTranscript]) -> list[SpeakerReply]:
        chats = [speaker_prompt(transcript, workspace.scratch) for transcript in batch]
        return list(map(_read, batch, speaker.generate(chats, Sampling(REPLY_TOKENS))))

    requests, out = list(requests_in(transcripts).values()), workspace.out / "replies.jsonl"
    resumable("Replying", requests, REQUESTS_PER_BATCH, replies, workspace.scratch, out)
    return {"replies": len(requests), **speaker.describe()}


def _read(transcript: GridTranscript, completion: Completion) -> SpeakerReply:
    label = re.search(r"relevant\W+(\w+)", completion.text, re.IGNORECASE)
    text = re.split(r"reply\W*:\**", completion.text, maxsplit=1, flags=re.IGNORECASE)[-1].strip()
    relevant = yes_or_no(label[1]) if label else None
    return SpeakerReply(request_id=transcript.request_id, relevant=relevant, text=text, by="model")


def export(transcripts: list[Path], destination: Path) -> int:
    """Write the workbook in which a person replies, and return its number of requests."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.drawing.image import Image
    from openpyxl.styles import Alignment, Font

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
        round_ = transcript.round
        texts = [name, "", ORDINALS[round_.target], round_.description, transcript.free, "", ""]
        for column, text in enumerate(texts, 1):
            cell = sheet.cell(row, column, ILLEGAL_CHARACTERS_RE.sub(" ", text))
            cell.data_type, cell.number_format = "s", "@"  # text, even if it starts with "="
            cell.alignment = Alignment(wrap_text=True, vertical="top")
        image = Image(as_png(round_))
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
        SpeakerReply(
            request_id=row["id"].lower(),
            relevant=yes_or_no(row["relevant"]),
            text=row["reply"],
            by="person",
        )
        for row in (entry.cells for entry in rows)
    ]
    write_records(workspace.out / "replies.jsonl", replies)
    return {"replies": len(replies)}


def _problems(rows: list[SheetRow], requests: dict[str, GridTranscript]) -> Iterator[str]:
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
