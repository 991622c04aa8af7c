"""A person's replies, out as a workbook and back as a spreadsheet program saves it."""

import csv
import io

import openpyxl
import pytest

from whentoask.benchmarks.colorgrid.game import GridTranscript, Round, SpeakerReply
from whentoask.benchmarks.colorgrid.speakers import by_person, export, ruled_reply
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records

GREY, RED, BLUE = (0, 0, 50), (0, 90, 50), (230, 90, 50)
REPLIES = ['It is "red"; très, bright', "007"]


def transcript(number, said):
    grids = [[GREY] * 9, [GREY] * 8 + [RED], [BLUE] + [GREY] * 8]
    round_ = Round(
        id=f"g:{number}",
        game="g",
        condition="far",
        grids=grids,
        target=1,
        description="top left is gray",
        human_choice=1,
    )
    return GridTranscript(round=round_, prompts=[], samples=[], probabilities=None, free=said)


@pytest.fixture
def transcripts(tmp_path):
    said = ["=1+1?", "second", "QUESTION: Which\x07 grey?"]
    write_records(tmp_path / "t.jsonl", map(transcript, range(3), said))
    return [tmp_path / "t.jsonl"]


@pytest.fixture
def book(transcripts, tmp_path):
    assert export(transcripts, tmp_path / "requests.xlsx") == 2
    book = openpyxl.load_workbook(tmp_path / "requests.xlsx")
    for row, relevant, reply in zip((3, 4), (True, "No "), REPLIES, strict=True):
        book.active[f"F{row}"], book.active[f"G{row}"] = relevant, reply
    return book


def read_back(path, transcripts, workspace):
    space = workspace()
    by_person(space, path, transcripts)
    return [
        (r.relevant, r.text, r.by) for r in read_records(space.out / "replies.jsonl", SpeakerReply)
    ]


def test_the_workbook_shows_each_request_as_text_beside_its_image(book):
    assert (book.active["E3"].value, book.active["E3"].data_type) == ("=1+1?", "s")
    assert len(book.active._images) == 2


@pytest.mark.parametrize("separator", [None, ",", ";", "\t"])
def test_every_way_of_saving_it_reads_alike(book, transcripts, separator, tmp_path, workspace):
    book.active["G2"] = " Reply "
    book.active.insert_rows(4)
    path = tmp_path / ("back.csv" if separator else "back.xlsx")
    if separator:
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows(book.active.values)
        path.write_bytes(text.getvalue().encode("utf-8-sig"))
    else:
        book.create_sheet("Notes", 0)
        book.save(path)
    expected = [(True, REPLIES[0], "person"), (False, "007", "person")]
    assert read_back(path, transcripts, workspace) == expected


def test_problems_are_reported_by_row(book, transcripts, tmp_path, workspace):
    lost = book.active["A4"].value
    book.active["A4"], book.active["G3"], book.active["F4"] = "q-123", None, "maybe"
    book.active.append([book.active["A3"].value, "", "", "", "", "yes", "again"])
    book.save(tmp_path / "back.xlsx")
    with pytest.raises(UserError) as error:
        read_back(tmp_path / "back.xlsx", transcripts, workspace)
    assert [line.strip() for line in str(error.value).splitlines()[1:]] == [
        "row 3: `reply` is empty",
        "row 4: q-123 is the id of no request that this model made",
        "row 4: `relevant` must be yes or no, not 'maybe'",
        f"row 5: {book.active['A3'].value} is in row 3 too",
        f"no row has the request {lost}",
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "id,relevant,reply\nq,yes,très".encode("cp1252"), "not UTF-8"),
        ("a.csv", b"id,reply\n", "no header row with the columns id, relevant, reply"),
        ("a.csv", b"id,relevant,reply,Reply\n", "two columns called reply"),
        ("a.xlsx", b"id,relevant,reply\n", "not an .xlsx workbook"),
    ],
)
def test_an_unreadable_sheet_names_the_cause(
    name, content, cause, transcripts, tmp_path, workspace
):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_back(tmp_path / name, transcripts, workspace)


@pytest.mark.parametrize(
    ("request_", "relevant", "text"),
    [
        ("What is at the center?", True, "center is gray"),
        ("Can you say more?", False, "bottom right is bright red"),
        ('Question: "Top left is gray"', False, "bottom right is bright red"),
    ],
)
def test_the_rule_answers_a_specific_request_and_rewords_for_a_vague_one(request_, relevant, text):
    reply = ruled_reply(transcript(0, request_))
    assert (reply.relevant, reply.text, reply.by) == (relevant, text, "rule")
