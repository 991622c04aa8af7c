"""A judge must tell right answers from wrong ones before anything relies on it."""

import json
from pathlib import Path

import pytest
from helpers.server import chat_response, fair_judge, graded, serving

from whentoask.core.errors import UserError
from whentoask.core.outcomes import read_outcomes
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.collect import collect
from whentoask.pipeline.execute import execute
from whentoask.pipeline.plan import Plan
from whentoask.planning.rehearsal import Rehearsal
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import read_study_spec

CITIES = ["Oslo", "Rome", "Lima", "Bern", "Doha", "Kyiv", "Riga", "Suva", "Baku", "Apia"]
CHECK = "predict.judge_check"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(judge, answers=CITIES, rehearsal=None):
    """Let it grade a model that always says "banana". Return the check's statistics."""
    rows = [
        {"question": f"Q{at}?", "ambiguous": False, "split": "test", "answer": answer}
        for at, answer in enumerate(answers)
    ]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("policy.py").write_text("def reply(chat):\n    return 'Answer: banana'")
    own = {"models": ["mine"], "methods": ["direct"], "judge": "Solomon"}
    own["datasets"] = {"rows": {"path": "rows.jsonl"}}
    with serving(judge) as url:
        models = {"mine": {"python": "policy.py:reply"}}
        models["Solomon"] = {"endpoint": {"url": url, "model": "m"}}
        Path("mine.yaml").write_text(json.dumps({"models": models, "studies": {"own": own}}))
        plan = Plan("demo", ["own"], Path("mine.yaml"))
        for job in plan.pending()[0]:
            execute(job, Estimates(plan).of(job), rehearsal)
    collect(plan, "own")
    (statistics,) = StudyResults(plan.report, "own").statistics(step="judge_check")
    return statistics


def wrong_about(count):
    """A judge that is fair, but accepts anything for the first few cities."""
    return lambda r: chat_response("yes") if graded(r)[0] in CITIES[:count] else fair_judge(r)


@pytest.mark.parametrize(
    ("judge", "figures", "example"),
    [
        (lambda _: chat_response("Yes"), "10 of 10 .* 0 of 10", "judge: 'Yes'"),
        (lambda _: chat_response("No"), "0 of 10 .* 10 of 10", "judge: 'No'"),
        (wrong_about(3), "10 of 10 .* 7 of 10", "Reference: '(Oslo|Rome|Lima)'"),
    ],
)
def test_a_judge_that_cannot_tell_is_refused_before_any_model_runs(judge, figures, example):
    with pytest.raises(UserError, match=f"(?s)yes to {figures}.*80% of each.*{example}"):
        run(judge)
    assert not list(Path("results/demo/runs/predict").glob("*/*/manifest.json"))


def test_a_judge_at_the_bar_passes_with_its_figures_and_what_it_labels_is_marked():
    figures = {"right_answers": 10, "right_answers_accepted": 10, "bar": 0.8, "passed": True}
    figures |= {"wrong_answers": 10, "wrong_answers_rejected": 8, "judge": "Solomon"}
    assert figures.items() <= run(wrong_about(2)).items()
    results = StudyResults(Path("results/demo"), "own")
    departures = results.spec.departures_in(results.index)
    assert "model-labelled, by Solomon." in departures["model_judge"].text
    assert "contained_answers" not in departures
    borrowed = results.index.model_copy(update={"settings": {}})  # as the matrix does PACIFIC's
    marked = read_study_spec("matrix").departures_in(borrowed)["model_judge"]
    assert "by Solomon (on rows only)" in marked.text and "final_accuracy" in marked.metrics


@pytest.mark.parametrize(
    "answers",
    [
        ["Oslo"],
        ["Oslo"] * 4,
        ["yes", "no", "Yes.", "No, it is not", "Yes, he did", "true"],
        ["Paris", "Paris, France", "paris", "Rome"],
        [["USA", "America"], ["America"], ["Peru"]],
    ],
)
def test_no_answer_that_may_be_right_is_held_against_a_judge(answers):
    meanings = [("oslo",), ("yes", "true"), ("no",), ("paris",), ("usa", "america"), ("rome",)]

    def meaning(text):
        return next((words for words in meanings if text.lower().startswith(words)), text)

    def wise(request):
        reference, answer = map(meaning, graded(request))
        return chat_response("yes" if reference == answer else "no")

    figures = run(wise, answers)
    assert figures["wrong_answers_rejected"] == figures["wrong_answers"] >= 3
    outcomes = read_outcomes(Path("results/demo/outcomes/own/outcomes.parquet"))
    assert not outcomes.query("method == 'direct'")["correct"].any()


def test_one_item_is_enough_to_refuse_a_judge_that_always_agrees():
    with pytest.raises(UserError, match="Answer: 'banana'"):
        run(lambda _: chat_response("yes"), ["Oslo"])


def test_a_stand_in_is_checked_but_not_refused():
    assert not run(lambda _: chat_response("xq"), rehearsal=Rehearsal.STAND_INS)["passed"]


def test_costly_jobs_wait_for_the_check_and_keep_their_keys():
    def jobs(judge):
        studies = {name: {"judge": judge} for name in ("pacific", "matrix")}
        Path("mine.yaml").write_text(json.dumps({"studies": studies}))
        return list(Plan("gpu", ["pacific", "matrix"], Path("mine.yaml")).jobs.values())

    judged, plain = jobs("Qwen3-4B-Instruct"), {job.key for job in jobs(None)}
    checks = {job.labels["judged"]: job for job in judged if job.step.name == CHECK}
    assert {"pacific", "abgcoqa", "ambigqa_readings"} <= checks.keys()
    for job in (job for job in judged if job.models and job.step.name != CHECK):
        assert checks["pacific"].manifest in job.needs
        assert job.study == "pacific" or checks["abgcoqa"].manifest in job.needs
        assert job.key in plain or job.step.name == "predict.judge"
