"""Abg-CoQA, IGLU and IN3: as shipped benchmarks, as a user's own files, and their questions."""

import json
import random
import re
import shlex

import pytest
from helpers.whole import whentoask
from rouge_score.rouge_scorer import RougeScorer

from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.data.records import Clarification, Item, Query
from whentoask.environments.qa.quality import is_on_target, share_covered, similarity
from whentoask.environments.qa.users import PUZZLED, strict_reply
from whentoask.standalone.named import Catalogue
from whentoask.standalone.scoring import ScoredSplit

COUNTS = {
    "abgcoqa/coqa_abg_val.json": (1092, 130),
    "abgcoqa/coqa_abg_test.json": (1055, 123),
    "iglu/clarifying_questions_train.csv": (6828, 890),
    "in3/train.jsonl": (1261, 1012),
    "in3/test.jsonl": (108, 95),
}


@pytest.mark.parametrize("name", COUNTS)
def test_following_each_refusal_s_advice_loads_a_released_file(shared, name):
    options = []
    for _ in range(3):
        try:
            printed = whentoask("validate", shared / "data" / name, *options)
        except UserError as refusal:
            options += shlex.split(re.search(r"--(column|ambiguous-when) .*", str(refusal))[0])
    assert options
    assert printed.startswith("{} items, {} ambiguous".format(*COUNTS[name]))


@pytest.mark.parametrize(
    ("name", "tested", "ambiguous"), [("abgcoqa", 1055, 123), ("in3", 108, 95), ("iglu", 0, 0)]
)
def test_the_shipped_splits_are_whole_and_apart(
    shared, tmp_path, monkeypatch, name, tested, ambiguous
):
    monkeypatch.chdir(tmp_path)
    (config := tmp_path / "all.yaml").write_text("studies: {matrix: {most_items: {test: 9999}}}")
    named = Catalogue("laptop", [config], shared / "data").named(name)
    train, test = (
        list(read_records(ScoredSplit(named, one).file, Item)) for one in ("train", "test")
    )
    asking = [item for item in test if item.clarification]
    assert {item.group for item in train}.isdisjoint(item.group for item in test)
    if name == "iglu":  # which has no test file, but a bank to rank each question against
        assert all(item.rival_questions for item in asking)
        assert len({item.question for item in test}) == len({(i.question, i.group) for i in test})
    else:
        assert (len(test), len(asking)) == (tested, ambiguous)


def test_a_data_set_may_have_limits_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    limits = {
        "most_items": {"train": 9, "test": 7},
        "datasets": {"in3": {"most_items": {"test": 4}}},
    }
    (config := tmp_path / "limits.yaml").write_text(json.dumps({"studies": {"matrix": limits}}))
    sizes = {}
    for name in ("in3", "iglu"):
        named = Catalogue("demo", [config]).named(name)
        files = [ScoredSplit(named, split).file for split in ("train", "test")]
        sizes[name] = [len(list(read_records(file, Item))) for file in files]
    assert sizes == {"in3": [9, 4], "iglu": [9, 7]}


def query(*golds, reply="The red one."):
    asked = Clarification(question=golds[0], other_questions=list(golds[1:]), reply=reply)
    return Query(id="", question="Move the block.", self_contained="", clarification=asked)


@pytest.mark.parametrize(
    ("question", "hits"),
    [
        ("What colour is it?", True),
        ("The red block?", True),
        ("Could you tell me which one you mean?", False),
        ("Move the block?", False),
        ("How high?", False),
    ],
)
def test_only_a_question_that_names_what_is_missing_gets_the_reply(question, hits):
    case = query("Which colour?")
    assert is_on_target(case, question) == hits
    assert strict_reply(case, f"Clarify: {question}") == ("The red one." if hits else PUZZLED)


def test_likeness_equals_rouge_score_on_random_questions():
    draw, scorer = random.Random(0), RougeScorer(["rougeL"])

    def question():
        return " ".join(draw.choices(["which", "red", "block", "day", "the"], k=draw.randrange(12)))

    for _ in range(2_000):
        said, golds = question(), [question() for _ in range(draw.randint(1, 3))]
        expected = scorer.score_multi(golds, said)["rougeL"].fmeasure
        assert similarity(said, golds) == round(expected, 12)


def test_likeness_is_rouge_l_and_details_are_counted():
    golds = ["On which day is the party?", "How many guests will come to the party?"]
    for said in ("Which day, and how many guests?", "the the party day", "Where?"):
        expected = RougeScorer(["rougeL"]).score_multi(golds, said)["rougeL"].fmeasure
        assert similarity(said, golds) == pytest.approx(expected)
    assert share_covered(query(*golds), "Which day?") == 0.5
