"""The rules that make a comparison fair, on invented outcomes whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from whentoask.benchmarks.items.score import ItemOutcome
from whentoask.core.outcomes import write_table
from whentoask.core.stored import Index, Manifest, Run
from whentoask.report.documents.evidence import show_evidence
from whentoask.report.documents.exhibits import Exhibits
from whentoask.report.documents.overview import share_of_plan
from whentoask.report.statistics.claims import judge_claims
from whentoask.report.statistics.revisions import first_tests
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.summary import read_summary, summarise
from whentoask.report.statistics.trainings import warnings_about

GROUP = np.repeat(np.arange(60), 6)
SHOULD_ASK = np.random.default_rng(0).random(len(GROUP)) < 0.3
SKILLS = {"base": 0, "sft": 1, "dpo": 3, "grpo": 1.9}
NO_ROOM = {"measure": {"method": "sft", "metric": "macro_f1"}, "comparison": "below", "margin": 0}
FIRST, SECOND = "aaaaaaaaaaaa", "bbbbbbbbbbbb"  # the keys of two training splits


def claim(method, rival, metric="macro_f1", variant="", **changes):
    return {
        "statement": "It is better.",
        "measure": {"method": method, "variant": variant, "metric": metric},
        "against": {"method": rival} if isinstance(rival, str) else rival,
        "comparison": "above",
        "margin": 0,
        "nulls": ["coin"],
    } | changes


class Study:
    """A stored study of a user's data, whose methods see the label with given skills."""

    def __init__(self, source, name="own", model="m", **skills):
        self.source, self.name, self.model = source, name, model
        self.arms, self.jobs, self.curves, self.index = {}, {}, [], {}
        self.step = "any@1"
        for key in (FIRST, SECOND):
            self.jobs[key] = ("prepare", {}, {"file": "sha256:0"}, {})
        for method, asks in (("always_ask", True), ("never_ask", False)):
            self.arms[method, ""] = self.rows(method, "", 0).assign(asked=asks)
        for method, skill in (SKILLS | skills).items():
            self.add(method, skill, range(1 if method == "base" else 4))

    def rows(self, method, variant, seed):
        items = {"item": [f"i{at}" for at in range(len(GROUP))], "group": GROUP.astype(str)}
        labels = {"model": self.model, "method": method, "variant": variant, "seed": seed}
        return pd.DataFrame(items | labels | {"should_ask": SHOULD_ASK}).assign(
            study=self.name, dataset="mine", slice="any", valid=True, ask_score=np.nan
        )

    def add(self, method, skill, seeds=range(4), variant="", kept=4, trains=None, **precision):
        parts = []
        for seed in seeds:
            noise = np.random.default_rng([seed, *method.encode()]).normal(size=len(GROUP))
            score = skill * SHOULD_ASK + noise
            asked = score > np.quantile(score, 0.7)
            parts.append(self.rows(method, variant, seed).assign(asked=asked, ask_score=score))
            labels = {"model": self.model, "method": method, "variant": "", "seed": seed}
            model = {"model": {"device": "float32"} | precision}
            self.jobs[f"p{method}{seed}"] = ("predict", labels, model, {})
            if method not in ("base", "shortcut") and not variant:
                given = model | (trains or {"records": f"{FIRST}/items.jsonl"})
                scores = {"development_at_start": 0.5, "development_when_kept": 0.5 + kept / 10}
                steps = {"kept_step": kept, "last_step": 8}
                self.jobs[f"t{method}{seed}"] = ("train", labels, given, scores | steps)
                self.curves += [
                    labels | {"step": step, "value": 0.5 + (kept - abs(step - kept)) / 10}
                    for step in (0, 4, 8)
                ]
        self.arms[method, variant] = pd.concat(parts)

    def store(self, **claims):
        folder, runs = self.source / "outcomes" / self.name, []
        (folder / "manifests").mkdir(parents=True, exist_ok=True)
        unknown = dict.fromkeys(["threads", "seconds", "peak_memory_mb", "peak_gpu_memory_mb"], 0)
        unknown |= {"step": self.step, "commit": None, "packages": {}, "device": "cpu"}
        for key, (stage, labels, arguments, statistics) in self.jobs.items():
            manifest = Manifest(key=key, arguments=arguments, statistics=statistics, **unknown)
            (folder / "manifests" / key).write_text(manifest.model_dump_json())
            runs.append(Run(folder=f"runs/job-{key}", stage=stage, labels=labels, manifest=key))
        rows = pd.concat(self.arms.values(), ignore_index=True)
        rows = rows.assign(correct=rows["asked"] == rows["should_ask"])
        columns = dict.fromkeys([*rows, *ItemOutcome.model_fields])
        write_table(folder / "outcomes.parquet", rows.reindex(columns=[*columns]).assign(slices=""))
        curves = pd.DataFrame(self.curves).assign(quantity="development_score", source="")
        curves.to_parquet(folder / "curves.parquet")
        settings = {"models": [self.model], "claims": claims}
        index = {"study": self.name, "scale": "laptop", "settings": settings, "as_shipped": True}
        (folder / "index.json").write_text(
            Index(**index, **self.index, runs=runs).model_dump_json()
        )
        return StudyResults(self.source, self.name)

    def judged(self, **claims):
        return {row["claim"]: row for row in judge_claims(self.store(**claims))}

    def one(self, given):
        return self.judged(mine=given)["mine"]


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def test_the_claims_that_were_run_share_the_error_rate_and_a_decided_one_leaves_its_share(study):
    gap = study.one(claim("dpo", "grpo"))["ours"]
    found = study.judged(
        main=claim("dpo", "sft"),
        plain=claim("sft", "base"),
        open=claim("dpo", "grpo", margin=gap),
        open_too=claim("dpo", "grpo", margin=gap),
        absent=claim("bace", "sft"),
    )
    levels = {name: row["level"] for name, row in found.items() if row["verdict"] != "not_run"}
    expected = {"main": 0.95, "plain": 1 - 0.05 / 3, "open": 0.975, "open_too": 0.975}
    assert levels == pytest.approx(expected)
    # A null policy is tried at the level of its claim.
    alone = study.one(claim("dpo", "grpo", margin=gap))
    assert alone["nulls"] != found["open"]["nulls"] and alone["low"] > found["open"]["low"]


@pytest.mark.parametrize(
    ("sides", "margin", "at_a_floor", "at_a_ceiling"),
    [
        (("grpo", "dpo"), 0, "contradicted", "contradicted"),  # a loss
        (("dpo", "grpo"), 0.5, "uninformative", "uninformative"),  # a failure to win by enough
        (("dpo", "grpo"), 0, "uninformative", "supported"),  # a win
        (("grpo", "dpo"), -0.2, "uninformative", "uninformative"),  # only not much worse
    ],
)
def test_lack_of_room_excuses_no_loss(study, sides, margin, at_a_floor, at_a_ceiling):
    assert study.one(claim(*sides, margin=margin))["verdict"] in ("supported", "contradicted")
    for kind, expected in {"floor": at_a_floor, "ceiling": at_a_ceiling}.items():
        assert study.one(claim(*sides, margin=margin, **{kind: NO_ROOM}))["verdict"] == expected


def test_trained_methods_meet_on_the_seeds_that_both_have(study):
    study.add("grpo", 1.9, range(3))
    dpo = study.arms["dpo", ""]
    study.arms["dpo", ""] = dpo.assign(asked=dpo["asked"] ^ (dpo["seed"] == 3))
    right = {
        name: rows.query("seed < 3").eval("asked == should_ask").mean()
        for (name, _), rows in study.arms.items()
    }
    found = study.one(claim("dpo", "grpo", "action_accuracy"))
    assert (found["ours"], found["n_seeds"]) == (pytest.approx(right["dpo"] - right["grpo"]), 3)
    study.add("grpo", 1.9, range(4, 7))
    assert "no seed in common" in study.one(claim("dpo", "grpo"))["reason"]


@pytest.mark.parametrize(
    ("given", "about", "reason"),
    [
        ({"precision": "int8"}, "precision", "precisions (DPO has int8, and GRPO has float32)"),
        ({"training_precision": "nf4"}, "precision", "DPO has nf4"),
        ({"trains": {"examples": f"{SECOND}/items.jsonl"}}, "training_items", "training items"),
        ({"trains": {"records": f"{FIRST}/a", "at_most": 9}}, "training_items", "training items"),
    ],
)
def test_sides_that_were_given_different_things_get_no_verdict(study, given, about, reason):
    study.add("dpo", 3, **given)
    found = study.one(claim("dpo", "grpo"))
    assert found["verdict"] == "uninformative" and reason in found["reason"]
    assert study.one(claim("dpo", "grpo", about=[about]))["verdict"] == "supported"
    if about == "training_items":  # a method may add items to those of its own start
        assert study.one(claim("dpo", "sft"))["verdict"] == "supported"


def test_pairs_that_are_made_of_the_same_split_are_the_same_training_items(study):
    study.jobs["c" * 12] = ("prepare", {}, {"records": f"{FIRST}/items.jsonl"}, {})
    study.add("dpo", 3, trains={"examples": "c" * 12 + "/pairs.jsonl"})
    assert study.one(claim("dpo", "grpo"))["verdict"] == "supported"


@pytest.mark.parametrize(("split", "is_fair"), [(FIRST, True), (SECOND, False)])
def test_a_shortcut_needs_the_same_items_and_the_same_kind_of_threshold(study, split, is_fair):
    parts = [[{}, f"{split}/items.jsonl", {"mine": "cccccccccccc/items.jsonl"}, None]]
    study.jobs["audit"] = ("prepare", {"step": "audit"}, {"parts": parts}, {})
    for variant in ("", "calibrated"):
        study.add("shortcut", 0.5, [0], variant)
        study.add("dpo", 3, variant=variant)
    found = study.judged(
        both=claim("dpo", "shortcut", variant="calibrated"),
        ranking=claim("dpo", "shortcut", "ask_auroc"),
        neither=claim("dpo", "shortcut"),
        one=claim("dpo", {"method": "sft", "variant": ""}, variant="calibrated"),
    )
    unequal = {name for name, row in found.items() if "different thresholds" in row["reason"]}
    assert unequal == {"neither", "one"}
    assert [found[name]["verdict"] == "supported" for name in ("both", "ranking")] == [is_fair] * 2


def test_a_method_that_is_not_shown_to_learn_needs_a_positive_control(tmp_path):
    study, loses = Study(tmp_path, dpo=0), claim("dpo", "sft")
    assert "DPO is not shown to learn" in study.one(loses)["reason"]
    assert "DPO is not shown to learn" in study.one(claim("grpo", "dpo"))["reason"]
    control = claim("dpo", "sft", learns=True)
    assert study.one(control)["verdict"] == "contradicted"
    control["measure"]["dataset"] = "mine"
    for model, skill, counts in [("m", 0, False), ("another", 3, False), ("m", 3, True)]:
        Study(tmp_path, "matrix", model, dpo=skill).store(control=control)
        assert study.one(loses)["verdict"] == ("contradicted" if counts else "uninformative")
    study.step = "any@2"  # the control was of other code
    assert study.one(loses)["verdict"] == "uninformative"


def test_stored_verdicts_are_not_read_once_a_control_has_changed_them(tmp_path):
    def verdict():
        return read_summary("claims.csv", tmp_path, tmp_path, ["own"])["verdict"].item()

    Study(tmp_path, dpo=0).store(mine=claim("dpo", "sft"))
    summarise(tmp_path, tmp_path)
    assert verdict() == "uninformative"
    control = claim("dpo", "sft", learns=True)
    control["measure"]["dataset"] = "mine"
    Study(tmp_path, "matrix").store(control=control)
    assert verdict() == "contradicted"


def test_a_training_that_kept_its_start_has_moved_nothing_and_that_excuses_no_loss_to_it(study):
    study.add("dpo", 3, kept=0)
    assert "the start was kept" in study.one(claim("dpo", "sft"))["reason"]
    assert study.one(claim("grpo", "dpo"))["verdict"] == "contradicted"


def test_a_declared_revision_has_the_result_of_the_first_rule(study):
    revised = [
        {"why": "we took another metric", "measure": {"metric": "action_accuracy"}, "margin": 0.9},
        {"why": "we added items", "items": 240},
        {"why": "this run is too small to show it", "items": 1000},
    ]
    found = study.one(claim("dpo", "sft", revised=revised))
    dpo, sft = (
        study.arms[name, ""].groupby("seed").head(240).eval("asked == should_ask").mean()
        for name in ("dpo", "sft")
    )
    assert found["verdict"] == "supported"
    assert found["revised"] == "we took another metric, and we added items"
    assert found["under_first_rule"].startswith(f"contradicted at {dpo - sft:.2f} [")


def test_a_test_that_changed_after_its_results_were_stored_is_declared(study):
    def stored_again(given):
        now = study.store(mine=given)
        study.index["first_tests"] = first_tests(now.spec, now.folder, now.index.runs)
        return study.one(given)

    assert stored_again(claim("dpo", "sft", margin=0.9))["revised"] == ""
    assert stored_again(claim("dpo", "sft", margin=0.9, statement="Reworded."))["revised"] == ""
    found = stored_again(claim("dpo", "sft"))
    assert found["verdict"] == "supported" and found["revised"].endswith("above 0.9”")
    assert found["under_first_rule"].startswith("contradicted at")
    # Where every prediction is new, no result has been seen.
    now = study.store(mine=claim("dpo", "sft"))
    assert first_tests(now.spec, now.folder, [])["mine"]["margin"] == 0


def test_the_terminal_names_trainings_that_did_not_help_or_that_collapsed(study):
    assert not list(warnings_about(study.store()))
    study.add("sft", 1, kept=0)
    dpo, grpo = study.arms["dpo", ""], study.arms["grpo", ""]
    dpo["asked"] = (dpo["asked"] | (dpo["seed"] == 1)) & (dpo["seed"] < 2)
    grpo["valid"] = grpo["seed"] != 0
    study.arms["base", ""]["asked"] = False  # which was not trained
    assert [warning.partition(". ")[0] for warning in warnings_about(study.store())] == [
        "In own, training did not help sft of m (seeds 0, 1, 2 and 3)",
        "In own, dpo of m on mine (seed 1) mostly always asks.",
        "In own, dpo of m on mine (seeds 2 and 3) mostly never asks.",
        "In own, grpo of m on mine (seed 0) is unreadable.",
    ]


def test_the_report_says_how_much_of_the_plan_is_in(study):
    assert share_of_plan(study.store()) == "These results have all 25 pieces of their plan."
    study.index["missing"] = ["one", "two"]
    assert share_of_plan(study.store()) == "These results have 25 of the 27 pieces of their plan."


@pytest.mark.slow
def test_the_report_shows_the_steps_kept_their_curves_and_the_thresholds(study, tmp_path):
    study.curves = [point for point in study.curves if point["method"] != "dpo"]
    study.add("dpo", 3, kept=0)
    study.add("sft", 3, variant="calibrated")
    study.store()
    show_evidence(Exhibits("own", str(tmp_path), str(report := tmp_path / "report")))
    kept = pd.read_csv(report / "tables/own/steps_kept.csv", index_col="Method")
    assert kept.loc["DPO"].tolist()[1:] == ["0, 0, 0, 0 of 8", 0.5, 0.5]
    assert kept.loc["SFT"].tolist()[1:] == ["4, 4, 4, 4 of 8", 0.5, 0.9]
    drawn = pd.read_csv(report / "figures/own/development_curves.csv")
    assert len(drawn) == 3 * 4 * 3
    assert drawn.query("step == kept_step").groupby("method")["value"].mean().to_dict() == (
        pytest.approx({"sft": 0.9, "dpo": 0.5, "grpo": 0.9})
    )
    table = pd.read_csv(report / "tables/own/with_a_threshold.csv")
    assert list(table["Method"]) == ["SFT", "SFT, calibrated"]
    assert float(table["Macro F1"][0][:4]) < 0.8 < float(table["Macro F1"][1][:4])
