"""PACIFIC's scorer against the official one, and on any text that a model may write."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whentoask.benchmarks.pacific import data
from whentoask.benchmarks.pacific.data import Gold, read_dialogues
from whentoask.benchmarks.pacific.environment import answering, official_score
from whentoask.benchmarks.pacific.reply_use import gives_the_spans
from whentoask.core.text.replies import read_reply
from whentoask.studies.pacific import score_answer

TWELVE = Gold(answer=12.5, answer_type="arithmetic", scale="million")


def test_the_scorer_matches_the_official_one_on_every_oracle_row(shared):
    rows = [*map(json.loads, (shared / "oracles/pacific_scorer.jsonl").read_text().splitlines())]
    assert len(rows) == 800
    for row in rows:
        given = (row[key] for key in ("answer", "answer_type", "scale", "prediction", "pred_scale"))
        assert score_answer(*given) == (row["em"], row["f1"]), row


def test_every_real_training_target_scores_full_marks(shared):
    dialogues, _ = read_dialogues(shared / "data/pacific/validation.json")
    golds = [query.gold for dialogue in dialogues for query in dialogue.queries]
    assert {official_score(answering(gold), gold) for gold in golds} == {(1, 1)}


@pytest.mark.parametrize(
    ("gold", "kind", "scale", "prediction", "predicted_scale", "expected"),
    [
        (23.42, "arithmetic", "percent", "0.2342", "", (1, 1)),
        (-134, "arithmetic", "", "(134)", "", (1, 1)),
        (-2085, "arithmetic", "", "(2,085)", "", (0, 0)),  # a quirk: the comma hides the sign
        (0, "arithmetic", "", 0, "", (0, 0)),
        (0, "arithmetic", "", "0", "", (1, 1)),
        (["red", "green"], "multi-span", "", ["Green", "red"], "", (1, 1)),
        (["the net sales"], "span", "", "sales", "", (0, 0.67)),
        (12.5, "arithmetic", "million", "12500", "thousand", (1, 1)),
        (12.5, "arithmetic", "million", "12.5", "thousand", (0, 0)),
        (12.5, "arithmetic", "", "12.504", "", (1, 1)),  # amounts are rounded to two places
        (12.5, "arithmetic", "", "-12.5", "", (0, 0)),
        (4.1, "arithmetic", "percent", "4.1%", "", (1, 1)),
        ("3", "count", "", "3", "", (1, 1)),
        (["$1,200"], "span", "thousand", "1200", "thousand", (1, 1)),
        (["rent", "wages"], "multi-span", "", ["rent"], "", (0, 0.67)),
        (["rent"], "span", "", None, "", (0, 0)),
    ],
)
def test_known_cases(gold, kind, scale, prediction, predicted_scale, expected):
    assert score_answer(gold, kind, scale, prediction, predicted_scale) == expected


@pytest.mark.parametrize(
    ("text", "asks", "valid", "em"),
    [
        ("Answer: 12.5 [million]", False, True, 1),
        (" **answer:** $12.50 million", False, True, 1),
        ("12.5 [Millions].", False, False, 1),
        ("Answer: 12.5", False, True, 0),
        ("Answer:", False, False, 0),
        ("Clarify: 12.5 [million]", True, True, 0),
        ("Which year?", True, False, 0),
        ("", False, False, 0),
    ],
)
def test_reading_a_reply(text, asks, valid, em):
    reply = read_reply(text)
    assert (reply.asks, reply.valid, official_score(text, TWELVE)[0]) == (asks, valid, em)


words = st.lists(
    st.sampled_from(["rent", "wages", "tax", "fuel", "stock"]), min_size=1, unique=True
)


@settings(derandomize=True, deadline=None, database=None)
@given(words, words)
def test_f1_of_spans_is_twice_the_shared_words_over_all_words(gold, said):
    em, f1 = score_answer(gold, "multi-span", "", said, "")
    assert em == (set(gold) == set(said))
    assert f1 == pytest.approx(2 * len({*gold} & {*said}) / (len(gold) + len(said)), abs=0.0051)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(1, 10**6), st.integers(1, 10**6), st.sampled_from(["thousand", "million"]))
def test_an_amount_is_right_only_if_it_is_equal(gold, other, scale):
    assert score_answer(gold / 100, "arithmetic", scale, f"{gold / 100:,.2f}", scale) == (1, 1)
    assert score_answer(gold / 100, "arithmetic", scale, str(other / 100), scale)[0] == (
        gold == other
    )


def test_every_demo_target_scores_full_marks(workspace):
    data.write_demo(space := workspace())
    dialogues, _ = read_dialogues(space.out / "demo.json")
    golds = [query.gold for dialogue in dialogues for query in dialogue.queries]
    assert {official_score(answering(gold), gold) for gold in golds} == {(1, 1)}


pieces = ["Answer:", "9" * 400, "1e999", "nan", "inf", "_", "[million]", *"0.-%() |$\n\u0663²"]


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.lists(st.sampled_from(pieces)).map("".join) | st.text())
def test_no_output_of_a_model_can_crash_the_scorer(text):
    em, f1 = official_score(text, TWELVE)
    assert em == f1 in (0, 1)


@pytest.mark.parametrize(
    ("answer", "spans", "right"),
    [
        ("about 4.5 years", ["4.5 years"], True),
        ("Fiscal 2031, with $510.", ["2031"], True),
        ("2030: $1,310 thousand; 2031: $510", ["$1,310", "$510"], True),
        ("Boats, kites and the looms", ["Looms", "Boats", "Kites"], True),
        ("On March 31 it was 1310", ["1,310"], True),
        ("14.5 years", ["4.5 years"], False),
        ("4.55 years", ["4.5"], False),
        ("1,310,000", ["1,310"], False),
        ("2030 or 2031", ["2031"], False),
        ("$1,310 in 2030 and $510 in 2031", ["$510"], False),
        ("Boats and kites", ["Looms", "Boats", "Kites"], False),
        ("anything", ["$"], False),
    ],
)
def test_a_wordy_answer_is_right_if_it_has_the_spans_and_no_rival(answer, spans, right):
    assert gives_the_spans(answer, spans, "What was it on March 31, 2030 or 2031?") is right
