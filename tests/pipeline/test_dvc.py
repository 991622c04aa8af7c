"""Results that are shared through DVC are true, and cost their receiver no training."""

import json
import shutil

import pytest
from helpers.own_files import contents, fill
from helpers.project import FOLDERS, Project, copy_folders

from whentoask.core.layout import PROJECT
from whentoask.pipeline.launch import prepare_for_dvc
from whentoask.pipeline.plan import Plan

pytestmark = pytest.mark.slow

GIT = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
RATE = "config/demo.yaml:studies.pacific.sft.learning_rate"


@pytest.fixture(scope="module")
def origin(tiny, tmp_path_factory):
    origin = Project(tmp_path_factory.mktemp("origin"), tiny())
    origin.edit("config/demo.yaml", "[sft, dpo]", "[sft]")
    origin.add_source()
    origin.hook("draw_one_size")
    origin.call("git", "init", "--quiet")
    origin.call("dvc", "remote", "add", "--default", "ours", tmp_path_factory.mktemp("remote"))
    origin.call("dvc", "repro", "report")
    origin.call("git", "add", "--all")
    origin.call(*GIT, "commit", "--quiet", "--message", "Run the demo")
    origin.call("dvc", "push")
    return origin


@pytest.fixture
def clone(origin, tmp_path):
    origin.call("git", "clone", "--quiet", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    clone.hooks = origin.hooks
    # With their bytecode, or every command would compile them where Python is told to keep none.
    shutil.copytree(origin.root / "src", clone.root / "src", dirs_exist_ok=True)
    clone.call("git", "config", "user.name", "test")
    clone.call("git", "config", "user.email", "test@example.invalid")
    return clone


def test_the_outcomes_alone_rebuild_the_paper(origin, clone):
    clone.call("dvc", "pull", "results/demo/outcomes/pacific")
    mine = fill(clone.results / "figures", ["pacific/mine.svg"])
    clone.start_cold()
    clone.call("dvc", "repro", "--single-item", "--force", "report")
    assert mine.items() <= contents(clone.results / "figures").items()
    assert not (clone.results / "runs").exists()
    assert (clone.results / "paper.pdf").read_bytes().startswith(b"%PDF")
    for name in ("metrics.csv", "figures/pacific/figure_1.svg"):
        assert (clone.results / name).read_bytes() == (origin.results / name).read_bytes()


def test_one_adapter_can_be_pulled_alone(origin, clone):
    (adapter,) = origin.results.glob("runs/train/pacific/sft-*")
    clone.call("dvc", "pull", adapter.relative_to(origin.root))
    pulled = [path for path in clone.results.rglob("*") if path.is_file()]
    assert {path.relative_to(clone.root) for path in pulled} == {
        path.relative_to(origin.root) for path in adapter.iterdir()
    }


def test_the_committed_lock_is_of_todays_reference_report(tmp_path):
    for name in ("dvc.yaml", "dvc.lock", "params.yaml", ".dvcignore"):
        shutil.copy(PROJECT / name, tmp_path)
    copy_folders(["src", *FOLDERS, "results/reference"], tmp_path)
    fresh = Project(tmp_path)
    fresh.call("git", "init", "--quiet")
    status = fresh.call("dvc", "status", "reference")
    assert "changed outs" in status  # which a fresh clone lacks
    assert "changed deps" not in status, "Run `dvc repro reference`, and commit dvc.lock"


def test_an_experiment_in_a_temporary_copy_reads_the_config_that_dvc_edited(clone):
    command = "dvc", "exp", "run", "--temp", "experiments", "-S", f"{RATE}=fast"
    assert "learning_rate: Input should be a valid number" in clone.call(*command, succeeds=False)


def test_a_temporary_copy_shares_the_downloads_of_its_original(tmp_path, monkeypatch):
    copy = tmp_path / ".dvc/tmp/exps/standalone/one"
    copy.mkdir(parents=True)
    monkeypatch.chdir(copy)
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    prepare_for_dvc(Plan("demo", ["pacific"]))
    (copy / "resources/fetched").touch()
    shutil.rmtree(copy)
    assert (tmp_path / "resources/fetched").exists()


def test_a_pull_retrains_nothing_and_an_experiment_retrains_once(origin, clone):
    def headline():
        return json.loads((clone.results / "headline.json").read_text())

    def losses():
        plotted = json.loads(clone.call("dvc", "plots", "show", "--json"))["data"]
        (plot,) = plotted["results/demo/curves.csv"]
        return [float(point["loss"]) for point in plot["content"]["data"]["values"]]

    clone.call("dvc", "pull", "experiments", "report")
    status = json.loads(clone.call("dvc", "status", "--json", "experiments", "report"))
    assert status == {"experiments": ["always changed"]}
    assert clone.jobs_run_by("dvc", "repro", "experiments") == set()
    first, curve = headline(), losses()

    ran = clone.jobs_run_by("dvc", "exp", "run", "report", "-S", f"{RATE}=0.03")
    assert ran == {"train sft", "predict sft_dev", "predict sft_test", "score outcomes", "collect"}
    assert losses()[-1] < curve[-1] - 1
    changes = json.loads(clone.call("dvc", "metrics", "diff", "--json"))
    accuracy = changes["results/demo/headline.json"]["pacific.tiny.sft.macro_f1"]
    assert accuracy["old"] == first["pacific"]["tiny"]["sft"]["macro_f1"]
    assert accuracy["new"] == headline()["pacific"]["tiny"]["sft"]["macro_f1"]

    assert clone.jobs_run_by("dvc", "exp", "run", "report", "-S", f"{RATE}=0.001") == {"collect"}
    assert (headline(), losses()) == (first, curve)
    assert clone.outcomes().equals(origin.outcomes())
