"""Results that are shared through DVC are true, and cost their receiver no training."""

import json

import pytest
from helpers.project import Project

pytestmark = pytest.mark.slow

GIT = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
RATE = "config/demo.yaml:studies.pacific.sft.learning_rate"


@pytest.fixture(scope="module")
def origin(tiny, tmp_path_factory):
    origin = Project(tmp_path_factory.mktemp("origin"), tiny())
    origin.edit("config/demo.yaml", "[sft, dpo]", "[sft]")
    origin.call("git", "init", "--quiet")
    origin.call("dvc", "remote", "add", "--default", "ours", tmp_path_factory.mktemp("remote"))
    origin.call("dvc", "repro")
    origin.call("git", "add", "--all")
    origin.call(*GIT, "commit", "--quiet", "--message", "Run the demo")
    origin.call("dvc", "push")
    return origin


@pytest.fixture
def clone(origin, tmp_path):
    origin.call("git", "clone", "--quiet", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    clone.call("git", "config", "user.name", "test")
    clone.call("git", "config", "user.email", "test@example.invalid")
    return clone


def test_the_outcomes_alone_rebuild_the_paper(origin, clone):
    clone.call("dvc", "pull", "results/demo/outcomes")
    clone.call("dvc", "repro", "--single-item", "--force", "report")
    assert not (clone.results / "runs").exists()
    assert (clone.results / "paper.pdf").read_bytes().startswith(b"%PDF")
    for name in ("metrics.csv", "figures/pacific/figure_1.svg"):
        assert (clone.results / name).read_bytes() == (origin.results / name).read_bytes()


def test_a_pull_retrains_nothing_and_an_experiment_retrains_once(origin, clone):
    def headline():
        return json.loads((clone.results / "headline.json").read_text())

    def losses():
        plotted = json.loads(clone.call("dvc", "plots", "show", "--json"))["data"]
        (plot,) = plotted["results/demo/curves.csv"]
        return [float(point["loss"]) for point in plot["content"]["data"]["values"]]

    clone.call("dvc", "pull")
    assert clone.jobs_run_by("dvc", "repro") == set()
    assert "up to date" in clone.call("dvc", "status", "report")
    first, curve = headline(), losses()

    ran = clone.jobs_run_by("dvc", "exp", "run", "-S", f"{RATE}=0.03")
    assert ran == {"train sft", "predict sft_test", "score outcomes", "collect"}
    assert losses()[-1] < curve[-1] - 1
    changes = json.loads(clone.call("dvc", "metrics", "diff", "--json"))
    accuracy = changes["results/demo/headline.json"]["pacific.tiny.sft.macro_f1"]
    assert accuracy["old"] == first["pacific"]["tiny"]["sft"]["macro_f1"]
    assert accuracy["new"] == headline()["pacific"]["tiny"]["sft"]["macro_f1"]

    assert clone.jobs_run_by("dvc", "exp", "run", "-S", f"{RATE}=0.001") == {"collect"}
    assert (headline(), losses()) == (first, curve)
    assert clone.outcomes().equals(origin.outcomes())
