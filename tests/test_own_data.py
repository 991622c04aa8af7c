"""A user's file reads the same however it was saved, or its fault is named with its line."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whentoask.benchmarks.user_file.reader import read_dataset
from whentoask.cli.validate import print_validation
from whentoask.core.errors import UserError
from whentoask.core.layout import EXAMPLES
from whentoask.environments.items.records import Item

EXAMPLE = EXAMPLES / "notices.csv"
HEADER, *BODY = csv.reader(EXAMPLE.read_text().splitlines())
SMALL = "question,ambiguous,answer"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="mine.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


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
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, name):
    assert read_dataset(saved(VARIANTS[name], name), {}).splits == read_dataset(EXAMPLE, {}).splits


def test_answers_stay_as_typed(saved):
    answers = {answer for item in read_dataset(EXAMPLE, {}).items for answer in item.answers}
    assert {"007", "NA", "1,000", "=1+1", "7:30"} <= answers
    line = '{"question": "q", "ambiguous": 0, "answer": [1.50, 1e3, "null"]}'
    assert read_dataset(saved(line, "a.jsonl"), {}).items[0].answers == ["1.50", "1e3", "null"]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.text('ab ,;\t|"\n=0é', min_size=1).filter(str.strip), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_any_separator(tmp_path_factory, answers, separator):
    rows = [[f"q{at}", "no", answer] for at, answer in enumerate(answers)]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(as_csv([SMALL.split(","), *rows], delimiter=separator), newline="")
    items = sorted(read_dataset(path, {}).items, key=lambda item: item.question)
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
        read_dataset(saved("\n".join(rows)), {})
    assert str(refusal.value).splitlines()[1:] == [
        "  line 4: the id 'a' is on line 2 too",
        "  line 6: the group 'g' leaks: it is in test here, and in train on line 2",
        "  line 7: `ambiguous` must be yes or no, not 'maybe'",
        "  line 8: `question` is empty",
        "  line 8: `answer` is empty, and the question is not ambiguous",
        "  line 8: `split` must be train, dev or test, not 'tset'",
        "  line 9: its cells do not match the header. Put quotes around text that holds the "
        "separator",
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
        ("a.csv", f"{SMALL},split\nq,no,1,train\nQ,no,1,test", "same question and context leaks"),
        ("a.xlsx", "", "CSV UTF-8"),
        ("a.jsonl", '\n{"question": "q",\n', "line 2: it is not valid JSON"),
        ("a.jsonl", '{"question": {}, "ambiguous": 0, "answer": 1}', "`question` must be text"),
        ("a.jsonl", '{"a":' * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_for_certain_is_named(saved, name, content, message):
    with pytest.raises(UserError, match=f"(?s){message}"):
        read_dataset(saved(content, name), {})


def test_drawn_splits_keep_groups_whole_and_ignore_the_order_of_rows(saved):
    rows = [row[:2] + row[3:] for row in [HEADER, *BODY]]
    splits = read_dataset(saved(as_csv(rows)), {}).splits
    groups = {name: {item.group for item in items} for name, items in splits.items()}
    assert {name: len(own) for name, own in groups.items()} == {"train": 15, "dev": 3, "test": 6}
    assert read_dataset(saved(as_csv([rows[0], *rows[:0:-1]])), {}).splits == splits


def test_validate_counts_and_says_what_the_columns_allow(saved, capsys):
    print_validation(EXAMPLE, [])
    assert capsys.readouterr().out.startswith("72 items, 24 ambiguous\n")
    rows = [f"q{at},{at % 2},{'' if at % 2 else 'a'},x" for at in range(20)]
    mine = saved("\n".join(["My Prompt,ambiguous,answer,notes", *rows]))
    print_validation(mine, ["question=my prompt"])
    printed = capsys.readouterr().out
    for expected in (
        "20 items, 10 ambiguous",
        "Methods: base, sft, grpo, direct",
        "Not dpo",
        "Not used: notes",
    ):
        assert expected in printed
    with pytest.raises(UserError, match="Did you mean 'question'"):
        print_validation(mine, ["qestion=my prompt"])
    with pytest.raises(UserError, match="both `reply` and `answer`"):
        print_validation(mine, ["reply=answer"])


@pytest.mark.parametrize(
    ("answer", "said", "right"),
    [
        ("007", "Answer: The code is 007.", True),
        ("007", "Answer: 7", False),
        ("5", "Answer: -5, 1.5, 15 or 5,000", False),
        ("NA", "Answer: na", True),
        ("NA", "Answer: banana", False),
        ("1,000", "Answer: $1,000", True),
        ("4", "Clarify: 4?", False),
        ("5", "Answer: .5, 1/5, 5/6 or 5-7", False),
        ("A", "Answer: B is a better choice", False),
        ("B", "Answer: (B) is a better choice", True),
        ("no", "Answer: Yes, there is no doubt", False),
    ],
)
def test_an_answer_must_be_there_whole(answer, said, right):
    fields = dict.fromkeys(["id", "question", "self_contained", "group", "context"], "")
    assert Item(**fields, answers=[answer]).is_met_by(said) == right
