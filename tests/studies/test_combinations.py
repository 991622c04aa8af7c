"""Any method runs on any benchmark that has what it needs, and either can be added in one file."""

import json
import re

import pytest
from helpers.project import Project
from helpers.tiny import taught
from helpers.whole import run_study, shown

from whentoask.benchmarks.open_qa import data as quiz
from whentoask.benchmarks.open_qa import environment
from whentoask.benchmarks.pacific.data import Dialogue, fold, write_demo
from whentoask.benchmarks.pacific.environment import PacificEnv
from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.core.layout import CONFIG, PROJECT
from whentoask.environments.qa.cues import chat
from whentoask.pipeline.plan import Plan
from whentoask.report.spreadsheets import read_csv


def reported(results, dataset):
    rows = read_csv(results / "metrics.csv")
    return set(rows[rows["dataset"] == dataset]["method"])


@pytest.mark.slow
def test_apa_and_sample_rep_run_on_pacific(tiny, tmp_path, workspace):
    write_demo(data := workspace())
    fold(train := workspace(), data.out / "demo.json", skip=12, take=2)
    posed = PacificEnv().posed(
        read_records(train.out / "dialogues.jsonl", Dialogue), PacificEnv().prompt("must_answer")
    )
    model = taught(tiny(), tmp_path, [(query.chat, query.answer) for query in posed], epochs=60)
    folds = {"train": {"dialogues": 2}}
    settings = {
        "models": ["m"],
        "methods": ["apa_fixed", "sample_rep"],
        "threshold": -9,
        "folds": folds,
    }
    results = run_study(
        tmp_path, "pacific", settings, scale="demo", models={"m": {"path": str(model)}}
    )
    assert {"apa_fixed", "sample_rep", "never_ask", "oracle"} <= reported(results, "pacific")
    assert "APA-Fixed" in (results / "report.html").read_text()
    assert "samples:" in shown(results, "pacific", "--method", "sample_rep")


@pytest.mark.slow
def test_dpo_and_grpo_run_on_ambigqa(tiny, tmp_path):
    lessons = [(chat(environment.MUST_ANSWER, question=quiz.CLEAR[0].format("Peru")), "Paris")]
    entry = {"path": str(taught(tiny(), tmp_path, lessons, epochs=5, plain=True)), "plain": True}
    settings = {"models": ["m"], "methods": ["dpo", "grpo"]}
    results = run_study(tmp_path, "apa", settings, scale="demo", models={"m": entry})
    assert {"dpo", "grpo", "direct", "always_ask"} <= reported(results, "ambigqa")
    assert "GRPO" in (results / "report.html").read_text()


@pytest.mark.parametrize(
    ("study", "method", "reason"),
    [
        ("pacific", "procot", "a list of candidates"),
        ("apa", "bace", "candidate readings"),
        ("bace", "sample_rep", "questions that are answered in words"),
        ("colorgrid", "sft", "training items that show when to ask"),
    ],
)
def test_a_method_that_does_not_fit_is_refused_with_the_reason(tmp_path, study, method, reason):
    (tmp_path / "mine.yaml").write_text(json.dumps({"studies": {study: {"methods": [method]}}}))
    with pytest.raises(UserError, match=f"{method} does not fit .* it needs {reason}"):
        Plan("demo", [study], tmp_path / "mine.yaml")


@pytest.mark.slow
def test_the_method_and_the_benchmark_of_the_docs_run_together(tiny, tmp_path):
    project = Project(tmp_path, tiny())
    project.add_source()
    project.hook("draw_one_size")
    (tmp_path / "config/demo.yaml").write_bytes((CONFIG / "demo.yaml").read_bytes())
    page = (PROJECT / "docs/development.md").read_text()
    files = dict(re.findall(r"(?s)```\w+\n# (\S+\.(?:py|yaml))\n(.*?)```", page))
    assert len(files) == 3
    for name, text in files.items():
        assert text.count("\n") < 60
        (tmp_path / name).write_text(text.replace("SmolLM2-135M-Instruct", "tiny"))
    project.call("whentoask", "run", "own", "--config", "mine.yaml")
    rows = read_csv(project.results / "metrics.csv").query("dataset == 'trains' and slice == 'all'")
    # In that benchmark, exactly the short questions are ambiguous.
    assert rows.query("method == 'short_question' and metric == 'macro_f1'")["value"].item() == 1
    assert "Asks if short" in (project.results / "report.html").read_text()
