"""Installed from a wheel or a git URL, it works from any folder and writes nothing into itself."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import scripted
from helpers.project import FOLDERS, copy_folders, hooked, python_path

from whentoask.core.layout import PROJECT
from whentoask.core.settings import read_yaml
from whentoask.report.spreadsheets import read_csv

pytestmark = pytest.mark.slow

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
WITHOUT_TRAINING = """
import importlib.util, sys

class Absent:
    def find_spec(name, path, target=None):
        if name in ("torch", "trl", "transformers"):
            raise ModuleNotFoundError(name=name)

find = importlib.util.find_spec
importlib.util.find_spec = lambda name, *more: None if name == "torch" else find(name, *more)
sys.meta_path.insert(0, Absent)"""


def call(*command, succeeds=True, **options):
    ended = subprocess.run(command, capture_output=True, text=True, **options)
    assert (ended.returncode == 0) == succeeds, ended.stdout + ended.stderr
    return ended.stdout + ended.stderr


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    root = tmp_path_factory.mktemp("clone")
    copy_folders(["src", *FOLDERS, "results/reference"], root)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(PROJECT / name, root)
    call("git", "init", cwd=root)
    call("git", "add", ".", cwd=root)
    call("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Test", cwd=root)
    return root


class Installed:
    def __init__(self, requirement, root):
        self.package, self.folder = root / "site", root / "a folder"
        call(*PIP, "install", *OFFLINE, "--target", self.package, requirement)
        self.folder.mkdir()
        self.as_installed = self.files()

    def files(self):
        files = (path for path in self.package.rglob("*") if "__pycache__" not in path.parts)
        return {path: path.stat().st_mtime_ns for path in files if path.is_file()}

    def whentoask(self, *arguments, before="pass", **options):
        command = [sys.executable, "-c", f"{before}\nfrom whentoask.cli import main; main()"]
        environment = os.environ | {"PYTHONPATH": python_path(self.package)}
        return call(*command, *arguments, cwd=self.folder, env=environment, **options)

    def configure(self, model):
        pacific = {"methods": ["base"]}
        config = {"models": {"tiny": {"path": str(model)}}, "studies": {"pacific": pacific}}
        (self.folder / "mine.yaml").write_text(json.dumps(config))
        # Another study needs the model that is left out, which must not matter to this one.
        return "run", "pacific", "--config", "mine.yaml", "--without", "SmolLM2-135M-Instruct"


def test_a_wheel_runs_the_example_plug_ins_on_two_benchmarks_to_a_paper(clone, tiny, tmp_path):
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, clone)
    installed = Installed(next(tmp_path.glob("*.whl")), tmp_path)
    examples = installed.package / "whentoask/project/examples"
    config = {
        "plugins": [
            str(examples / name) for name in read_yaml(examples / "plugins.yaml")["plugins"]
        ],
        "models": {"tiny": {"path": str(tiny())}},
        "studies": {study: {"methods": ["sft"]} for study in ("pacific", "bace")},
    }
    (installed.folder / "mine.yaml").write_text(json.dumps(config))
    options = "--config", "mine.yaml", "--without", "SmolLM2-135M-Instruct", "--name", "plugins"
    with hooked("draw_one_size"):
        printed = installed.whentoask("run", "pacific", "bace", *options)
    assert "whentoask run --scale laptop" in printed
    assert [printed.count(name) for name in ("costly questions", "Majority vote", "SFT")] == [2] * 3
    results = installed.folder / "results/demo/named/plugins"
    assert (results / "paper.pdf").read_bytes().startswith(b"%PDF")
    assert installed.whentoask("validate", "examples/notices.csv").startswith("72 items")
    assert installed.files() == installed.as_installed


def test_a_wheel_evaluates_an_endpoint_on_four_benchmarks_without_torch(clone, shared, tmp_path):
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, clone)
    installed, names = (
        Installed(next(tmp_path.glob("*.whl")), tmp_path),
        "pacific,ambigqa,iglu,simmc",
    )
    with scripted.endpoint() as (url, _):
        options = "--benchmarks", names, "--limit", "30", "--data", shared / "data", "--to", "out"
        printed = installed.whentoask(
            "eval", "--model", "m", "--url", url, *options, before=WITHOUT_TRAINING
        )
    rows = read_csv(installed.folder / "out/metrics.csv").query("model == 'm' and slice == 'all'")
    assert rows.groupby("dataset")["n"].max().to_dict() == dict.fromkeys(names.split(","), 30)
    assert all(name in printed for name in ("SFT", "APA-Gen", "BACE", "Never ask"))
    assert installed.files() == installed.as_installed


def test_from_a_git_url_it_reports_without_torch_and_records_its_commit(clone, tiny, tmp_path):
    installed = Installed(f"git+file://{clone}", tmp_path)
    run = installed.configure(tiny())
    assert "`train` extra" in installed.whentoask(*run, before=WITHOUT_TRAINING, succeeds=False)
    only = ["--only", "infogain/gain"]
    assert "gain.pdf" in installed.whentoask("report", *only, before=WITHOUT_TRAINING)

    demo = "pacific", "--scale", "demo"
    installed.whentoask("items", *demo, "--to", "a.jsonl", before=WITHOUT_TRAINING)
    file = installed.folder / "a.jsonl"
    file.write_text(file.read_text().replace('"messages"', '"asked": false, "messages"'))
    scoring = "score", "a.jsonl", "--to", "scored", "--benchmark", *demo
    assert "Always ask" in installed.whentoask(*scoring, before=WITHOUT_TRAINING)

    first = installed.whentoask("plan", *run[1:]).partition(":")[0].replace(" ", "/")
    installed.whentoask("make", f"results/demo/runs/{first}", "--config", "mine.yaml")
    (manifest,) = installed.folder.glob("results/demo/runs/*/*/*/manifest.json")
    commit = call("git", "rev-parse", "HEAD", cwd=clone).strip()
    assert json.loads(manifest.read_text())["commit"] == commit
    assert installed.files() == installed.as_installed
