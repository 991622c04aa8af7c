"""The one rule for thresholds, and what counts as a collapse."""

import random

import pytest
from sklearn.metrics import f1_score

from whentoask.analysis.decisions import (
    ALWAYS_ASKS,
    NEVER_ASKS,
    UNREADABLE,
    collapse_of,
    threshold_of,
)


@pytest.mark.parametrize("seed", range(12))
def test_no_threshold_has_a_better_macro_f1(seed):
    draw = random.Random(seed)
    labels = [True, False] + [draw.random() < 0.25 for _ in range(draw.randint(0, 40))]
    signal = draw.choice([-1, 0, 1, 3])
    scores = [round(draw.gauss(signal * label, 1), seed % 2) for label in labels]  # with ties

    def quality(threshold):
        return f1_score(labels, [score > threshold for score in scores], average="macro")

    chosen = threshold_of(zip(scores, labels, strict=True))
    assert quality(chosen) == pytest.approx(max(map(quality, {-99, *scores})))
    assert chosen not in scores


def test_it_lies_halfway_between_two_scores():
    assert threshold_of([(-3, False), (1, False), (2, True), (9, True)]) == 1.5


@pytest.mark.parametrize("items", [[], [(1, True), (2, True)], [(1, False), (None, True)]])
def test_there_is_none_without_scores_of_both_kinds(items):
    assert threshold_of(items) is None


RARE = [True] * 2 + [False] * 38


@pytest.mark.parametrize(
    ("asked", "should_ask", "readable", "collapse"),
    [
        (RARE, RARE, [True], ""),  # it seldom asks, and rightly
        ([False] * 39 + [True], RARE, [True], NEVER_ASKS),
        ([True] * 39 + [False], RARE, [True], ALWAYS_ASKS),
        (RARE, RARE, [True, False, False], UNREADABLE),
        ([True] * 3, [True] * 3, [True], ""),
        ([False] * 3, [False] * 3, [True], ""),
    ],
)
def test_a_collapse_is_judged_on_each_kind_of_item(asked, should_ask, readable, collapse):
    assert collapse_of(asked, should_ask, readable) == collapse
