"""Metrics against scikit-learn, and intervals against simulated truths."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn import metrics as sklearn

from whentoask.analysis.draws import Draws
from whentoask.analysis.holm import holm_levels
from whentoask.analysis.intervals import Bootstrap, best_of, share_of
from whentoask.benchmarks.pacific.score import METRICS
from whentoask.report.statistics.verdicts import verdict
from whentoask.report.wording import end_of_interval


def simulate(random, groups=40, seed=0, accuracy=0.4, method="sft"):
    """Items of one group are alike, as the queries of a dialogue are."""
    group = np.repeat(np.arange(groups), random.integers(2, 10, groups))
    should_ask = random.random(len(group)) < 0.3
    ease = random.beta(2 * accuracy, 2 * (1 - accuracy), groups)
    columns = {
        "group": group,
        "item": np.arange(len(group)),
        "should_ask": should_ask,
        "asked": should_ask ^ (random.random(len(group)) < 0.3),
        "correct": random.random(len(group)) < ease[group],
        "ask_score": np.round(should_ask + random.normal(size=len(group))),  # with many ties
    }
    return pd.DataFrame(columns).assign(model="m", method=method, variant="", seed=seed)


def plainly(rows):
    gold, asked = rows["should_ask"], rows["asked"]
    return {
        "action_accuracy": sklearn.accuracy_score(gold, asked),
        "macro_f1": sklearn.f1_score(gold, asked, average="macro"),
        "weighted_f1": sklearn.f1_score(gold, asked, average="weighted"),
        "ask_auroc": sklearn.roc_auc_score(gold, rows["ask_score"]),
        "final_accuracy": rows["correct"].mean(),
        "final_accuracy_conditional": rows.loc[gold == asked, "correct"].mean(),
    }


@pytest.mark.parametrize(("seed", "groups"), [(0, 40), (1, 40), (2, 40), (3, 40), (4, 3000)])
@pytest.mark.parametrize("jitter", [0, 0.1])  # which breaks the ties between scores
def test_values_and_draws_equal_scikit_learn_on_the_resampled_rows(seed, groups, jitter):
    rows = simulate(random := np.random.default_rng(seed), groups)
    rows["ask_score"] += jitter * random.random(len(rows))
    bootstrap = Bootstrap(rows["group"], draws=3)
    resampled = rows.loc[rows.index.repeat(bootstrap.draws.counts[rows["group"], 3].astype(int))]
    for (name, value), drawn in zip(
        plainly(rows).items(), plainly(resampled).values(), strict=True
    ):
        estimate = bootstrap.estimate(rows, METRICS[name])
        assert (estimate.value, estimate.draws[2]) == pytest.approx((value, drawn))


@pytest.mark.parametrize("most", [1, 9, 130, 255])  # which sets how many counts fit in a byte
def test_totals_equal_the_product_with_the_counts(most):
    random = np.random.default_rng(most)
    counts = random.integers(most // 2, most, (700, 20), np.uint8, endpoint=True)
    counts[:, 0], draws = most, Draws(counts)
    for values in (np.ones(700), random.integers(-2, 40, 700) / 3, random.normal(size=700)):
        assert draws.total(values) == pytest.approx(values @ counts)


@pytest.mark.parametrize(
    ("end", "mark", "shown"),
    [(-0.0348, -0.03, "-0.035"), (-0.004, 0, "-0.004"), (0, 0, "0.00"), (0.012, 0, "0.01")],
)
def test_the_end_of_an_interval_shows_on_which_side_of_a_mark_it_lies(end, mark, shown):
    assert end_of_interval(end, mark) == shown


def covered(simulations, truth):
    hits = []
    for rows in simulations:
        estimate = Bootstrap(rows["group"], 500).estimate(rows, METRICS["final_accuracy"])
        low, high = estimate.interval()
        hits.append(low <= truth <= high)
    return np.mean(hits)


def test_intervals_cover_the_truth_although_items_are_clustered():
    random = np.random.default_rng(0)
    assert 0.91 <= covered((simulate(random, 60) for _ in range(400)), 0.4) <= 0.98


def test_differences_are_paired():
    rows = simulate(np.random.default_rng(0))
    better = rows.assign(correct=rows["correct"] | (rows["item"] % 10 == 0))
    bootstrap = Bootstrap(rows["group"])
    a, b = (bootstrap.estimate(table, METRICS["final_accuracy"]) for table in (better, rows))
    assert a.interval()[0] < b.interval()[1]
    assert a.minus(b).interval()[0] > 0


def test_a_share_of_a_gap_is_resampled_with_that_gap():
    """A method that mends the errors of every second group closes about half of the gap."""
    random, hits = np.random.default_rng(0), []
    for _ in range(200):
        start = simulate(random, 60)
        mended = start["group"].map(pd.Series(random.random(60) < 0.5))
        bootstrap = Bootstrap(start["group"], 500)
        weak, trained, best = (
            bootstrap.estimate(start.assign(correct=correct), METRICS["final_accuracy"])
            for correct in (start["correct"], start["correct"] | mended, True)
        )
        share = share_of(trained.minus(weak), best.minus(weak))
        assert share.value == pytest.approx(mended[~start["correct"]].mean())
        low, high = share.interval()
        hits.append(low <= 0.5 <= high)
    assert 0.9 <= np.mean(hits) <= 0.99
    assert share_of(best.minus(weak), best.minus(weak)).interval() == (1, 1)
    assert np.isnan(share_of(trained.minus(weak), weak.minus(best)).value)


def test_a_difference_within_one_method_has_the_variance_of_its_seeds():
    rows = simulate(np.random.default_rng(0), groups=400).assign(correct=False)
    steps = rows["item"] % 100
    # Both accuracies vary alike between seeds, while their difference is 0.08, 0.10 and 0.12.
    seeds = pd.concat(
        rows.assign(seed=seed, correct=steps < 30 - seed, control_correct=steps < 38 + seed)
        for seed in range(3)
    )
    bootstrap = Bootstrap(rows["group"])
    control = bootstrap.estimate(seeds, METRICS["self_contained_accuracy"])
    low, high = control.minus(bootstrap.estimate(seeds, METRICS["final_accuracy"])).interval()
    students_half_width = 4.303 * 0.02 / np.sqrt(3)
    assert students_half_width < (high - low) / 2 < 1.3 * students_half_width


def test_a_conditional_metric_without_rows_is_undefined():
    rows = simulate(np.random.default_rng(0)).assign(should_ask=True, asked=False)
    estimate = Bootstrap(rows["group"]).estimate(rows, METRICS["final_accuracy_conditional"])
    assert np.isnan([estimate.value, *estimate.interval()]).all()
    assert estimate.n == 0


@pytest.mark.parametrize(
    ("comparison", "low", "high", "expected"),
    [
        ("above", 0.11, 0.3, "supported"),
        ("above", 0.1, 0.3, "inconclusive"),
        ("above", -0.2, 0.1, "contradicted"),
        ("above", 0.1, 0.1, "inconclusive"),
        ("below", -0.2, 0.09, "supported"),
        ("below", 0.0, 0.2, "inconclusive"),
        ("below", 0.2, 0.3, "contradicted"),
        ("within", -0.09, 0.09, "supported"),
        ("within", -0.2, 0.2, "inconclusive"),
        ("within", -0.3, -0.2, "contradicted"),
        ("within", 0.2, 0.3, "contradicted"),
    ],
)
def test_verdicts(comparison, low, high, expected):
    assert verdict(comparison, 0.1, low, high) == expected


def test_the_gain_over_the_best_of_equal_rivals_is_seldom_called_real():
    random, wins = np.random.default_rng(0), 0
    for _ in range(200):
        rows = simulate(random)
        bootstrap = Bootstrap(rows["group"], 300)
        ours, *rivals = (
            bootstrap.estimate(
                rows.assign(correct=random.random(len(rows)) < 0.4), METRICS["final_accuracy"]
            )
            for _ in range(4)
        )
        gain = ours.minus(best_of(rivals))
        assert gain.value == pytest.approx(ours.value - max(rival.value for rival in rivals))
        wins += gain.interval()[0] > 0
    assert wins <= 5


def test_holms_levels_decide_what_the_step_down_on_p_values_rejects():
    random, beyond_bonferroni = np.random.default_rng(0), 0
    for size in random.integers(1, 12, 300):
        scores = random.normal(2.3, 1, size) * random.choice([-1, 1], size)
        p_values, rejected = 2 * norm.sf(abs(scores)), set()
        for rank, test in enumerate(np.argsort(p_values)):
            if p_values[test] > 0.05 / (size - rank):
                break
            rejected.add(test)

        def decides(test, level, scores=scores):
            low, high = norm.interval(level, scores[test])
            return low > 0 or high < 0

        levels = holm_levels(range(size), decides)
        assert {test for test, level in levels.items() if decides(test, level)} == rejected
        beyond_bonferroni += len(rejected) > (p_values <= 0.05 / size).sum()
    assert beyond_bonferroni > 30
