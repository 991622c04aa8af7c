"""Runs that are split by seed, `merge`, and what else takes a piece for its job."""

import gzip
import json
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from helpers.whole import carry_out, shown, whentoask

from whentoask.core.errors import UserError
from whentoask.core.layout import RUN
from whentoask.core.pieces import pieces_in, read_head
from whentoask.pipeline.merge import merge
from whentoask.pipeline.parts import hold
from whentoask.pipeline.pieces import head_of, keep
from whentoask.pipeline.plan import Plan
from whentoask.report.documents.overview import share_of_plan
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.summary import summarise

pytestmark = pytest.mark.slow

SEEDS, RESULTS = [0, 1, 2], Path("results/demo")
SMALL = {"models": ["tiny"], "max_new_tokens": 3}
STUDIES = {
    "pacific": SMALL
    | {
        "methods": ["base", "sft"],
        "folds": {"test": {"dialogues": 3}, "dev": {"dialogues": 1}, "train": {"dialogues": 2}},
    },
    "bace": SMALL
    | {
        "methods": ["sft"],
        "folds": {"test": {"scenes": 3}, "dev": {"scenes": 1}, "train": {"scenes": 4}},
        "episodes_per_depth": 2,
    },
}


class Runs:
    """One whole run, and a run of each seed, each in a folder of its own."""

    def __init__(self, root, model):
        self.config = root / "mine.yaml"
        models = {"tiny": {"path": str(model)}}
        self.config.write_text(json.dumps({"seeds": SEEDS, "models": models, "studies": STUDIES}))
        self.whole = self.made_in(root / "whole")
        self.parts = [self.made_in(root / f"seed{seed}", [seed]) for seed in SEEDS]

    def plan(self, seeds=None):
        return Plan("demo", list(STUDIES), self.config, seeds=seeds)

    def made_in(self, folder, seeds=None):
        folder.mkdir(exist_ok=True)
        with chdir(folder):
            carry_out(self.plan(seeds))
        return folder / RESULTS


@pytest.fixture(scope="module")
def runs(tiny, tmp_path_factory):
    return Runs(tmp_path_factory.mktemp("runs"), tiny())


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def joined(*folders, to=RESULTS, keep_first=False):
    merge(folders, to, keep_first, force=False)
    return to


def metrics_of(results):
    report = Path("reports", str(len(list(Path().glob("reports/*")))))
    (report / "tables").mkdir(parents=True)
    summarise(results, report)
    return (report / "metrics.csv").read_text().splitlines()


def untimed(metrics):
    """No two runs take the same seconds, whether or not they are split."""
    return [line for line in metrics if ",latency," not in line]


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def piece(results, name):
    return min(results.glob(f"pieces/pacific/{name}-*"))


def edit(path, change):
    """`change` alters the lines of the piece in place."""
    lines = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))
    change(lines)
    path.write_bytes(gzip.compress("".join(f"{json.dumps(line)}\n" for line in lines).encode()))


def test_three_seeds_merged_give_the_metrics_of_one_run(runs):
    merged, whole = metrics_of(joined(*reversed(runs.parts))), metrics_of(runs.whole)
    assert untimed(merged) == untimed(whole) != untimed(metrics_of(runs.parts[0]))
    assert len(merged) == len(whole) > len(untimed(whole))
    # One run that is given the same pieces has the same seconds too.
    shutil.copytree(RESULTS / "pieces", Path("again") / RESULTS / "pieces")
    assert metrics_of(runs.made_in(Path("again"))) == merged


def test_a_merge_loses_nothing_and_a_second_changes_nothing(runs):
    for part in runs.parts:
        joined(part)
    assert set(files_in(RESULTS / "pieces")) == set(files_in(runs.whole / "pieces"))
    for study in STUDIES:
        ours, whole = StudyResults(RESULTS, study), StudyResults(runs.whole, study)
        assert ours.pieces == whole.pieces and not ours.index.missing
        assert len(ours.outcomes) == len(whole.outcomes)
        pd.testing.assert_frame_equal(ours.curves(), whole.curves())
    before = files_in(RESULTS)
    assert files_in(joined(*runs.parts)) == before


def test_a_run_of_one_seed_trains_no_other_and_says_how_much_is_in(runs):
    results = StudyResults(joined(runs.parts[1]), "bace")
    assert {run.labels["seed"] for run in results.index.runs if run.stage == "train"} == {1}
    done, planned = results.pieces
    assert planned == 3 * done == len(list(runs.whole.glob("pieces/bace/*")))
    assert f"{done} of " in share_of_plan(results) and str(planned) in share_of_plan(results)
    printed = whentoask("plan", "bace", "--config", runs.config)
    assert f"{done} of {planned} pieces are in." in printed


@pytest.mark.parametrize("scale", ["demo", "reference"])
def test_in_no_study_does_a_seed_train_anothers_models(scale):
    Path("seeds.yaml").write_text("seeds: [0, 1]")
    jobs = Plan(scale, overrides=Path("seeds.yaml"), seeds=[1]).jobs.values()
    assert {job.labels["seed"] for job in jobs if job.stage == "train"} == {1}


def test_a_study_of_which_a_part_has_no_work_is_left_out_of_its_plan():
    assert list(Plan("reference", ["infogain", "controls"], seeds=[7]).studies) == ["controls"]


def test_weights_that_come_out_otherwise_leave_the_first_piece_as_it_was(runs, caplog):
    shutil.copytree(runs.whole, RESULTS)
    job = next(job for job in runs.plan().jobs.values() if job.stage == "train")
    first, piece, manifest = (
        head_of(job),
        job.piece.read_bytes(),
        json.loads(job.manifest.read_text()),
    )
    manifest["outputs"]["adapter_model.safetensors"]["sha256"] = "0" * 64
    job.manifest.write_text(json.dumps(manifest))
    keep(job)
    assert "has other weights" in caplog.text
    assert job.piece.read_bytes() == piece and head_of(job) == first


def test_stored_scores_what_is_in_and_runs_no_model(runs):
    with pytest.raises(UserError, match="Nothing of this plan is stored"):
        runs.plan(seeds=[])
    for part in runs.parts[:2]:
        shutil.copytree(part / "pieces", RESULTS / "pieces", dirs_exist_ok=True)
    assert {job.stage for job in carry_out(runs.plan(seeds=[]))} == {"prepare", "score"}
    assert set(StudyResults(RESULTS, "pacific").outcomes["seed"]) == {0, 1}


def test_pieces_that_arrive_do_not_change_the_plan_of_a_run_that_has_begun(runs, monkeypatch):
    begun = runs.plan([1])
    hold(begun.part, RESULTS, "this")
    joined(runs.parts[2])
    assert runs.plan([1]).jobs.keys() != begun.jobs.keys()
    monkeypatch.setenv(RUN, "this")
    assert runs.plan([1]).jobs.keys() == begun.jobs.keys()


def other_output(lines):
    lines[-1]["item"] = "another"


def other_weights(lines):
    lines[0]["manifest"]["outputs"]["adapter_model.safetensors"]["sha256"] = "0" * 64


def later_format(lines):
    lines[0]["format"] += 1


def another_key(lines):
    lines[0]["manifest"]["key"] = "0" * 12


def file_elsewhere(lines):
    lines[-1]["file"] = "../elsewhere"


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("predict-sft_test", other_output, "different weights or outputs"),
        ("train-sft", other_weights, "different weights or outputs"),
        ("predict-sft_test", later_format, "has format 2.*Upgrade"),
        ("predict-sft_test", another_key, "is damaged"),
        ("predict-sft_test", file_elsewhere, "is damaged"),
        ("predict-sft_test", lambda lines: lines.append([]), "is damaged"),
    ],
)
def test_a_bad_piece_is_refused_before_anything_is_written(runs, name, change, complaint):
    other = shutil.copytree(runs.parts[1], Path("other"))
    edit(bad := piece(other, name), change)
    before = files_in(joined(runs.parts[1]))
    with pytest.raises(UserError, match=complaint) as refusal:
        joined(runs.parts[0], other)
    assert str(bad) in str(refusal.value)
    assert files_in(RESULTS) == before
    with pytest.raises(UserError):
        joined(runs.parts[1], other, to=Path("new"))
    assert not Path("new").exists()
    if "different" in complaint:
        joined(runs.parts[0], other, keep_first=True)
        assert (RESULTS / bad.relative_to(other)).read_bytes() == before[bad.relative_to(other)]


def test_outcomes_of_other_settings_are_not_joined(runs):
    index = shutil.copytree(runs.parts[1], Path("other")) / "outcomes/pacific/index.json"
    index.write_text(index.read_text().replace('"max_new_tokens": 3', '"max_new_tokens": 4'))
    with pytest.raises(UserError, match="the settings differ in max_new_tokens"):
        joined(runs.parts[0], Path("other"))
    with pytest.raises(UserError, match="neither pieces nor outcomes"):
        joined(runs.parts[0], Path("absent"))
    assert not RESULTS.exists()


@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "is damaged"),
        (lambda path: edit(path, list.pop), "do not give the transcripts"),
    ],
)
def test_a_run_names_a_damaged_piece_and_makes_it_again_once_it_is_deleted(runs, harm, complaint):
    shutil.copytree(runs.parts[1] / "pieces", RESULTS / "pieces")
    harm(bad := piece(RESULTS, "predict-sft_test"))
    with pytest.raises(UserError, match=f"{bad}.* {complaint}"):
        carry_out(runs.plan([1]))
    bad.unlink()
    redone = [job for job in carry_out(runs.plan([1])) if job.models]
    assert [job.name.partition("-")[0] for job in redone] == ["sft", "sft_test"]
    assert (
        read_head(bad).manifest.outputs
        == read_head(runs.parts[1] / bad.relative_to(RESULTS)).manifest.outputs
    )


@pytest.mark.parametrize("study", STUDIES)
def test_show_gives_the_same_transcripts_from_pieces(runs, study):
    def turns(results):
        options = "--method=sft", "--seed=2", "--limit=0", f"--config={runs.config}"
        return shown(results, study, *options).partition("Written in")[2].partition("\n\n")[2]

    assert "assistant:" in turns(runs.whole)
    assert turns(joined(*runs.parts)) == turns(runs.whole)
    assert not (RESULTS / "runs").exists()


def test_prune_spares_the_pieces_of_the_whole_plan_and_no_others(runs):
    shutil.copytree(runs.whole / "pieces", RESULTS / "pieces")
    piece(RESULTS, "predict-sft_test").unlink()  # so that a training's piece is of no whole arm
    current = pieces_in(RESULTS)
    shutil.copy(current[0], current[0].with_name(f"train-old-{'0' * 12}.jsonl.gz"))
    whentoask("prune", "--config", runs.config, "--stored", "--delete")
    assert pieces_in(RESULTS) == current


def test_export_says_how_to_get_weights_that_only_have_a_piece(runs):
    with pytest.raises(UserError, match=r"whentoask run pacific --scale demo -- \S+/sft-\w+/man"):
        whentoask("export", "pacific", "--method=sft", "--from", joined(*runs.parts), "--to=model")
