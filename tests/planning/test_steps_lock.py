"""Keys hold no source text, so this is what notices that a step now computes something else."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import lock

from whentoask.core.layout import PACKAGE
from whentoask.studies.registry import STUDIES


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The fixture's jobs with their digests, and a copy of the folder that they ran in."""
    results, copy = [], tmp_path_factory.mktemp("fixture")
    for job, found in lock.run_fixture():
        results.append((job, found))
        if job.step.name == "score.alone":
            shutil.copytree(Path.cwd(), copy, dirs_exist_ok=True)
    return results, copy


@pytest.fixture(scope="module")
def results(finished):
    return finished[0]


def test_raised_scorers_give_the_same_outcomes_from_pieces_with_no_model(finished, tmp_path):
    """The new folder has no weights and no transcripts, and the endpoints have gone."""
    results, first = finished
    shutil.copytree(first / "results/demo/pieces", tmp_path / "results/demo/pieces")
    for name in ("steps.yaml", "notices.csv"):
        shutil.copy(first / name, tmp_path)
    script = Path(lock.__file__).with_name("rescoring.py")
    printed = subprocess.check_output([sys.executable, script, "steps.yaml"], cwd=tmp_path)
    assert json.loads(printed) == {"stages": ["prepare", "score"], "downloads": 0, "loaded": []}
    for study in STUDIES:
        (job,) = (
            job
            for job, _ in results
            if job.study == study and job.name.startswith("outcomes-") and not job.labels
            if job.step.name != "score.alone"
        )
        assert not (tmp_path / job.folder).exists()
        again = tmp_path / "results/demo/outcomes" / study / "outcomes.parquet"
        before = first / job.folder / "outcomes.parquet"
        pd.testing.assert_frame_equal(pd.read_parquet(again), pd.read_parquet(before))


def test_every_step_in_which_a_model_writes_has_a_piece(finished):
    results, folder = finished
    predictions = [job for job, _ in results if job.stage == "predict" and job.piece]
    assert all((folder / job.piece).exists() for job in predictions)
    # These turns are training data, and are needed only where the weights are too.
    assert {job.step.name for job in predictions if not job.step.recorder} == {
        "predict.added_turns"
    }


def test_no_step_changes_its_output_under_the_same_version(results):
    steps = lock.changed_in_silence(results, lock.read_lock())
    assert not steps, lock.complaint(steps)


def test_the_lock_has_every_job_of_the_fixture(results):
    assert {lock.name_of(job) for job, _ in results} == set(lock.read_lock()), f"Run {lock.UPDATE}"


def test_the_fixture_has_every_step(results):
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    declared = re.findall(r'Step\(\s*"([\w.]+)"', source)
    assert len(declared) == len(set(declared))
    assert set(declared) - {job.step.name for job, _ in results} == lock.UNLOCKED


def test_a_changed_output_is_blamed_on_its_own_step_and_not_on_those_that_follow(results):
    locked = {lock.name_of(job): found for job, found in results}
    sft = next(job for job, _ in results if job.step.name == "train.sft")
    for job, (text, *sums) in results:
        if job is sft or sft.manifest in job.needs:
            locked[lock.name_of(job)] = [text, *(1.01 * total for total in sums)]
    assert lock.changed_in_silence(results, locked) == [str(sft.step)]
