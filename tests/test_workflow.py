"""The commands as a user types them, in a copy of the project, through Snakemake and DVC."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from whentoask.layout import PROJECT
from whentoask.studies.registry import STUDIES

COPIED = ["src", "config", "workflow", "notebooks", "paper", "scripts", ".dvc"]


class Project:
    def __init__(self, root, model):
        self.root, self.results = root, root / "results" / "demo"
        for name in COPIED:
            shutil.copytree(
                PROJECT / name, root / name, ignore=shutil.ignore_patterns("cache", "tmp")
            )
        for name in ("dvc.yaml", "params.yaml", ".dvcignore", ".gitignore"):
            shutil.copy(PROJECT / name, root)
        (root / "config/models.yaml").write_text(json.dumps({"tiny": {"path": str(model)}}))
        demo = root / "config/demo.yaml"  # one study is enough to try the workflow
        demo.write_text(demo.read_text().partition("\n  bace:")[0])
        self.edit("config/demo.yaml", "SmolLM2-135M-Instruct", "tiny")
        self.edit("workflow/profiles/default/config.yaml", "cores: all", "cores: 1")
        self.edit("config/demo.yaml", "[base, sft, dpo, grpo]", "[sft, dpo]")

    def call(self, *command, succeeds=True):
        tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PYTHONPATH": str(self.root / "src"), "PATH": tools}
        environment["DVC_SITE_CACHE_DIR"] = str(self.root / ".dvc/tmp/site")
        done = subprocess.run(
            command, cwd=self.root, env=environment, capture_output=True, text=True
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    def jobs_run_by(self, *command):
        """Every job writes a log, so these are the logs that the command touched."""

        def logs():
            return {path: path.stat().st_mtime_ns for path in self.results.glob("logs/**/*.log")}

        before = logs()
        self.call(*command)
        touched = [path for path, time in logs().items() if before.get(path) != time]
        names = [path.relative_to(self.results / "logs").with_suffix("").parts for path in touched]
        return {
            f"{name[0]} {name[-1].partition('-')[0]}" if "-" in name[-1] else name[0]
            for name in names
        }

    def edit(self, file, old, new):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))


@pytest.fixture(scope="module")
def project(tiny, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("a project"), tiny())
    project.first_output = project.call("whentoask", "run")
    return project


REPORT = {"collect", "summarise", "notebook", "paper"}


def test_a_run_ends_with_its_table_its_paper_and_the_real_commands(project):
    ending = project.first_output.partition("Starting")[0]  # what it wrote to stdout
    for expected in (
        "Macro F1",
        "Never ask",
        "demo data",
        "results/demo/paper.pdf",
        "--scale laptop",
    ):
        assert expected in ending
    assert (project.results / "paper.pdf").read_bytes().startswith(b"%PDF")
    assert not any((project.results / "checkpoints").iterdir())


def test_a_second_run_and_plain_snakemake_start_no_job(project):
    assert project.jobs_run_by("whentoask", "run") == set()
    assert project.jobs_run_by("snakemake", "--cores", "2") == set()


def test_timestamps_comments_and_lost_metadata_train_nothing(project):
    shutil.rmtree(project.root / ".snakemake")
    for path in project.results.glob("runs/prepare/*/*/*"):
        path.touch()
    project.edit("src/whentoask/training/sft.py", "import torch\n", "import torch  # a remark\n")
    assert project.jobs_run_by("whentoask", "run") == set()


def test_editing_a_caption_redraws_and_trains_nothing(project):
    project.edit("notebooks/pacific.py", "Action accuracy by type of query.", "A better caption.")
    assert project.jobs_run_by("whentoask", "run") == {"notebook", "paper"}
    assert "A better caption." in (project.results / "report.html").read_text()


def test_a_learning_rate_retrains_what_depends_on_it_and_going_back_trains_nothing(project):
    before = (project.results / "curves.csv").read_text()
    old, new = "dpo: {learning_rate: 2.0e-5}", "dpo: {learning_rate: 0.01}"
    project.edit("config/demo.yaml", old, new)
    expected = {"train dpo", "predict dpo_test", "score outcomes"}
    assert project.jobs_run_by("whentoask", "run") == expected | REPORT
    assert (project.results / "curves.csv").read_text() != before
    project.edit("config/demo.yaml", new, old)
    assert project.jobs_run_by("whentoask", "run") == REPORT
    assert (project.results / "curves.csv").read_text() == before


def test_a_failing_job_says_why_and_is_not_marked_finished(project):
    (project.root / "big.yaml").write_text("studies: {pacific: {folds: {dev: {dialogues: 900}}}}")
    finished = set(project.results.glob("runs/*/*/*/manifest.json"))
    output = project.call("whentoask", "run", "--config", "big.yaml", succeeds=False)
    assert "The folds need" in output
    assert "Traceback" not in output
    assert set(project.results.glob("runs/*/*/*/manifest.json")) == finished


def test_a_bad_config_stops_before_any_job(project):
    (project.root / "typo.yaml").write_text("devise: cpu")
    output = project.call("whentoask", "run", "--config", "typo.yaml", succeeds=False)
    assert "Did you mean 'device'?" in output
    assert len(output.splitlines()) == 2


def test_a_run_that_would_do_harm_is_refused(project):
    assert "stale" in project.call("whentoask", "run", "--", "-R", "train", succeeds=False)
    with (project.results / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Another run" in project.call("whentoask", "run", succeeds=False)


def test_dvc_versions_a_run_without_repeating_it(project):
    project.call("whentoask", "run")
    project.call("git", "init", "--quiet")
    assert project.jobs_run_by("dvc", "repro") == set()
    assert "up to date" in project.call("dvc", "status", "report")
    assert "macro_f1" in project.call("dvc", "metrics", "show", "--json")
    assert "loss" in project.call("dvc", "plots", "show", "--json")
    assert "learning_rate" in (project.root / "dvc.lock").read_text()


def test_scoring_and_reporting_import_no_torch(project):
    scoring = ", ".join(f"whentoask.studies.{study}.score" for study in STUDIES)
    quoting = "whentoask.studies.apa.quotes, whentoask.studies.colorgrid.quotes"
    quoting += ", whentoask.studies.infogain.quotes"
    modules = f"whentoask.cli, whentoask.report.build, {scoring}, {quoting}"
    project.call("python", "-c", f"import sys, {modules}; assert 'torch' not in sys.modules")


def test_the_scripts_say_when_python_is_missing(project):
    shutil.copy(PROJECT / "reproduce", project.root)
    output = project.call("env", "PYTHON=/bin/false", "./reproduce", succeeds=False)
    assert "needs Python 3.11 or newer" in output
