"""Shortcuts find what gives a label away, find nothing in noise, and never see a test label."""

import json
import random

import pandas as pd
import pytest
from sklearn.metrics import f1_score
from typer.testing import CliRunner

from whentoask.analysis.shortcuts import fit_shortcuts
from whentoask.benchmarks.taubench.simulator import tools
from whentoask.benchmarks.taubench.simulator.domains import read_folder
from whentoask.benchmarks.taubench.simulator.tools import Database
from whentoask.cli.app import app
from whentoask.core.errors import UserError
from whentoask.report.statistics.study_spec import read_study_spec

WORDS = [
    "who",
    "what",
    "won",
    "wrote",
    "the",
    "first",
    "last",
    "prize",
    "book",
    "match",
    "of",
    "in",
]


def invented(count, seed, telling=True):
    """A clear question ends with a year, if the form is `telling`."""
    draw, rows = random.Random(seed), []
    for number in range(count):
        ambiguous = draw.random() < 0.3
        dated = not ambiguous if telling else draw.random() < 0.7
        text = " ".join(draw.choices(WORDS, k=draw.randint(4, 12)))
        text += f" {draw.randint(1900, 2020)}" * dated
        rows.append({"text": text, "should_ask": ambiguous, "group": number})
    return pd.DataFrame(rows)


def audit(*arguments):
    return CliRunner().invoke(app, ["audit", *map(str, arguments)], catch_exceptions=False).output


def test_a_telling_form_is_found_whatever_its_case_and_punctuation():
    shortcuts, test = fit_shortcuts(invented(300, 0)), invented(100, 1)
    assert shortcuts["pattern"].fitted.rule.startswith("ask unless it ")
    assert shortcuts["constant"].fitted.rule == "never ask"
    for name in ("pattern", "bag_of_words"):
        asks = shortcuts[name].fitted.score(list(test["text"].str.capitalize() + "?")) > 0
        assert f1_score(test["should_ask"], asks, average="macro") > 0.97
        assert shortcuts[name].macro_f1 > 0.97


def test_nothing_is_found_in_noise():
    assert all(found.macro_f1 < 0.58 for found in fit_shortcuts(invented(400, 0, False)).values())


@pytest.mark.parametrize("rows", [invented(1, 0), invented(9, 0).assign(text="?", group=0)])
def test_any_training_split_can_be_fitted(rows):
    assert [len(found.fitted.score(["a", ""])) for found in fit_shortcuts(rows).values()] == [2] * 3


def test_a_users_file_is_audited_without_its_test_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, test = invented(200, 0), invented(60, 1)
    test["should_ask"] = ~test["should_ask"]  # so that a fit which saw them would do well
    rows = pd.concat([train.assign(split="train"), test.assign(split="test")]).assign(answer="x")
    rows.drop(columns="group").drop_duplicates("text").to_csv("mine.csv", index=False)
    columns = ["--column", "question=text", "--column", "ambiguous=should_ask"]
    assert "60 test items" in audit("mine.csv", *columns, "--to", "audit.csv")
    table = pd.read_csv("audit.csv")
    assert table[table["Shortcut"].str.endswith("*")]["Macro F1"].item() == "0.00 [0.00, 0.00]"
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("name", ["pacific", "simmc", "situatedqa_geo", "colorgrid", "taubench"])
def test_every_benchmark_is_audited(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    audit(name, "--scale", "demo", "--to", "audit.csv")
    assert pd.read_csv("audit.csv")["Shortcut"].str.endswith("*").sum() == 1


def test_an_unknown_benchmark_is_named():
    with pytest.raises(UserError, match="Did you mean 'situatedqa_geo'"):
        audit("situatedqa_go")


def test_the_questions_that_the_paper_quotes_from_geo_are_among_our_ambiguous_ones(shared):
    lines = (shared / "data/situatedqa/qa_data/geo.test.jsonl").read_text().splitlines()
    ambiguous = {json.loads(line)["question"] for line in lines}
    for ending in ("revolution begin", "host the world cup", "first elected president"):
        assert any(question.endswith(ending) for question in ambiguous)


@pytest.mark.slow
def test_the_faulty_tasks_are_those_whose_gold_change_fails(shared):
    pattern = read_study_spec("infogain").departures["failing_gold_actions"].items
    for name in ("retail", "airline"):
        domain, tasks = read_folder(shared / "data/taubench", name)
        for at, task in enumerate(tasks):
            database = Database(domain.tables)
            fails = [
                tools.call(domain.tools, database, step.name, step.kwargs).startswith("Error")
                for step in task.actions
                if not step.name.startswith(("get_", "find_"))
            ]
            assert any(fails) == bool(pattern.match(f"{name}:{at}:0:0"))
