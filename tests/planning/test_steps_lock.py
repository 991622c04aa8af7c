"""Keys hold no source text, so this is what notices that a step now computes something else."""

import re

import pytest
from helpers import lock

from whentoask.core.layout import PACKAGE


@pytest.fixture(scope="module")
def results():
    return list(lock.run_fixture())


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
