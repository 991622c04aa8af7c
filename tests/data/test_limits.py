"""A small file cannot cost much: past a limit it is refused, and below it, it is read."""

import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from whentoask.core.errors import UserError
from whentoask.core.settings import read_yaml
from whentoask.data import sheets
from whentoask.data.items.dataset import read_dataset
from whentoask.data.items.layout import Layout
from whentoask.data.predictions import read_predictions
from whentoask.data.rows import MOST_LEVELS, numbered

HEADER = b"question,ambiguous\n"


def aliased(first, each, times):
    """YAML in which each line has the one before it wherever `each` has a star."""
    later = (f"a{at + 1}: &a{at + 1} {each.replace('*', f'*a{at}')}" for at in range(times))
    return "\n".join([f"a0: &a0 {first}", *later])


def nested(levels):
    return "[" * levels + '"x"' + "]" * levels


def line(answer):
    return (
        f'{{"id": "a", "asked": 0, "question": "q", "ambiguous": 0, "answer": {answer}}}'.encode()
    )


def workbook(old, new):
    """A header and one row, with a change to the sheet's XML."""
    book, sound, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["question", "ambiguous"])
    book.active.append(["q", "no"])
    book.save(sound)
    with (
        zipfile.ZipFile(sound) as before,
        zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as to,
    ):
        for name in before.namelist():
            to.writestr(name, before.read(name).replace(old, new))
    return changed.getvalue()


def parquet(answers):
    count, content = len(answers), io.BytesIO()
    columns = {"question": ["q"] * count, "ambiguous": ["no"] * count, "answer": answers}
    pq.write_table(pa.table(columns), content, store_schema=False, write_statistics=False)
    return content.getvalue()


def shared(characters, times):
    return pa.DictionaryArray.from_arrays([0] * times, ["x" * characters])


def read(folder, name, content):
    (folder / name).write_bytes(content)
    return read_dataset(Layout(path=folder / name))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (aliased("{k: 1}", "{<<: [*, *, *, *, *, *, *, *, *]}", 10), "20,000 keys and values"),
        (aliased("x" * 1_000, "[*, *, *, *, *, *]", 4), "1,000,000 characters"),
        (aliased("1", "[[[[*]]]]", 6), "20 levels"),
        ("a: !!bool perhaps", "not valid YAML"),
        ("? [[a]]\n: 1", "not valid YAML"),
    ],
    ids=["merges", "long text", "depth", "odd tag", "odd key"],
)
def test_a_config_is_measured_with_its_aliases_expanded(tmp_path, content, message):
    (tmp_path / "a.yaml").write_text(content)
    with pytest.raises(UserError, match=message):
        read_yaml(tmp_path / "a.yaml")


def test_a_config_with_too_many_values_is_not_read_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr("whentoask.core.settings.MOST_VALUES", 100)
    (tmp_path / "a.yaml").write_text("a: [" + "1, " * 1_000 + "} and no more YAML")
    with pytest.raises(UserError, match="it has over 100 keys and values"):
        read_yaml(tmp_path / "a.yaml")


def test_aliases_and_merge_keys_as_people_use_them_still_work(tmp_path):
    (tmp_path / "a.yaml").write_text("sft: &sft {epochs: 1, rank: 8}\ndpo: {<<: *sft, epochs: 2}")
    assert read_yaml(tmp_path / "a.yaml")["dpo"] == {"epochs": 2, "rank": 8}


TOO_MUCH = {
    "blank.csv.gz": (lambda: gzip.compress(HEADER + b"\n" * 21_000_000), "200 times its size"),
    "empty_rows.csv": (lambda: HEADER + b"\n" * 5_000, "1,000 rows, counting the empty"),
    "far.xlsx": (lambda: workbook(b'row r="2"', b'row r="999999999"'), "counting the empty"),
    "cells.xlsx": (lambda: workbook(b"</row>", b"<c/>" * 500_000 + b"</row>"), "times its size"),
    "cut.xlsx": (lambda: workbook(b"</sheetData>", b""), "not an .xlsx workbook"),
    "deep.jsonl": (lambda: line(nested(MOST_LEVELS)), "line 1: it is nested too deeply"),
    "history.csv": (
        lambda: f"question,ambiguous,history\nq,no,{nested(MOST_LEVELS + 1)}".encode(),
        "line 2: `history` is nested",
    ),
    "by_id.json": (
        lambda: json.dumps({at: {"question": "q"} for at in range(201)}).encode(),
        "one object with 201 keys",
    ),
    "shared.parquet": (lambda: parquet(shared(100_000, 5_001)), "over 500,000,000 bytes"),
    "shared_in_a_list.parquet": (
        lambda: parquet(pa.ListArray.from_arrays([0, 5_001], shared(100_000, 5_001))),
        "over 500,000,000 bytes",
    ),
    "nulls.parquet": (
        lambda: parquet(pa.ListArray.from_arrays([0, 3_000_000], pa.nulls(3_000_000, pa.int8()))),
        "200 times its size",
    ),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_data_file_past_a_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sheets, "LAST_ROW", 1_000)
    content, message = TOO_MUCH[name]
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content())


def test_a_file_with_too_many_lines_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MOST_LINES", 100)
    with pytest.raises(UserError, match="over 100 lines"):
        read(tmp_path, "a.jsonl", b"\n" * 101)


WITHIN = {
    "saved_whole.csv.gz": lambda: gzip.compress(HEADER + b"q,no\n" + b",\r\n" * 100_000),
    "far.xlsx": lambda: workbook(b'row r="2"', b'row r="5000"'),
    "deep.jsonl": lambda: line(nested(MOST_LEVELS - 1)),
    "shared.parquet": lambda: parquet(pa.ListArray.from_arrays([0, 50], shared(10_000, 50))),
}


@pytest.mark.parametrize("name", WITHIN)
def test_a_data_file_within_the_limits_is_read(tmp_path, name):
    assert [item.question for item in read(tmp_path, name, WITHIN[name]()).items] == ["q"]


def test_a_workbook_that_understates_its_size_loses_no_row(tmp_path):
    assert len(read(tmp_path, "a.xlsx", workbook(b'ref="A1:B2"', b'ref="A1"')).items) == 1


def test_rows_that_come_from_a_program_have_the_same_limit_on_nesting():
    (entry,) = numbered([{"answer": json.loads(nested(MOST_LEVELS))}], "a plug-in")
    assert "nested too deeply" in entry.problem


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", line(nested(MOST_LEVELS)).decode(), "nested too deeply"),
        ("a.csv", "id,asked,seed\n" + "".join(f"a,1,{at}\n" for at in range(101)), "100 seeds"),
    ],
    ids=["depth", "seeds"],
)
def test_predictions_past_a_limit_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read_predictions(tmp_path / name, ["a"], partial=False)


def test_a_refusal_does_not_quote_a_whole_file(tmp_path):
    rows = [{"id": "x" * 100_000, "question": text, "ambiguous": 0} for text in "qr"]
    with pytest.raises(UserError, match="the id 'xxx") as refusal:
        read(tmp_path, "a.json", json.dumps(rows).encode())
    assert len(str(refusal.value)) < 5_000
