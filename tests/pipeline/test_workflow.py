"""The commands as a user types them, in a copy of the project, through Snakemake."""

import ast
import fcntl
import os
import re
import runpy
import shutil
from pathlib import Path

import pytest
from helpers.project import ODD_NAME, Project

from whentoask.core.layout import PROJECT
from whentoask.pipeline.plan import Plan
from whentoask.studies.registry import STUDIES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    """A first run with nothing of the tests' in its way, and the package under an odd name too."""
    project = Project(tmp_path_factory.mktemp("project") / ODD_NAME, tiny())
    project.add_source()
    project.start_cold()
    project.hook("draw_one_size")
    project.first_output = project.call("whentoask", "run")
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copy_to(tmp_path / ODD_NAME, without=["src"])


DPO = {"train dpo", "predict dpo_dev", "predict dpo_test", "score outcomes"}  # and what follows it
REPORT = {"collect", "summarise", "notebook", "paper"}


def test_a_run_ends_with_its_table_its_paper_and_the_real_commands(finished):
    ending = finished.first_output.rpartition("Finished")[2]
    for expected in (
        "Macro F1",
        "Never ask",
        "demo data",
        "results/demo/paper.pdf",
        "--scale laptop",
    ):
        assert expected in ending
    assert (finished.results / "paper.pdf").read_bytes().startswith(b"%PDF")
    assert not any((finished.results / "checkpoints").iterdir())


def test_a_second_run_and_plain_snakemake_start_no_job(project):
    assert project.jobs_run_by("whentoask", "run") == set()
    assert project.jobs_run_by("snakemake", "--cores", "2") == set()


def test_snakemake_lints_reports_and_takes_a_config_file(project):
    assert "good condition" in project.call("snakemake", "--lint")
    project.call("snakemake", "--report", "workflow.html")
    assert "figure_1.svg" in (project.root / "workflow.html").read_text()
    (project.root / "more.yaml").write_text("scale: demo\nstudies: {pacific: {methods: [grpo]}}")
    assert "train_grpo" in project.call("snakemake", "--dry-run", "--configfile", "more.yaml")


def step_named(name):
    return next(
        job.step for job in Plan("demo", ["pacific"]).jobs.values() if job.step.name == name
    )


def source_of(project, step):
    return project.root / "src" / f"{step.function.partition(':')[0].replace('.', '/')}.py"


def with_other_locals(source):
    """Return a module that does the same, with other names for its functions' local variables."""
    tree = ast.parse(source)
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
        names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
        assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        assigned -= {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
        for name in names:
            if name.id in assigned:
                name.id += "_renamed"
    assert ast.dump(tree) != ast.dump(ast.parse(source))
    return ast.unparse(tree)


def test_timestamps_comments_and_lost_metadata_train_nothing(project):
    shutil.rmtree(project.root / ".snakemake")
    for path in project.results.glob("runs/prepare/*/*/*"):
        path.touch()
    project.add_source()
    with source_of(project, step_named("train.sft")).open("a") as module:
        module.write("# a remark\n")
    assert project.jobs_run_by("whentoask", "run") == set()


def test_renaming_a_variable_and_moving_a_module_reruns_nothing(project):
    project.add_source()
    module = source_of(project, step := step_named("train.dpo"))
    moved = module.rename(module.with_stem(f"{module.stem}_moved"))
    moved.write_text(with_other_locals(moved.read_text()))
    project.hook("change_step", name=step.name, function=step.function.replace(":", "_moved:"))
    assert project.jobs_run_by("whentoask", "run") == set()


def test_a_raised_version_reruns_its_step_and_what_follows(project):
    project.hook("change_step", name="train.sft", version=2)
    project.start_cold()
    planned = project.call("whentoask", "plan")
    assert "train.sft was version 1, and is 2" in planned
    jobs = re.findall(r"^(\w+) pacific/(\w+)-", planned, re.MULTILINE)
    assert set(map(" ".join, jobs)) == DPO | {job.replace("dpo", "sft") for job in DPO}


def test_with_only_pieces_a_raised_scorer_runs_no_model(project):
    metrics = (project.results / "metrics.csv").read_bytes()
    shutil.rmtree(project.results / "runs")
    project.add_source()
    project.hook(
        "change_step", name="score.pacific", version=step_named("score.pacific").version + 1
    )
    project.hook("uninstall", package="torch")
    ran = project.jobs_run_by("whentoask", "run")
    assert {job for job in ran if not job.startswith("prepare")} == {"score outcomes"} | REPORT
    assert (project.results / "metrics.csv").read_bytes() == metrics


def test_a_seed_from_another_folder_is_merged_and_not_run_again(project):
    project.edit("config/demo.yaml", "seeds: [0]", "seeds: [0, 1]")
    project.edit("config/demo.yaml", "[sft, dpo]", "[sft]")
    project.call("whentoask", "run", "--stored", "--", "experiments")
    project.call("whentoask", "run", "--seed", "1", "--directory", "other", "--", "experiments")
    assert "3 of 6 pieces are in" in project.call("whentoask", "plan")
    project.call("whentoask", "merge", "other/results/demo", "--to", "results/demo")
    metrics = (project.results / "metrics.csv").read_bytes()
    assert set(project.outcomes()["seed"]) == {0, 1}
    assert project.jobs_run_by("whentoask", "run") == {"score outcomes"} | REPORT
    assert (project.results / "metrics.csv").read_bytes() == metrics

    # The command that `export` gives for the weights, which stayed in the other folder.
    export = "whentoask", "export", "pacific", "--method=sft", "--seed=1", "--to=model"
    again = project.call(*export, "--from=results/demo", succeeds=False).rpartition(": ")[2]
    assert project.jobs_run_by(*again.split()) == {"train sft"}
    project.call(*export, "--from=results/demo")


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    ("damage", "redone"),
    [
        (
            {
                "runs/prepare/*/train-*/dialogues.jsonl": cut_short,
                "runs/train/*/sft-*/adapter_model.safetensors": Path.unlink,
                "runs/predict/*/dpo_test-*/transcripts.jsonl": cut_short,
                "runs/score/*/*/manifest.json": cut_short,
                "paper.pdf": lambda path: os.truncate(path, 0),
            },
            {"prepare train", "train sft", "predict dpo_test", "score outcomes", "paper"},
        ),
        ({"outcomes/pacific/outcomes.parquet": cut_short}, REPORT),
        ({".build/metrics.csv": Path.unlink, "metrics.csv": Path.unlink}, REPORT - {"collect"}),
        (
            {".build/figures/pacific/figure_1.svg": cut_short, "report.html": Path.unlink},
            {"notebook", "paper"},
        ),
    ],
    ids=["jobs", "outcomes", "metrics", "exhibits"],
)
def test_what_is_missing_or_cut_short_is_made_again_and_no_more(project, damage, redone):
    metrics = (project.results / "metrics.csv").read_bytes()
    files = {pattern: min(project.results.glob(pattern)) for pattern in damage}
    sizes = {path: path.stat().st_size for path in files.values() if path.suffix != ".json"}
    for pattern, harm in damage.items():
        harm(files[pattern])
    status = project.call("whentoask", "status")
    assert "Next: whentoask run" in status
    assert ("adapter_model.safetensors is missing" in status) == ("train sft" in redone)
    assert project.jobs_run_by("whentoask", "run") == redone
    assert {path: path.stat().st_size for path in sizes} == sizes
    assert (project.results / "metrics.csv").read_bytes() == metrics


def test_the_readme_has_the_rule_graph():
    graph = runpy.run_path(str(PROJECT / "scripts/write_rule_graph.py"))["rule_graph"]()
    assert graph in (PROJECT / "README.md").read_text(), "Run scripts/write_rule_graph.py"
    for rule in ("fetch", "train_sft", "train_dpo", "train_grpo", "train_bace", "predict", "score"):
        assert f" {rule} --> " in graph


def test_editing_a_caption_redraws_and_trains_nothing(project):
    project.edit("notebooks/pacific.py", "Action accuracy by type of query.", "A better caption.")
    assert project.jobs_run_by("whentoask", "run") == {"notebook", "paper"}
    assert "A better caption." in (project.results / "report.html").read_text()


def test_a_file_of_the_report_that_was_edited_stays_until_force_is_given(project):
    figures = project.results / "figures/pacific"
    drawn = (figures / "figure_1.svg").read_bytes()
    for name in ("figure_1.svg", "mine.svg"):
        (figures / name).write_text("<svg/>")
    for command in (["whentoask", "run"], ["snakemake"]):
        assert "figure_1.svg has been changed" in project.call(*command, succeeds=False)
        assert (figures / "figure_1.svg").read_text() == "<svg/>"
    assert project.jobs_run_by("whentoask", "run", "--force") == {"paper"}
    assert (figures / "figure_1.svg").read_bytes() == drawn
    assert (figures / "mine.svg").read_text() == "<svg/>"


def test_a_learning_rate_retrains_what_depends_on_it_and_going_back_trains_nothing(project):
    before = (project.results / "curves.csv").read_text()
    old, new = "dpo: {learning_rate: 2.0e-5}", "dpo: {learning_rate: 0.01}"
    project.edit("config/demo.yaml", old, new)
    assert project.jobs_run_by("whentoask", "run") == DPO | REPORT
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
    status = project.call("whentoask", "status", "--config", "big.yaml")
    log = re.search(r"Failed: prepare pacific/.*\n  The folds need.*\n  Log: (.*)", status)[1]
    assert "The folds need" in (project.root / log).read_text()
    assert "put right what failed, then: whentoask run --config big.yaml" in status


def test_a_bad_config_stops_before_any_job(project):
    (project.root / "typo.yaml").write_text("devise: cpu")
    output = project.call("whentoask", "run", "--config", "typo.yaml", succeeds=False)
    assert "Did you mean 'device'?" in output
    assert len(output.splitlines()) == 2


def test_a_run_that_would_do_harm_is_refused(project):
    assert "stale" in project.call("whentoask", "run", "--", "-R", "train", succeeds=False)
    assert "stale" in project.call("snakemake", "-R", "train", succeeds=False)
    with (project.results / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Another run" in project.call("whentoask", "run", succeeds=False)
        assert "Another run" in project.call("snakemake", succeeds=False)


def test_plan_status_and_prune_follow_a_change(project):
    assert "nothing is left to run" in project.call("whentoask", "status")
    project.call("whentoask", "prune", "--delete")
    (project.root / "slow.yaml").write_text("studies: {pacific: {dpo: {learning_rate: 1e-6}}}")
    changed = ("--config", "slow.yaml")
    planned = project.call("whentoask", "plan", *changed)
    assert "settings.learning_rate was 2e-05, and is 1e-06" in planned
    assert re.search(r"predict pacific/dpo_test-\w+ \(tiny\): its input dpo-\w+ is new", planned)
    assert "4 of " in planned
    assert "the times of finished jobs" in planned
    assert "Next: whentoask run --config slow.yaml" in project.call("whentoask", "status", *changed)
    # The stored outcomes still rest on the first four.
    assert "Nothing is superseded" in project.call("whentoask", "prune", *changed)

    project.call("whentoask", "run", *changed, "--", "experiments")
    before = set(project.results.glob("runs/*/*/*"))
    # Those outcomes came from another config, so they are kept until they are deleted.
    shutil.rmtree(project.results / "named/kept-default")
    assert "7 folders and pieces" in project.call("whentoask", "prune", *changed)
    assert set(project.results.glob("runs/*/*/*")) == before
    project.call("whentoask", "prune", *changed, "--delete")
    gone = {path.name.partition("-")[0] for path in before if not path.exists()}
    assert gone == {"dpo", "dpo_dev", "dpo_test", "outcomes"}
    assert project.jobs_run_by("whentoask", "run", *changed, "--", "experiments") == set()


def test_scoring_and_reporting_import_no_torch(project):
    scoring = ", ".join(study.benchmark.quotes.__module__ for study in STUDIES.values())
    reporting = "whentoask.report.build, whentoask.report.documents.exhibits"
    modules = f"whentoask.cli, {reporting}, {scoring}"
    project.call("python", "-c", f"import sys, {modules}; assert 'torch' not in sys.modules")


def test_the_scripts_say_when_python_is_missing(project):
    shutil.copy(PROJECT / "reproduce", project.root)
    output = project.call("env", "PYTHON=/bin/false", "./reproduce", succeeds=False)
    assert "needs Python 3.11" in output
