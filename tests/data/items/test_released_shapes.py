"""Data sets in the shapes that the field releases, and the hints that a refused file gets."""

import csv
import json
import shlex
from pathlib import Path

import pandas as pd
import pytest
from helpers.whole import whentoask

from whentoask.benchmarks.items.benchmark import UserFile
from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.data import rows as core_rows
from whentoask.data.items import hints
from whentoask.data.items.dataset import read_own_dataset
from whentoask.data.items.layout import Layout
from whentoask.data.records import Item
from whentoask.standalone.named import Catalogue

REQUESTS = ["Book a table", "Call the shop", "Send the file"]
REQUESTS += ["Set an alarm", "Order the part", "Move the meeting"]
PLAIN = [{"question": text, "ambiguous": at % 2} for at, text in enumerate(REQUESTS)]
THINGS = {"mug": "red", "pan": "small", "bowl": "glass", "spoon": "steel"}
PAIRS = [
    {
        "unambiguous_task": f"Bring the {kind} {thing}.",
        "ambiguous_task": f"Bring the {thing}.",
        "question": f"Which {thing}?",
        "answer": f"The {kind} one.",
    }
    for thing, kind in THINGS.items()
]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(rows, name="data.jsonl"):
    """Save rows by the name's ending. In CSV, a list or an object becomes JSON text."""
    path = Path(name)
    if path.suffix == ".parquet":
        pd.DataFrame(rows).to_parquet(path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            for row in rows:
                nested = {k: json.dumps(v) for k, v in row.items() if isinstance(v, list | dict)}
                writer.writerow(row | nested)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def items_of(rows, name="data.jsonl", **options):
    return read_own_dataset(Layout(path=saved(rows, name), **options)).items


def refusal(*arguments):
    with pytest.raises(UserError) as refused:
        whentoask("validate", *arguments)
    return str(refused.value)


def hint(*arguments):
    """The options that a refusal offers, as a shell would split them."""
    return shlex.split(refusal(*arguments).partition(" Try: ")[2])


def labelled(**columns):
    """The requests, with columns whose values take turns."""
    return [
        {"question": text} | {name: values[at % len(values)] for name, values in columns.items()}
        for at, text in enumerate(REQUESTS)
    ]


def chat(*turns, keys=("role", "content")):
    return [dict(zip(keys, turn, strict=True)) for turn in turns]


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


# Chats

TURNS = [
    ("system", "Be brief."),
    ("user", "I have two mugs."),
    ("assistant", "Good."),
    ("user", "Bring one."),
    ("assistant", "Which mug?"),
]
SHARE_GPT = {"system": "system", "user": "human", "assistant": "gpt"}
CHATS = {
    "openai": ("messages", chat(*TURNS)),
    "parts": ("question", chat(*((role, parts(text)) for role, text in TURNS))),
    "sharegpt": (
        "conversations",
        chat(*((SHARE_GPT[role], text) for role, text in TURNS), keys=("from", "value")),
    ),
    "capitals": (
        "Messages",
        chat(*((role.upper(), text) for role, text in TURNS), keys=("Role", "Content")),
    ),
    "in_a_list": ("question", [chat(*TURNS)]),
}


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--column", "question=messages"],
        ["--column", "question=messages.1.content"],
        ["--column", "question=messages.-1"],
    ],
)
def test_chat_rows_are_read(options):
    rows = [
        {"ambiguous": at % 2, "messages": chat(("system", "Be brief."), ("user", text))}
        for at, text in enumerate(REQUESTS)
    ]
    assert whentoask("validate", saved(rows), *options).startswith("6 items, 3 ambiguous\n")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
@pytest.mark.parametrize("form", CHATS)
def test_a_chat_gives_its_last_request_and_nothing_that_follows(form, name):
    column, messages = CHATS[form]
    (item,) = items_of([{column: messages, "ambiguous": 1}], name)
    assert (item.context, item.question) == ("Be brief.", "Bring one.")
    assert item.history == chat(*TURNS[1:3])
    assert "Which mug?" not in item.model_dump_json()


@pytest.mark.parametrize(
    "result",
    [("tool", "Two mugs."), ("user", [{"type": "tool_result", "content": "Two mugs."}])],
)
def test_what_a_tool_gave_back_is_not_the_request(result):
    messages = chat(("user", "Bring one."), ("assistant", None), result)
    (item,) = items_of([{"messages": messages, "ambiguous": 1}])
    assert (item.question, item.history) == ("Bring one.", [])


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize("path", ["actions.1.content", "actions.-4.content", "actions.1"])
def test_a_number_in_a_path_picks_one_turn(name, path):
    rows = [{"actions": chat(*((role, parts(text)) for role, text in TURNS)), "ambiguous": 1}]
    (item,) = items_of(rows, name, columns={"question": path})
    assert (item.question, item.context, item.history) == ("I have two mugs.", "", [])


def test_a_number_is_a_name_where_the_elements_have_such_a_field():
    row = PLAIN[0] | {"votes": [{"0": "a"}, {"0": "b"}]}
    assert items_of([row], columns={"answer": "votes.0"})[0].answers == ["a", "b"]


def test_a_group_that_is_a_turn_of_the_chat_is_stored_as_a_hash():
    rows = [{"messages": chat(*TURNS), "ambiguous": 1}]
    (item,) = items_of(rows, columns={"group": "messages.1.content"})
    assert "mugs" not in item.group


def test_validate_says_when_the_request_is_not_the_first_turn():
    rows = [{"messages": chat(*TURNS), "ambiguous": 1}]
    assert "1 chats have several turns of the user" in whentoask("validate", saved(rows))


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        (chat(("system", "Be brief."), ("assistant", "Hello.")), "no message from the user"),
        (chat(("user", "Hi."), ("critic", "No.")), "has the role 'critic'"),
        (chat(("user", "Hi."), ("assistant", "Yes?"), ("user", " ")), "`question` is empty"),
        (chat(("user", [*parts("Is it red?"), {"type": "image_url"}])), "the type 'image_url'"),
        (repr(chat(*TURNS)), "Python's single quotes"),
        (json.dumps(chat(*TURNS))[:-9], "looks like a list of messages, but it is not valid JSON"),
        ({"text": "Hi.", "lang": "en"}, "not an object. A dotted path .*: text, lang"),
        (["Hi.", "Go."], "has 2 texts, and takes one. A number"),
        ("a\0b", "has a NUL character"),
    ],
)
def test_a_question_that_cannot_be_read_is_refused_for_its_own_cause(question, cause):
    with pytest.raises(UserError, match=f"line 1: .*{cause}"):
        items_of([{"question": question, "ambiguous": 1}])


@pytest.mark.parametrize(
    "text", ['[{"from": "Oslo", "value": "3"}]', '{"role": "user"} is what?', "[1, 2] or [3]?"]
)
def test_a_question_that_only_looks_like_json_stays_text(text):
    assert items_of([{"question": text, "ambiguous": 0}], "a.csv")[0].question == text


def test_a_column_that_is_only_named_like_a_chat_is_not_the_question():
    rows = [{"conversation": "c1", "query": row["question"], "ambiguous": 0} for row in PLAIN]
    assert hint(saved(rows, "a.csv")) == ["--column", "question=query"]


# Two wordings in one row


def test_the_hint_for_paired_wordings_leads_to_two_items_of_one_group():
    file = saved(PAIRS, "data.csv")
    options = hint(file)
    assert dict(option.split("=") for option in options[1::2]) == {
        "question": "ambiguous_task",
        "clear_question": "unambiguous_task",
        "clarifying_question": "question",
        "reply": "answer",
    }
    said = whentoask("validate", file, *options)
    assert said.startswith("8 items, 4 ambiguous\n")
    assert "train 6 in 3 groups, dev 0 in 0 groups, test 2 in 1 groups" in said


def test_the_fence_around_a_pasted_table_is_no_item():
    file = saved(PAIRS, "data.csv")
    options = hint(file)
    file.write_text(f"```csv\n{file.read_text()}```\n")
    assert whentoask("validate", file, *options).startswith("8 items, 4 ambiguous\n")
    assert whentoask("validate", file, "--all-ambiguous").startswith("4 items, 4 ambiguous\n")


def test_twins_share_their_answer_and_only_the_ambiguous_one_has_an_exchange():
    row = {"id": "m", "question": "Where is the mug?", "clear_question": "Where is the red mug?"}
    row |= {"clarifying_question": "Which mug?", "reply": "The red.", "answer_after_reply": "shed"}
    clear, vague = items_of([row])
    assert (clear.id, clear.question, clear.clarification) == (
        "m:clear",
        row["clear_question"],
        None,
    )
    assert (vague.id, vague.question) == ("m:ambiguous", row["question"])
    assert (vague.gold_questions, vague.recorded_reply) == (["Which mug?"], "The red.")
    assert vague.self_contained == "Where is the red mug?"
    assert (clear.group, clear.answers) == (vague.group, ["shed"]) and vague.answers == ["shed"]


def test_without_a_reply_the_user_says_the_clear_wording():
    rows = [
        {"ori_question": f"What is {at} plus 2?", "degraded_question": f"What is {at} plus it?"}
        | {"answer": at + 2}
        for at in range(3)
    ]
    assert hint(saved(rows))[1::2] == ["question=degraded_question", "clear_question=ori_question"]
    columns = {"question": "degraded_question", "clear_question": "ori_question"}
    vague = items_of(rows, columns=columns)[1]
    assert (vague.recorded_reply, vague.answers) == ("What is 0 plus 2?", ["2"])


def test_a_row_with_one_wording_gives_one_item():
    wordings = [("Go.", ""), ("", "Go left."), ("Stop here.", "stop here"), ("Sit.", "Sit down.")]
    rows = [{"question": vague, "clear_question": clear} for vague, clear in wordings]
    assert [(item.id, bool(item.clarification)) for item in items_of(rows)] == [
        ("row 1:ambiguous", True),
        ("row 2:clear", False),
        ("row 3:clear", False),
        ("row 4:clear", False),
        ("row 4:ambiguous", True),
    ]
    assert "3 rows give one item and not two" in whentoask("validate", "data.jsonl")
    empty = saved([*rows, {"question": "", "clear_question": None}])
    assert "line 5: `question` and `clear_question` are both empty" in refusal(empty)


def test_beside_a_label_a_clear_wording_is_used_only_if_it_is_mapped():
    rows = [row | {"clear_question": f"{row['question']} now"} for row in PLAIN]
    assert items_of(rows) == items_of(PLAIN)
    paired = items_of(rows, columns={"clear_question": "clear_question"})
    assert [item.question for item in paired[:3]] == [
        "Book a table",
        "Call the shop now",
        "Call the shop",
    ]


def test_twins_stay_together_when_one_would_leak_or_is_a_copy():
    wordings = [("Go.", "Go left.", "test"), ("Go.", "Go up.", "test"), ("Go.", "Go on.", "train")]
    rows = [
        dict(zip(["question", "clear_question", "split"], row, strict=True)) for row in wordings
    ]
    splits = read_own_dataset(Layout(path=saved(rows))).splits
    assert (len(splits["test"]), splits["train"]) == (4, [])
    assert len({item.group for item in splits["test"]}) == 1


def test_one_clear_wording_cannot_mean_several_readings():
    row = {"question": "Go.", "clear_question": "Go left.", "reply": ["Left.", "Right."]}
    assert "`reply` has 2 readings" in refusal(saved([row]))


# No labels


def test_a_file_without_labels_is_all_ambiguous_only_if_the_user_says_so():
    file = saved([{"question": text} for text in REQUESTS], "data.csv")
    message = refusal(file)
    assert "Try" not in message
    assert message.endswith("Only if every row is ambiguous, give: --all-ambiguous")
    assert whentoask("validate", file, "--all-ambiguous").startswith("6 items, 6 ambiguous\n")


def test_every_command_and_a_config_take_a_file_that_is_all_ambiguous():
    file = saved([{"question": f"Book table {at}"} for at in range(20)])
    options = ["--all-ambiguous", "--scale", "demo"]
    assert "5 test items, of which 100% call" in whentoask("audit", file, *options)
    whentoask("items", file, "--to", "prompts.jsonl", *options)
    names = pd.read_json("prompts.jsonl", lines=True)["id"]
    mine = saved([{"id": name, "asked": at > 0} for at, name in enumerate(names)], "mine.jsonl")
    whentoask("score", mine, "--benchmark", file, "--to", "scores", *options)
    metrics = pd.read_csv("scores/metrics.csv").set_index(["method", "slice", "metric"])["value"]
    assert metrics["mine", "all", "action_accuracy"] == pytest.approx(0.8)

    config = Path("c.yaml")
    config.write_text("studies: {own: {datasets: {a: {path: data.jsonl, all_ambiguous: true}}}}")
    named = Catalogue("demo", [config]).named("a")
    assert isinstance(named.benchmark, UserFile)
    tested = read_records(named.benchmark.folder / "test.jsonl", Item)
    assert [item.id for item in tested if item.clarification] == list(names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "has labels under `ambiguous`"),
        (["--ambiguous-when", "1"], "cannot go with"),
        (["--column", "ambiguous=ambiguous"], "cannot go with"),
    ],
)
def test_all_ambiguous_does_not_overrule_labels(options, message):
    assert message in refusal(saved(PLAIN), "--all-ambiguous", *options)


def test_a_layout_without_the_option_is_dumped_into_keys_as_before():
    assert "all_ambiguous" not in Layout().model_dump()
    assert Layout(all_ambiguous=True).model_dump()["all_ambiguous"]


# Encoded twice

ENCODED = [json.dumps(row) + "\n" for row in PLAIN]
TWICE = {
    "lines.jsonl": "\n".join(map(json.dumps, ENCODED)),
    "array.json": json.dumps(ENCODED, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": ENCODED}),
    "whole.json": json.dumps(json.dumps(PLAIN)),
}


@pytest.mark.parametrize("name", TWICE)
def test_rows_that_were_encoded_twice_read_like_plain_ones(name):
    Path(name).write_text(TWICE[name])
    assert whentoask("validate", name).startswith("6 items, 3 ambiguous\n")
    assert read_own_dataset(Layout(path=name)).items == items_of(PLAIN)


def test_the_limits_hold_inside_json_text(monkeypatch):
    deep = "[" * 101 + "]" * 101
    line = f'{{"question": "q", "ambiguous": 0, "answer": {deep}}}'
    assert "line 2: it is nested too deeply" in refusal(saved([ENCODED[0], line]))
    cells = saved([PLAIN[0] | {"answer": deep}], "a.csv")
    assert "nested too deeply" in refusal(cells, "--column", "answer=answer.*")
    monkeypatch.setattr(core_rows, "MOST_ROWS", 5)
    assert "over 5 rows" in refusal(saved([json.dumps(PLAIN)]))


def test_a_broken_row_among_encoded_ones_is_named():
    assert refusal(saved([ENCODED[0], ENCODED[1][:-4], "hello"])).splitlines()[1:] == [
        "  line 2: it is not valid JSON (Expecting value)",
        "  line 3: it is not a JSON object",
    ]


def test_a_cell_with_a_json_list_is_a_list_only_if_its_path_says_so():
    """The right answer to a question about code may well be `["a", "b"]`."""
    rows = [PLAIN[0] | {"answer": ["a", "b"]}, PLAIN[2] | {"answer": "c"}]
    assert items_of(rows, "a.csv")[0].answers == ['["a", "b"]']
    assert "--column 'answer=answer.*'" in whentoask("validate", "a.csv")
    assert items_of(rows, "a.csv", columns={"answer": "answer.*"}) == items_of(rows)


def test_a_path_leads_into_a_cell_of_json_text():
    rows = [{"turn": {"text": row["question"]}, "ambiguous": row["ambiguous"]} for row in PLAIN]
    assert items_of(rows, "a.csv", columns={"question": "turn.text"}) == items_of(PLAIN)
    assert "no column 'turn.txet'" in refusal("a.csv", "--column", "question=turn.txet")


# Labels and hints

KINDS = ["vague", "underspecified", "clear"]


def test_a_mistyped_label_is_refused_beside_one_that_exists():
    file = saved(labelled(ambiguous=KINDS))
    message = refusal(file, "--ambiguous-when", "vague", "--ambiguous-when", "underspecifed")
    assert message.startswith("No row has the label 'underspecifed'. The labels are 'vague' (2)")
    assert whentoask("validate", file, *hint(file)).startswith("6 items, 4 ambiguous\n")


def test_a_label_need_be_in_only_one_of_the_splits_files():
    rows = labelled(ambiguous=KINDS)
    splits = {"train": saved(rows[:1], "a.jsonl"), "test": saved(rows[1:3], "b.jsonl")}
    items = read_own_dataset(Layout(splits=splits, ambiguous_when=KINDS[:2])).items
    assert [bool(item.clarification) for item in items] == [True, True, False]
    with pytest.raises(UserError, match="No row has the label 'odd'"):
        read_own_dataset(Layout(splits=splits, ambiguous_when=["vague", "odd"]))


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_the_hint_takes_the_label_and_not_the_prediction(name):
    file = saved(labelled(require_clarification=[0, 1], predict_ambiguous=[1, 0, 0]), name)
    assert "Did you mean" not in refusal(file)
    assert hint(file) == ["--column", "ambiguous=require_clarification"]
    assert whentoask("validate", file, *hint(file)).startswith("6 items, 3 ambiguous\n")
    said = whentoask("validate", file, "--column", "ambiguous=predict_ambiguous")
    assert "predict_ambiguous, whose name suggests a model's predictions" in said


@pytest.mark.parametrize(
    "column",
    ["ambiguous_pred", "isAmbiguousPrediction", "model_label", "gpt4_vague", "output_label"],
)
def test_a_prediction_is_not_offered_even_if_it_is_the_only_label(column):
    file = saved(labelled(**{column: [0, 1]}))
    for options in ([], ["--column", f"ambiguous={column[:-1]}"]):
        assert refusal(file, *options).partition("It has")[2].count(column.lower()) == 1


def test_of_several_labels_all_are_named_and_none_is_offered():
    message = refusal(saved(labelled(is_vague=[0, 1], label=[1, 0, 0], clarity_note=REQUESTS)))
    assert "Several columns could be the label: is_vague, label." in message
    assert "Try" not in message


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"is_clear": ["Yes", "No"]}, "--column ambiguous=is_clear --ambiguous-when no"),
        ({"unambiguous": [1, 0]}, "--column ambiguous=unambiguous --ambiguous-when no"),
        ({"ambiguous": ["not clear", "clear"]}, "--ambiguous-when 'not clear'"),
        ({"ambiguous": ["none", "lexical"]}, "--ambiguous-when lexical"),
        (
            {"correct_answer": ["tool_call", "request_for_info"]},
            "--column ambiguous=correct_answer --ambiguous-when request_for_info",
        ),
        ({"vague?; $(x) 'y'": [0, 1]}, shlex.join(["--column", "ambiguous=vague?;_$(x)_'y'"])),
    ],
)
def test_a_hint_reads_the_labels_the_right_way_round_and_can_be_pasted(columns, options):
    file = saved(labelled(**columns))
    assert refusal(file).endswith(f" Try: {options}")
    assert whentoask("validate", file, *hint(file)).startswith("6 items, 3 ambiguous")


@pytest.mark.parametrize(
    "columns",
    [
        {"ambiguous": ["a", "b"]},
        {"ambiguous": ["vague", "clear", "other"]},
        {"ambiguity_level": [0, 1, 2]},
        {"vague": [0, 1], "split": ["train"]},
        {"vague\x1b": [0, 1]},
    ],
)
def test_no_hint_is_offered_that_would_fail_or_be_a_guess(columns):
    assert "Try" not in refusal(saved(labelled(**columns)))


def test_labels_are_not_taken_for_an_ambiguous_wording():
    rows = [
        {"prompt": row["question"], "ambiguous": row["ambiguous"]}
        for row in labelled(ambiguous=["vague", "plain"])
    ]
    assert hint(saved(rows)) == ["--column", "question=prompt", "--ambiguous-when", "vague"]


def test_beside_all_ambiguous_the_hint_names_only_the_question():
    rows = [{"task": text, "original_task": f"{text} now"} for text in REQUESTS]
    assert hint(saved(rows), "--all-ambiguous") == ["--column", "question=task"]


def test_a_column_that_is_mapped_already_is_not_offered_again():
    rows = [{"task": text, "prompt": f"{text} now", "ambiguous": 0} for text in REQUESTS]
    assert hint(saved(rows), "--column", "context=task") == ["--column", "question=prompt"]


def test_a_misspelt_column_is_corrected_only_to_one_that_works():
    file = saved(labelled(is_vague=[0, 1], remarks=REQUESTS))
    assert "Did you mean 'is_vague'?" in refusal(file, "--column", "ambiguous=is_vage")
    assert "Did you mean" not in refusal(file, "--column", "ambiguous=remark")


def test_a_hint_is_tried_on_rows_from_all_over_a_sorted_file(monkeypatch):
    monkeypatch.setattr(hints, "ROWS_TRIED", 20)
    rows = [{"question": f"Go {at}", "kind": KINDS[2 * (at // 50)]} for at in range(100)]
    assert hint(saved(rows)) == ["--column", "ambiguous=kind", "--ambiguous-when", "vague"]


def test_a_hint_is_found_under_a_title_and_between_semicolons():
    lines = ["My data;", "Query;Is vague", *(f"One, two, three, {at};{at % 2}" for at in range(4))]
    Path("a.csv").write_text("\n".join(lines))
    assert hint("a.csv")[1::2] == ["question=query", "ambiguous=is_vague"]


# Slices


def test_a_slice_with_both_kinds_of_item_gets_macro_f1_and_auroc():
    # Each has a topic, a label, whether the model asked, and its score.
    tested = [("a", 1, 1, 0.9), ("a", 1, 0, 0.2), ("a", 0, 0, 0.4), ("a", 0, 0, 0.1)]
    tested += [("b", 1, 1, 0.8), ("b", 1, 1, 0.3)]
    rows = [
        {"id": at, "question": f"Go {at}", "split": "test", "topic": topic, "ambiguous": label}
        | {"asked": asked, "ask_score": score}
        for at, (topic, label, asked, score) in enumerate(tested)
    ]
    mine = saved([{k: row[k] for k in ("id", "asked", "ask_score")} for row in rows], "mine.jsonl")
    options = ["--slice", "topic", "--scale", "demo", "--to", "scores"]
    whentoask("score", mine, "--benchmark", saved(rows), *options)
    metrics = pd.read_csv("scores/metrics.csv").set_index(["method", "slice", "metric"])["value"]
    assert metrics["mine", "topic=a", "macro_f1"] == pytest.approx((2 / 3 + 4 / 5) / 2, abs=1e-4)
    assert metrics["mine", "topic=a", "ask_auroc"] == pytest.approx(0.75)
    assert metrics["mine", "topic=b", "action_accuracy"] == 1
    assert ("mine", "topic=b", "macro_f1") not in metrics.index


def test_a_list_that_pandas_printed_is_pointed_out_and_an_ai_is_the_assistant():
    history = [{"role": "human", "content": "Hello"}, {"role": "AI", "content": "Yes?"}]
    file = saved([row | {"answer": "['Lisbon', 'Lisboa']", "history": history} for row in PLAIN])
    assert "a list as Python prints it" in " ".join(whentoask("validate", file).split())
    turns = read_own_dataset(Layout(path=file)).items[0].history
    assert [turn["role"] for turn in turns] == ["user", "assistant"] and turns[1][
        "content"
    ] == "Yes?"
