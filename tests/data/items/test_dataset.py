"""A user's file reads the same however it was saved, or its fault is named with its line."""

import csv
import gzip
import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whentoask.cli.data_checks import print_validation
from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.core.layout import EXAMPLES
from whentoask.data.items import stored
from whentoask.data.items.dataset import read_dataset, read_own_dataset
from whentoask.data.items.layout import Layout
from whentoask.data.records import Item
from whentoask.pipeline.cluster.needs import Needs
from whentoask.pipeline.execute import execute
from whentoask.pipeline.plan import Plan

EXAMPLE = EXAMPLES / "notices.csv"
HEADER, *BODY = csv.reader(EXAMPLE.read_text().splitlines())
SMALL = "question,ambiguous,answer"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="mine.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def read(path, **options):
    return read_dataset(Layout(path=path, **options))


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cell in (cell for row in book.active.rows for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(content)
    return content.getvalue()


def labelled(yes, no):
    return [[{"yes": yes, "no": no}.get(cell, cell) for cell in row] for row in BODY]


OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in labelled(True, False)]
VARIANTS = {
    "mark.csv": "\ufeff" + as_csv([HEADER, *BODY]),
    "semicolons.csv": as_csv([HEADER, *labelled("TRUE", "FALSE")], delimiter=";"),
    "tabs.tsv": as_csv([HEADER, *labelled("1", "0")], delimiter="\t"),
    "quoted.CSV": as_csv([HEADER, *labelled(" Yes", "N")], quoting=csv.QUOTE_ALL),
    "headings.csv": as_csv(
        [[f" {heading.replace('_', ' ').title()} " for heading in HEADER], *BODY]
    ),
    "titled.csv": as_csv([["My data"], [], HEADER, [""] * 9, *BODY[:5], [], *BODY[5:], [""] * 9]),
    "reordered.csv": as_csv([[*row[::-1], "note"] for row in [HEADER, *BODY]]),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, OBJECTS)),
    "array.json": json.dumps(OBJECTS, indent=1),
    "wrapped.json": json.dumps({"version": 2, "data": OBJECTS}),
    "packed.csv.gz": gzip.compress(as_csv([HEADER, *BODY]).encode()),
    "packed.jsonl.gz": gzip.compress("\n".join(map(json.dumps, OBJECTS)).encode()),
    "table.parquet": pd.DataFrame(OBJECTS).to_parquet(),
    "book.xlsx": as_workbook([["My data"], [], HEADER, *labelled(True, False)]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, name):
    assert read(saved(VARIANTS[name], name)).splits == read(EXAMPLE).splits


def test_answers_stay_as_typed(saved):
    answers = {answer for item in read(EXAMPLE).items for answer in item.answers}
    assert {"007", "NA", "1,000", "=1+1", "7:30"} <= answers
    line = '{"question": "q", "ambiguous": 0, "answer": [1.50, 1e3, "null"]}'
    assert read(saved(line, "a.jsonl")).items[0].answers == ["1.50", "1e3", "null"]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.text('ab ,;\t|"\n=0é', min_size=1).filter(str.strip), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_any_separator(tmp_path_factory, answers, separator):
    rows = [[f"q{at}", "no", answer] for at, answer in enumerate(answers)]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(as_csv([SMALL.split(","), *rows], delimiter=separator), newline="")
    items = sorted(read(path).items, key=lambda item: item.question)
    assert [item.answers for item in items] == [[answer.strip()] for answer in answers]


def test_every_problem_is_listed_with_its_line(saved):
    rows = [
        f"id,group,split,{SMALL}",
        'a,g,train,"Two',
        'lines?",no,1',
        "a,h,test,Again?,no,2",
        "",
        "b,g,test,Leaks?,no,3",
        "c,i,test,Unsure?,maybe,4",
        "d,j,tset,,no,",
        "e,k,test,How many?,no,1,000",
    ]
    with pytest.raises(UserError) as refusal:
        read(saved("\n".join(rows)))
    assert str(refusal.value).splitlines()[1:] == [
        "  line 4: the id 'a' is on line 2 too",
        "  line 7: `ambiguous` must be yes or no, not 'maybe'",
        "  line 8: `question` is empty",
        "  line 8: `answer` is empty, and the question is not ambiguous",
        "  line 8: `split` must be train, dev or test, not 'tset'",
        "  line 9: its cells do not match the header. Put quotes around text that holds the "
        "separator",
    ]


def test_a_bad_row_without_an_id_does_not_take_the_number_of_the_next(saved):
    with pytest.raises(UserError) as refusal:
        read(saved(f"{SMALL}\nq,maybe,1\nr,no,2\ns,no,3"))
    assert str(refusal.value).splitlines()[1:] == [
        "  line 2: `ambiguous` must be yes or no, not 'maybe'"
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "prompt,ambiguous,answer\nq,no,1", "lacks question, and has: prompt"),
        ("a.csv", f"{SMALL},Answer\nq,no,1,2", "two columns called answer"),
        ("a.csv", f"{SMALL}\ncaf\xe9?,no,1".encode("cp1252"), "Line 2 .* not UTF-8"),
        ("a.csv", f'{SMALL}\n"q,no,1\nr,no,2', "Line 2 .* quote"),
        ("a.csv", SMALL, "no rows"),
        ("a.csv", f"{SMALL},reply,id\nq,no,1,000", "line 2: its cells do not match"),
        ("a.csv", f"{SMALL},clarifying_question\nq,no,1,000", "line 2: .* part of the answer"),
        ("a.csv", f"{SMALL},id\nq,no,1,row 2\nr,no,1,", "line 3: the id 'row 2'"),
        ("a.csv", "", "no header row"),
        ("a.csv", f"{SMALL},split\nq,no,1,train", "nothing to test on"),
        ("a.xls", "", "CSV UTF-8"),
        ("a.xlsx", "text", "a.xlsx"),
        ("a.parquet", "text", "not a sound Parquet"),
        ("a.csv.gz", "text", "a.csv.gz"),
        ("a.jsonl", '\n{"question": "q",\n', "line 2: it is not valid JSON"),
        ("a.jsonl", '{"question": {}, "ambiguous": 0, "answer": 1}', "`question` must be text"),
        ("a.jsonl", '{"a":' * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_for_certain_is_named(saved, name, content, message):
    with pytest.raises(UserError, match=f"(?s){message}"):
        read(saved(content, name))


def test_drawn_splits_keep_groups_whole_and_ignore_the_order_of_rows(saved):
    rows = [row[:2] + row[3:] for row in [HEADER, *BODY]]
    splits = read(saved(as_csv(rows))).splits
    groups = {name: {item.group for item in items} for name, items in splits.items()}
    assert {name: len(own) for name, own in groups.items()} == {"train": 15, "dev": 3, "test": 6}
    assert read(saved(as_csv([rows[0], *rows[:0:-1]]))).splits == splits


def test_a_group_that_is_a_column_of_text_is_stored_as_a_hash():
    layout = Layout(path=EXAMPLES / "notices.csv", columns={"group": "question"})
    items = [item for split in read_own_dataset(layout).splits.values() for item in split]
    assert len({item.group for item in items}) == len({item.question for item in items}) > 5
    assert not any(" " in item.group for item in items)


def test_validate_counts_and_says_what_the_columns_allow(saved, capsys):
    print_validation(Layout(path=EXAMPLE, columns={}))
    assert capsys.readouterr().out.startswith("72 items, 24 ambiguous\n")
    rows = [f"q{at},{at % 2},{'' if at % 2 else 'a'},x" for at in range(20)]
    mine = saved("\n".join(["My Prompt,ambiguous,answer,notes", *rows]))
    print_validation(Layout(path=mine, columns={"question": "my prompt"}))
    printed = capsys.readouterr().out
    for expected in (
        "20 items, 10 ambiguous",
        "Methods: base, sft, grpo, direct",
        "Not dpo",
        "Not used: notes",
    ):
        assert expected in printed
    with pytest.raises(UserError, match="Did you mean 'question'"):
        print_validation(Layout(path=mine, columns={"qestion": "my prompt"}))
    with pytest.raises(UserError, match="both `reply` and `ambiguous`"):
        print_validation(Layout(path=mine, columns={"reply": "ambiguous"}))


def test_what_would_leak_from_the_test_split_is_left_out_of_training(saved):
    rows = ["q,no,1,test,g", "Q,no,1,train,h", "r,no,1,train,g", "s,no,1,train,i"]
    dataset = read(saved("\n".join([f"{SMALL},split,group", *rows])))
    assert [item.question for item in dataset.splits["train"]] == ["s"]
    assert "2 rows are left out of training" in dataset.remarks[0]


def test_a_test_row_that_another_group_has_too_is_resampled_with_it(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["q,no,1,test,g", "Q,no,1,test,h", "r,no,1,test,g", "r,no,1,test,g", "s,no,1,test,h"]
    file = saved("\n".join([f"{SMALL},split,group", *rows]))
    folder, summary = stored.stored(Layout(path=file))
    tested = list(read_records(folder / "test.jsonl", Item))
    groups = {item.question: item.group for item in tested}
    assert len(tested) == 5
    assert groups["q"] == groups["Q"]
    assert (groups["r"], groups["s"]) == ("g", "h")
    assert any(caution.startswith("1 test rows repeat") for caution in summary.cautions)


NESTED = [
    {
        "turn": {"text": "Where is it?"},
        "kind": "vague",
        "before": [{"question": "What is there?", "answer": "A kite and a map."}],
        "options": [{"said": "The kite.", "then": "shed"}, {"said": "The map.", "then": "van"}],
        "source": "tales",
    },
    {
        "turn": {"text": "Where is the map?"},
        "kind": "plain",
        "answer": ["van", "car"],
        "source": "news",
    },
]


def test_nested_fields_named_labels_a_history_readings_and_slices(saved):
    columns = {"question": "turn.text", "ambiguous": "kind", "history": "before"}
    columns |= {"reply": "options.said", "answer_after_reply": "options.then"}
    file = saved(json.dumps({"rows": NESTED}), "a.json")
    vague, plain = read(file, columns=columns, ambiguous_when=["Vague"], slices=["source"]).items
    assert [turn["content"] for turn in vague.history] == ["What is there?", "A kite and a map."]
    assert (vague.recorded_reply, *vague.answers) in [("The kite.", "shed"), ("The map.", "van")]
    assert (plain.clarification, plain.answers, plain.slices) == (
        None,
        ["van", "car"],
        ["source=news"],
    )

    with pytest.raises(UserError, match=r"'vague' \(1\), 'plain' \(1\).*--ambiguous-when vague"):
        read(file, columns=columns)
    with pytest.raises(UserError, match="No row has the label 'vage'"):
        read(file, columns=columns, ambiguous_when=["vage"])


def test_a_data_set_that_the_datasets_library_loads_reads_like_its_file(tmp_path, monkeypatch):
    """The library takes a folder in a repository's place, and reads it by the same rules."""
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    (repository := tmp_path / "notices").mkdir()
    for split, rows in pd.DataFrame(OBJECTS).groupby("split"):
        rows.drop(columns="split").to_parquet(repository / f"{split}.parquet")
    assert read_dataset(Layout(hub=str(repository))).splits == read(EXAMPLE).splits


def test_a_run_parses_a_file_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = []
    monkeypatch.setattr(
        stored, "read_own_dataset", lambda given: calls.append(1) or read_own_dataset(given)
    )
    (file := tmp_path / "mine.csv").write_bytes(EXAMPLE.read_bytes())
    (config := tmp_path / "mine.yaml").write_text(
        "studies: {own: {datasets: {a: {path: mine.csv}}}}"
    )
    for _ in range(2):  # each of a run's processes makes the plan
        jobs = Plan("demo", ["own"], config).jobs.values()
    for job in (job for job in jobs if job.step.name == "prepare.user_file"):
        execute(job, Needs())
    assert len(calls) == 1
    file.write_text(file.read_text().replace("7:30", "8:30"))
    Plan("demo", ["own"], config)
    assert len(calls) == 2
