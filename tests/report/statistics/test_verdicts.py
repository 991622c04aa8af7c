"""A verdict must follow from its experiment: nulls, floors, ceilings and unchanged policies."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from whentoask.analysis import intervals
from whentoask.analysis.branches import RATES, Branches
from whentoask.analysis.metrics import DECISION_METRICS
from whentoask.core.errors import UserError
from whentoask.core.layout import PROJECT, REFERENCE
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.power import MOST_SEEDS, detectable_effects
from whentoask.report.statistics.claims import judge_claims
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Claim, read_study_spec
from whentoask.report.statistics.verdicts import is_trained
from whentoask.studies.registry import STUDIES

RELEASED = Path(__file__).parents[2] / "fixtures/reference-0ecf15a"
BEATS_SFT = {
    "statement": "DPO decides better.",
    "measure": {"method": "dpo", "metric": "macro_f1"},
    "against": {"method": "sft"},
    "comparison": "above",
    "margin": 0,
    "primary": True,
    "nulls": ["coin"],
}


@pytest.mark.parametrize(
    ("study", "reason"),
    [
        ("pacific", "at a floor.*a null policy passes the same test .unambiguous items"),
        ("bace", "^BACE is not shown to learn"),
        ("apa", "a null policy passes the same test .a coin"),
    ],
)
def test_the_first_releases_main_verdicts_were_not_earned(study, reason):
    results = StudyResults(RELEASED, study)
    results.index.runs.clear()  # whose manifests are not kept
    main = next(judge_claims(results))
    assert main["verdict"] == "not_run" and "has 1 seed" in main["reason"]
    # Nor would more seeds that went the same way have earned them.
    copies = [results.outcomes.assign(seed=seed) for seed in range(3)]
    results.outcomes = pd.concat(copies, ignore_index=True)
    main = pd.Series(next(judge_claims(results)))
    assert main["primary"] and main["verdict"] == "uninformative"
    assert pd.Series([main["reason"]]).str.contains(reason).all(), main["reason"]


@pytest.fixture
def results():
    found = StudyResults(RELEASED, "pacific")
    found.index.settings["models"], found.hours = ["m"], 1
    found.index.runs.clear()  # whose manifests are not kept
    return found


def judged(results, random, skills, rates=(0.3, 0.3), groups=60, seeds=(5, 5), **changes):
    """The claim's row, for two methods that see the label with these skills and ask this often."""
    group = np.repeat(np.arange(groups), 6)
    should_ask = random.random(len(group)) < 0.3
    items = {"item": np.arange(len(group)).astype(str), "group": group, "should_ask": should_ask}
    items = pd.DataFrame(items).assign(dataset="pacific", model="m", variant="", slice="any")
    parts = [
        items.assign(method=name, seed=0, asked=asks, correct=True)
        for name, asks in (("always_ask", True), ("never_ask", False))
    ]
    for method, skill, rate, count in zip(("dpo", "sft"), skills, rates, seeds, strict=True):
        for seed in range(count):
            score = (skill + random.normal(0, 0.1)) * should_ask + random.normal(size=len(group))
            asked = score > np.quantile(score, 1 - rate)
            decided = {"asked": asked, "ask_score": score, "correct": True}
            parts.append(items.assign(method=method, seed=seed, **decided))
    results.outcomes = pd.concat(parts, ignore_index=True)
    results._bootstraps["pacific"] = intervals.Bootstrap(items["group"], 400)
    claims = {"mine": Claim(**BEATS_SFT | changes)}
    results.spec = results.spec.model_copy(update={"claims": claims, "departures": {}})
    return next(judge_claims(results))


def test_a_real_effect_is_supported_and_its_reverse_contradicted(results):
    random = np.random.default_rng(0)
    found = judged(results, random, (1.8, 1))
    assert (found["verdict"], found["to_decide"]) == ("supported", "")
    assert found["nulls"].endswith("fails")
    assert judged(results, random, (1, 1.8), learns=True)["verdict"] == "contradicted"
    assert judged(results, random, (1.8, 1), groups=19)["verdict"] == "not_run"


@pytest.mark.parametrize(("seeds", "short"), [((2, 5), "DPO"), ((5, 2), "SFT"), ((3, 3), "")])
def test_each_trained_side_needs_three_seeds(results, seeds, short):
    found = judged(results, np.random.default_rng(0), (3, 0.5), seeds=seeds)
    assert (found["verdict"], found["n_seeds"]) == ("not_run" if short else "supported", min(seeds))
    if short:
        assert found["reason"].startswith(f"{short} has 2 seeds")
        assert f"3 seeds to {short}" in found["to_decide"]


def test_an_untrained_side_needs_no_seeds(results):
    judged(results, np.random.default_rng(0), (3, 0.5), seeds=(3, 3))
    rows = results.outcomes.query("method == 'dpo' or seed == 0")
    results.outcomes = rows.replace({"method": {"sft": "base", "dpo": "sft"}})
    sides = {"measure": {"method": "sft", "metric": "macro_f1"}, "against": {"method": "base"}}
    results.spec.claims["mine"] = Claim(**BEATS_SFT | sides)
    found = next(judge_claims(results))
    assert (found["verdict"], found["n_seeds"]) == ("supported", 3)


def test_a_method_is_trained_if_its_jobs_are_whatever_it_declares():
    infogain, grids = (StudyResults(REFERENCE, name) for name in ("infogain", "colorgrid"))
    (model,) = infogain.index.settings["models"]
    infogain.starts.clear()  # as with a plug-in that names no start
    found = {name for _, _, name, _ in infogain.arms if is_trained(infogain, model, name)}
    assert found == {"infogain", "untrained"}  # which has had lessons in the format
    assert [is_trained(grids, name, "baseline") for name in grids.index.settings["models"]] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("noise", "shift", "metric", "is_tested"),
    [
        (0.02, 0, "ask_auroc", False),
        (0.02, -0.5, "ask_auroc", False),  # another threshold, and the same ranking
        (0.02, -0.5, "macro_f1", True),
        (0.002, 0, "macro_f1", False),
        (1, 0, "ask_auroc", True),
        (0.02, 9, "ask_auroc", True),  # another decision on most items
    ],
)
def test_a_method_is_tested_only_if_training_moved_the_measure(
    results, noise, shift, metric, is_tested
):
    random = np.random.default_rng(0)
    judged(results, random, (1, 1), measure={"method": "dpo", "metric": metric})
    rest = results.outcomes[results.outcomes["method"] != "dpo"]
    start = rest[rest["method"] == "sft"]
    edge = start[start["asked"]].groupby("seed")["ask_score"].min()
    score = start["ask_score"] + random.normal(shift, noise, len(start))
    tuned = start.assign(method="dpo", ask_score=score, asked=score >= start["seed"].map(edge))
    results.outcomes = pd.concat([rest, tuned], ignore_index=True)
    found = next(judge_claims(results))
    assert ("hardly moved DPO" not in found["reason"]) == is_tested
    assert is_tested or found["verdict"] == "uninformative"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("skills", "rates"),
    [((1, 1), (0.3, 0.3)), ((0, 0), (0.3, 0.02))],
    ids=["alike", "only_asks_more"],
)
def test_with_no_effect_at_most_one_trial_in_twenty_is_supported(results, skills, rates):
    random = np.random.default_rng(0)
    # As a control, whose verdict no lack of learning can withhold.
    verdicts = [judged(results, random, skills, rates, learns=True)["verdict"] for _ in range(60)]
    assert verdicts.count("supported") <= 3
    assert ("uninformative" in verdicts) == (rates[0] != rates[1])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"nulls": []}, "names no null policy"),
        ({"withdrawn": "it is unfair"}, "because it is unfair"),
        ({"nulls": [{"method": "grpo"}]}, "a null policy was not run (GRPO)"),
        ({"measure": {"method": "dpo", "metric": "final_accuracy"}}, "the metric's ceiling"),
        ({"floor": BEATS_SFT["measure"]}, "at a floor"),
    ],
)
def test_each_objection_is_given_as_the_reason(results, changes, reason):
    if "floor" in changes:
        changes = {"floor": {"measure": changes["floor"], "comparison": "above", "margin": 0.95}}
    found = judged(results, np.random.default_rng(0), (1.8, 1), **changes)
    assert found["verdict"] == "uninformative"
    assert reason in found["reason"]


def test_every_shipped_claim_names_a_null_or_says_why_it_has_none():
    claims = [claim for study in STUDIES for claim in read_study_spec(study).claims.values()]
    assert len(claims) > 50
    assert all(bool(claim.nulls) != bool(claim.no_null) for claim in claims)


def test_a_users_claim_is_checked_before_the_run_and_judged_like_ours(tmp_path):
    def planned(claim):
        config = {"studies": {"pacific": {"claims": {"mine": claim}}}}
        (tmp_path / "mine.yaml").write_text(json.dumps(config))
        return Plan("laptop", ["pacific"], tmp_path / "mine.yaml").studies["pacific"]

    mine = BEATS_SFT | {"primary": False, "measure": {"method": "sft", "metric": "macro_f1"}}
    mine["against"] = {"method": "never_ask"}
    with pytest.raises(UserError, match=r"mine\.yaml, mine: unknown method 'coins'"):
        planned(mine | {"nulls": [{"method": "coins"}]})
    study = planned(mine)
    assert study.as_shipped
    stored = shutil.copytree(RELEASED / "outcomes/pacific", tmp_path / "outcomes/pacific")
    index = json.loads((stored / "index.json").read_text())
    index |= {"settings": study.settings.model_dump(mode="json"), "runs": []}
    (stored / "index.json").write_text(json.dumps(index))
    *_, found = judge_claims(StudyResults(tmp_path, "pacific"))
    assert (found["claim"], found["verdict"]) == ("mine", "not_run")
    assert found["reason"].startswith("SFT has 1 seed")


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [1, 3, 8])
def test_intervals_cover_and_plan_is_right_about_what_a_run_can_detect(seeds):
    found = runpy.run_path(PROJECT / "benchmarks/intervals.py")["row"](60, seeds, count=600)
    assert found["covers_these_models"] >= 0.91
    assert found["covers_the_method"] >= (0.93 if seeds > 1 else 0.7)
    assert found["power"] >= (0.75 if seeds > 3 else 0.62)  # as docs/evidence.md says


@pytest.mark.slow
def test_at_most_one_study_in_twenty_has_a_falsely_supported_claim():
    found = runpy.run_path(PROJECT / "benchmarks/intervals.py")["studies"](250, 3, count=200)
    assert found["with_holm"] <= 0.05 < found["unadjusted"]


def test_plan_says_which_published_effects_no_affordable_run_can_detect():
    found = {one.claim: one for one in detectable_effects(Plan("paper", ["apa"]))}
    for one in (one for one in found.values() if one.effect > one.published):
        assert (one.seeds_needed is None) == (one.least > one.published)
        assert one.least <= one.effect and (one.seeds_needed or MOST_SEEDS) > one.seeds
    assert found["apa_beats_the_full_set"].least > found["apa_beats_the_full_set"].published


def test_more_items_and_seeds_detect_smaller_effects():
    def effects(scale):
        found = detectable_effects(Plan(scale, ["pacific"]))
        return {one.claim: one.effect for one in found}

    laptop, paper = effects("laptop"), effects("paper")
    assert 0 < paper["sft_teaches_when_to_ask"] < laptop["sft_teaches_when_to_ask"]
    assert 0 < paper["added_turns_help"] < 0.3
    assert np.isnan(laptop["added_turns_help"])  # from one seed, no effect gets a verdict


@pytest.mark.parametrize("seed", range(5))
def test_the_measures_without_a_threshold_equal_their_definitions(seed):
    random = np.random.default_rng(seed)
    asking, answering = (pd.DataFrame({"correct": random.random(40) < 0.5}) for _ in range(2))
    both, scores = Branches(asking, answering), pd.Series(random.normal(size=40))
    curve = both.accuracy_by_rate(scores)
    for rate in RATES:
        asks = scores.rank(ascending=False) <= round(40 * rate)
        assert curve[rate] == pytest.approx(both.taking(asks)["correct"].mean())
    at_random, oracle = (both.accuracy_by_rate(way) for way in (0 * scores, both.benefit))
    assert np.diff(at_random, 2) == pytest.approx(0)
    assert (oracle >= curve - 1e-9).all()
    each = [both.taking(scores.rank(ascending=False) <= k)["correct"].mean() for k in range(41)]
    area = np.trapezoid(each, dx=1 / 40) - at_random.mean()
    assert both.area_over_random(scores).mean() == pytest.approx(area)

    rows = pd.DataFrame({"should_ask": asking["correct"], "ask_score": scores, "seed": 0})
    rows = rows.assign(item=rows.index, group=rows.index)
    top = rows.nlargest(rows["should_ask"].sum(), "ask_score")["should_ask"].mean()
    for table, expected in [(rows, top), (rows.assign(ask_score=1.0), rows["should_ask"].mean())]:
        found = intervals.Bootstrap(rows["group"], 0).estimate(
            table, DECISION_METRICS["matched_f1"]
        )
        assert found.value == pytest.approx(expected)


@pytest.mark.parametrize(("calibrate", "variants"), [(False, {""}), (True, {"", "uncalibrated"})])
def test_claims_read_an_optional_variant_only_in_a_run_that_has_it(calibrate, variants):
    claims = read_study_spec("pacific", settings={"calibrate": calibrate}).claims.values()
    named = {part.variant for claim in claims for part in claim.mentioned}
    assert named & {"", "uncalibrated"} == variants
