"""Every job of the GPU scales leaves a tenth of its card free, at the longest real item."""

import gc
from contextlib import chdir, nullcontext
from functools import cache
from tempfile import TemporaryDirectory
from unittest import mock

import pytest
from helpers.meta_card import peak_bytes, peak_bytes_of_a_snapshot

from whentoask.models.architecture import CONTEXT_BYTES
from whentoask.models.local import likelihood
from whentoask.pipeline import plan
from whentoask.pipeline.cluster.needs import Estimates, snapshots_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:CUDA is not available")]
CARD_GB = {"gpu": 24, "paper": 80}


@cache
def planned(scale):
    """As on a machine without a card, and with nothing fetched."""
    with (
        TemporaryDirectory() as folder,
        chdir(folder),
        mock.patch.object(plan, "gpus_here", list),
    ):
        estimates = Estimates(plan.Plan(scale))
        jobs = [job for job in estimates.plan.jobs.values() if estimates.of(job).gpus]
    assert estimates.site.gpu_memory_gb == CARD_GB[scale]
    return estimates, jobs


def hardest(scale):
    """Of the jobs that hold the same things and do the same with them, the plan's largest."""
    estimates, jobs = planned(scale)
    found = {}
    for job in sorted(jobs, key=lambda job: estimates.of(job).gpu_gb):
        roles, trained = estimates.models_of(job)
        held = sorted({(role.parameters, role.precision) for role in roles.values()})
        trains = trained and (job.step.name, trained.role.parameters, trained.settings.tuning)
        found[str([held, trains])] = job
    return list(found.values())


def measured_gb(scale, job):
    estimates, _ = planned(scale)
    roles, trained = estimates.models_of(job)
    roles |= {"model": trained.role} if trained else {}
    lengths = {name: (role.prompt, role.reply) for name, role in roles.items()}
    needs = estimates.of(job)
    gc.collect()  # or the last job's models would still be counted as on the card
    shards = needs.processes if needs.sharded else 1
    peak = peak_bytes(estimates.plan, job, lengths, shards)
    if snapshots_of(job):
        gc.collect()
        peak = max(peak, peak_bytes_of_a_snapshot(estimates.plan, job, *lengths["model"]))
    return (CONTEXT_BYTES + peak) / 1e9


@pytest.mark.parametrize("scale", CARD_GB)
def test_the_plan_leaves_a_tenth_of_the_card_free_for_every_job(scale):
    estimates, jobs = planned(scale)
    assert max(estimates.of(job).gpu_gb for job in jobs) <= 0.9 * CARD_GB[scale]


@pytest.mark.parametrize("scale", CARD_GB)
def test_the_real_code_holds_no_more_than_the_plan_says_and_not_much_less(scale):
    estimates, wrong = planned(scale)[0], []
    for job in hardest(scale):
        found, expected = measured_gb(scale, job), estimates.of(job).gpu_gb
        print(f"{found:.1f} of {expected:.1f} GB: {job.study}, {job.kind}")
        least = 0.6 if ", by qlora" in job.kind else 0.75  # the plan overstates what QLoRA holds
        if not least * expected <= found <= min(1.03 * expected, 0.9 * CARD_GB[scale]):
            wrong.append(
                f"{job.study}, {job.kind}: {found:.1f} GB, where {expected:.1f} is planned"
            )
    assert not wrong


def test_an_actor_that_recomputes_no_layer_does_not_fit(monkeypatch):
    monkeypatch.setattr(likelihood, "_activations_within", lambda *_: nullcontext())
    archer = next(job for job in hardest("gpu") if job.step.name == "train.archer")
    assert measured_gb("gpu", archer) > CARD_GB["gpu"]
