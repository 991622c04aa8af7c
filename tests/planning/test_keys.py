"""A key changes with everything that shapes a result, and with nothing else."""

from functools import cache

import pytest
from helpers import keys

from whentoask.pipeline.plan import Plan


@pytest.mark.parametrize("name", keys.PLANS)
def test_every_job_of_a_shipped_plan_keeps_its_key(name):
    """A changed key makes users compute again what they have stored."""
    assert keys.planned(name) == keys.locked(name), f"If this is meant, run {keys.UPDATE}"


def changed_jobs(tmp_path, overrides, scale="laptop"):
    (tmp_path / "mine.yaml").write_text(overrides)
    before, after = (Plan(scale, ["pacific"], file).jobs for file in (None, tmp_path / "mine.yaml"))
    new = [job for path, job in after.items() if path not in before]
    return {f"{job.stage} {job.name.rpartition('-')[0]}" for job in new}


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("dpo: {learning_rate: 0.1}", {"train dpo", "predict dpo_dev", "predict dpo_test"}),
        ("grpo: {learning_rate: 0.1}", {"train grpo", "predict grpo_dev", "predict grpo_test"}),
        ("methods_on_dev: [dpo]", {"predict dpo_dev"}),
        ("methods: [base, sft]", set()),
    ],
)
def test_a_setting_changes_exactly_what_depends_on_it(tmp_path, setting, expected):
    changed = changed_jobs(tmp_path, f"studies: {{pacific: {{{setting}}}}}")
    assert changed == expected | {"score outcomes"}


def test_sfts_learning_rate_retrains_all_that_starts_from_it(tmp_path):
    overrides = "studies: {pacific: {sft: {learning_rate: 0.1}}}"
    trained = {f"train {method}" for method in ("sft", "dpo", "grpo")}
    tested = {
        f"predict {name}_{fold}" for name in ("sft", "dpo", "grpo") for fold in ("dev", "test")
    }
    assert changed_jobs(tmp_path, overrides, "demo") == trained | tested | {"score outcomes"}


@pytest.mark.parametrize(
    "overrides",
    [
        "device: cuda",
        f"models: {{SmolLM2-135M-Instruct: {{revision: {'b' * 40}}}}}",
        f"data: {{pacific/validation.json: {{checksum: 'git_blob:{'b' * 40}'}}}}",
    ],
)
def test_precision_revision_and_data_reach_every_model_job(tmp_path, overrides):
    jobs = [
        job
        for job in Plan("laptop", ["pacific"]).jobs.values()
        if job.stage in ("train", "predict")
    ]
    everything = {f"{job.stage} {job.name.rpartition('-')[0]}" for job in jobs}
    assert everything <= changed_jobs(tmp_path, overrides)


@pytest.mark.parametrize(
    "overrides",
    [
        "tokens_per_pass: 99",
        "models: {Qwen3-32B: {endpoint: {url: 'http://a/v1', concurrency: 2}}}",
    ],
)
def test_how_and_where_a_job_runs_is_not_in_its_key(tmp_path, overrides):
    assert not changed_jobs(tmp_path, overrides, "paper")


@cache
def shipped_stamp():
    return Plan("paper").studies["pacific"].stamp


@pytest.mark.parametrize(
    ("overrides", "as_shipped"),
    [
        ("studies: {pacific: {methods: [base, sft], models: [Qwen2.5-7B-Instruct]}}", True),
        ("models: {GPT-4o: {endpoint: {url: 'http://proxy/v1'}}}", True),
        ("models: {GPT-4o: {endpoint: {model: another}}}", False),
        (f"models: {{Qwen2.5-7B-Instruct: {{revision: {'b' * 40}}}}}", False),
        ("seeds: [0]", False),
        ("studies: {pacific: {sweeps: {rates: [0.1, 0.3, 0.7, 0.9]}}}", False),
    ],
)
@pytest.mark.slow
def test_the_outcomes_know_whether_the_experiment_was_changed(tmp_path, overrides, as_shipped):
    (tmp_path / "mine.yaml").write_text(overrides)
    study = Plan("paper", overrides=tmp_path / "mine.yaml").studies["pacific"]
    assert study.as_shipped == as_shipped
    assert as_shipped or study.stamp != shipped_stamp()


def test_the_sweeps_go_with_sft(tmp_path):
    (tmp_path / "mine.yaml").write_text("studies: {pacific: {methods: [base]}}")
    jobs = Plan("paper", ["pacific"], tmp_path / "mine.yaml").jobs.values()
    assert "train" not in {job.stage for job in jobs}
