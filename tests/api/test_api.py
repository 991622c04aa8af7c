"""Items, training data, environments and scoring, as a user's own program gets them."""

import inspect
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from helpers.project import cold
from helpers.whole import whentoask as command
from trl.data_utils import is_conversational

import whentoask
from whentoask import UserError
from whentoask.core.layout import EXAMPLES, PROJECT
from whentoask.data.items.layout import COLUMNS

DEMO = {"scale": "demo"}
QUESTIONS = ["pacific", "ambigqa", "abgcoqa", "ambigqa_readings", "iglu", "in3"]
LABELS = {"ambiguous", "answer", "clarifying_question", "reply"}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def value(results, metric, method="yours"):
    rows = results.metrics.query("method == @method and metric == @metric and slice == 'all'")
    return rows["value"].item() if len(rows) else None


@pytest.mark.parametrize("name", QUESTIONS)
def test_items_have_a_data_file_s_columns_and_the_test_split_has_no_label(name):
    train, dev, test = (whentoask.items(name, split, **DEMO) for split in ("train", "dev", "test"))
    assert set(train) - {"messages"} <= set(COLUMNS) and set(train["ambiguous"]) == {True, False}
    assert "ambiguous" in dev and LABELS.isdisjoint(test)
    assert set(train["group"]).isdisjoint(test["group"])
    for row in test.itertuples():
        assert row.question in row.messages[-1]["content"]
        assert row.context in row.messages[0]["content"]
        assert row.messages[1:-1] == row.history

    command("items", name, "--split", "train", "--scale", "demo", "--to", "train.jsonl")
    lines = list(map(json.loads, Path("train.jsonl").read_text().splitlines()))
    pd.testing.assert_frame_equal(pd.DataFrame(lines), train)
    Path("mine.jsonl").write_text("\n".join(json.dumps(line | {"split": None}) for line in lines))
    counts = f"{len(train)} items, {train['ambiguous'].sum()} ambiguous"
    assert command("validate", "mine.jsonl").startswith(counts)


@pytest.mark.parametrize("form", ["frame", "jsonl", "csv", "parquet"])
def test_labels_that_were_left_in_a_table_of_predictions_earn_nothing(form):
    dev = whentoask.items("abgcoqa", "dev", **DEMO)
    given = dev.assign(asked=dev["ambiguous"])
    if form != "frame":
        writers = {"jsonl": lambda file: given.to_json(file, orient="records", lines=True)}
        writers.get(form, getattr(given, f"to_{form}", None))(file := f"yours.{form}")
    results = whentoask.score(given if form == "frame" else file, "abgcoqa", split="dev", **DEMO)
    assert value(results, "macro_f1") == 1
    assert value(results, "final_accuracy") is value(results, "on_target_rate") is None
    assert "no answer is scored" in str(results)

    answered = given.assign(answer=dev["answer"].str[0])
    assert value(whentoask.score(answered, "abgcoqa", split="dev", **DEMO), "final_accuracy") == 1


def test_predictions_may_be_rows_columns_or_a_frame_with_the_ids_as_its_index():
    ids = list(whentoask.items("iglu", **DEMO)["id"])
    columns = {"id": ids, "asked": [at % 2 * 1.0 for at in range(len(ids))]}
    frame = pd.DataFrame(columns).assign(ask_score=float("nan"))
    rows = ({"id": name, "asked": bool(at % 2)} for at, name in enumerate(ids))
    for given in (columns, frame, frame.set_index("id"), rows):
        assert value(whentoask.score(given, "iglu", **DEMO), "ask_rate") == 0.5
    with pytest.raises(UserError, match=f"1 id is missing .*: {ids[0]}"):
        whentoask.score(frame[1:], "iglu", **DEMO)
    assert {path.name for path in Path().iterdir()} == {"resources"}


@pytest.mark.parametrize("name", [*QUESTIONS, "simmc"])
def test_training_data_is_in_trl_s_columns_and_earns_the_most_in_the_environment(name):
    sft, dpo, grpo = (whentoask.dataset(name, format, **DEMO) for format in ("sft", "dpo", "grpo"))
    assert sft.column_names == ["prompt", "completion"] and grpo.column_names == ["prompt", "id"]
    assert dpo.column_names == ["prompt", "chosen", "rejected"]
    assert all(is_conversational(rows[0]) for rows in (sft, dpo, grpo))
    environment, turns, gold = whentoask.environment(name, **DEMO), iter(sft), set()
    for row in grpo:
        chat, _ = environment.reset(options={"id": row["id"]})
        assert chat == row["prompt"]
        over = False
        while not over:
            turn = next(turns)
            assert turn["prompt"] == chat
            gold.add(json.dumps([chat, turn["completion"]]))
            chat, reward, over, truncated, info = environment.step(turn["completion"][0]["content"])
        assert not truncated and bool(info["questions"]) == info["should_ask"]
        assert reward == pytest.approx(1 - 0.1 * info["questions"] * (name == "simmc"))
    assert {json.dumps([row["prompt"], row["chosen"]]) for row in dpo} <= gold
    assert gold.isdisjoint(json.dumps([row["prompt"], row["rejected"]]) for row in dpo)


def test_an_environment_has_gymnasium_s_signatures_and_seeds():
    environment = whentoask.environment("pacific", **DEMO)
    for method in ("reset", "step", "close"):
        ours, theirs = (
            inspect.signature(getattr(kind, method)).parameters.values()
            for kind in (type(environment), gymnasium.Env)
        )
        assert [(one.name, one.kind) for one in ours] == [(one.name, one.kind) for one in theirs]

    def order(seed):
        first = environment.reset(seed=seed)[1]["id"]
        return [first, *(environment.reset()[1]["id"] for _ in range(len(environment) - 1))]

    assert order(1) == order(1) != order(2) and sorted(order(3)) == sorted(environment.ids)
    chat, info = environment.reset(seed=1)
    assert set(info) == {"id"}
    chat[0]["content"] = "Changed."
    other = environment.copy()
    assert other.reset(options=info)[0][0]["content"] != "Changed."
    assert other.step("Answer: 1")[2] and not environment.step("Clarify: When?")[2]
    for mistake in (lambda: other.step("Answer: 1"), lambda: other.copy().step("Answer: 1")):
        with pytest.raises(UserError, match="Call `reset` first"):
            mistake()
    with pytest.raises(UserError, match="no item 'x'"):
        other.reset(options={"id": "x"})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: whentoask.items("pacfic"), "Did you mean 'pacific'"),
        (lambda: whentoask.items("pacific", "validation"), "unknown split"),
        (lambda: whentoask.items("simmc"), "is interactive"),
        (lambda: whentoask.items("pacific", data="nowhere"), "is not a folder"),
        (lambda: whentoask.dataset("pacific", "kto"), "unknown format"),
        (lambda: whentoask.dataset("pacific", split="test"), "gives no labels"),
        (lambda: whentoask.environment("colorgrid"), "not a chat in text"),
    ],
)
def test_a_mistake_is_named_before_anything_is_fetched(call, words):
    with pytest.raises(UserError, match=words):
        call()
    assert not list(Path().iterdir())


def test_callers_may_prepare_a_split_at_once_and_a_damaged_one_is_made_again():
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: whentoask.items("pacific", **DEMO), range(3))
    (file,) = Path("resources").rglob("dialogues.jsonl")
    file.write_text(file.read_text().partition("\n")[2])
    assert all(map(first.equals, [*others, whentoask.items("pacific", **DEMO)]))


UNTOUCHED = """
import logging, os, sys
import whentoask
assert not [name for name in sys.modules if name.startswith(("whentoask.", "pandas", "pydantic"))]
import openai, pandas, sklearn.linear_model
before = dict(os.environ)
whentoask.environment("simmc", scale="demo")
def policy(chat):
    assert dict(os.environ) == before
    return "Clarify: Which year?"
whentoask.evaluate(policy, "pacific,ambigqa", scale="demo")
assert dict(os.environ) == before and not logging.getLogger().handlers
assert "torch" not in sys.modules
"""


def test_the_import_is_empty_and_a_call_leaves_the_caller_s_process_as_it_was():
    clean = {
        name: text for name, text in os.environ.items() if not name.startswith(("HF_", "CUDA"))
    }
    with cold():
        clean |= {name: text for name, text in os.environ.items() if name.startswith("TEST_")}
        ended = subprocess.run([sys.executable, "-c", UNTOUCHED], env=clean, capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()


def test_the_reference_page_has_every_name_and_argument_and_the_stub_every_name():
    page = (PROJECT / "docs/python.md").read_text()
    stub = (PROJECT / "src/whentoask/__init__.pyi").read_text()
    assert set(re.findall(r" as (\w+)", stub)) == set(whentoask.__all__)
    for name in whentoask.__all__:
        thing = getattr(whentoask, name)
        arguments = inspect.signature(thing).parameters if inspect.isfunction(thing) else ()
        assert not [
            word for word in (name, *arguments) if not re.search(rf"[`(. ]{word}[`(=,)]", page)
        ]


def test_shipped_files_are_found_from_any_folder_unless_the_user_has_one_of_that_name():
    assert command("validate", "examples/notices.csv").startswith("72 items")
    assert "own/" in command("plan", "own", "--config", "examples/own.yaml", "--directory", "a")
    assert "majority_vote" in command("plan", "pacific", "--config", "examples/plugins.yaml")
    reference = "--scale", "reference"
    assert "SmolLM3-3B" in command("plan", "pacific", *reference, "--site", "config/site.yaml")
    Path("examples").mkdir()
    Path("examples/notices.csv").write_text(
        "question,ambiguous\n" + "".join(f"Q{n}?,{n % 2}\n" for n in range(9))
    )
    assert command("validate", "examples/notices.csv").startswith("9 items")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*QUESTIONS, "situatedqa_geo", "situatedqa_temp", "simmc", "contexts", "colorgrid"]
)
def test_the_default_items_are_those_of_the_stored_baselines(shared, name):
    results = whentoask.evaluate(lambda chat: "Answer: first", name, data=shared / "data")
    ours = set(results.outcomes.query("method == 'lambda'")["item"])
    stored = whentoask.load().outcomes.query("dataset == @name and variant == '' and seed == 0")
    stored = stored[stored["study"] == stored["study"].iloc[0]]
    arms = stored.groupby(["model", "method"])["item"].agg(frozenset)
    assert ours in set(arms)
    beside = set(results.outcomes[["model", "method"]].itertuples(index=False))
    assert beside >= {arm for arm, items in arms.items() if items >= ours}


@pytest.mark.parametrize("given", [{"asked": False}, {"output": "Clarify: Which one?"}])
def test_a_data_file_s_right_answers_are_not_scored_as_the_user_s(given):
    rows = pd.read_csv(file := EXAMPLES / "notices.csv", dtype=str).query("split == 'test'")
    with pytest.raises(UserError, match="its `answer` may be the right one"):
        whentoask.score(rows.assign(**given), file)


def test_python_s_usual_slips_are_named_and_its_usual_values_are_taken():
    mine = whentoask.items("iglu", **DEMO).assign(asked=True)
    slips = {
        "must hold columns": lambda: whentoask.score(dict.fromkeys(mine["id"], True), "iglu"),
        "not a DataFrame": lambda: whentoask.score("iglu", mine),
        "needs a name in text": lambda: whentoask.score(mine, "iglu", name=1, **DEMO),
    }
    for words, slip in slips.items():
        with pytest.raises(UserError, match=words):
            slip()
    few = whentoask.evaluate(lambda chat: "A", "iglu", limit=np.int64(3), config=None, **DEMO)
    assert few.outcomes["item"].nunique() == 3
    mine["ask_score"] = [None, None, *range(len(mine) - 2)]
    assert "leaves out 2 rows" in str(whentoask.score(mine, "iglu", **DEMO))
