"""Estimates, what each job asks of Slurm, and the environments' pins."""

import json
import re
import runpy
import socket

import pytest
from helpers.server import refusing, serving

from whentoask.analysis.decisions import CALIBRATED
from whentoask.cli.plan import costs, print_plan
from whentoask.core.errors import UserError
from whentoask.core.layout import CONFIG, ENVS, EXAMPLES, PROJECT, REFERENCE
from whentoask.core.settings import read_yaml
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.cluster.probe import problem_with
from whentoask.pipeline.cluster.requests import as_flags, load_modules, request_for
from whentoask.pipeline.cluster.site import Site, read_site
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import obstacles
from whentoask.report.statistics.study_results import read_studies
from whentoask.report.statistics.study_spec import read_study_spec
from whentoask.studies.registry import STUDIES
from whentoask.studies.study import METHODS


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "QWEN3_8B_URL", "QWEN3_32B_URL", "QWEN_VL_72B_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def on_site(tmp_path):
    def plan(study, **site):
        (tmp_path / "site.yaml").write_text(json.dumps(site))
        return Plan("paper", [study], site_file=tmp_path / "site.yaml")

    return plan


def first(plan, start):
    return next(job for job in plan.jobs.values() if f"{job.stage} {job.name}".startswith(start))


def test_the_paper_scale_is_planned_whole_without_a_network(capsys, monkeypatch):
    monkeypatch.delattr(socket, "socket")
    plan = Plan("paper")
    print_plan(plan)
    printed = capsys.readouterr().out
    assert printed.count(": it has not run yet") == len(plan.jobs)
    for expected in ("GPU-hours", "Disk, GB", "rests on"):
        assert expected in printed
    assert "not available" not in printed  # it needs no key, and no server of the user's

    for name, study in plan.studies.items():
        labels = [job.labels for job in study.jobs]
        assert {label.get("model") for label in labels} >= set(study.settings.models), name
        for model in study.settings.models:
            methods = {label.get("method") for label in labels if label.get("model") == model}
            assert methods >= set(study.settings.methods)
        trained = {}
        for label in (job.labels for job in study.jobs if job.stage == "train"):
            trained.setdefault((label["model"], label["method"], label["variant"]), set()).add(
                label["seed"]
            )
        for (_, method, variant), seeds in trained.items():
            assert seeds == set(range(len(seeds)))
            assert len(seeds) >= 3 or variant or name == "matrix", (name, method)
    variants = {
        name: len({job.labels.get("variant", "") for job in study.jobs} - {"", CALIBRATED})
        for name, study in plan.studies.items()
    }
    # The sweeps and ablations of config/paper.yaml, counted there.
    papers = {"pacific": 10, "bace": 4 + 9, "apa": 3 + 4, "colorgrid": 0, "infogain": 6}
    assert variants == papers | {"matrix": 5, "controls": 0}  # one for each source of a transfer


def seeds_in(plan, study):
    found = {}
    for labels in (job.labels for job in plan.studies[study].jobs if job.stage == "train"):
        found.setdefault((labels["method"], labels["variant"]), set()).add(labels["seed"])
    return {arm: len(seeds) for arm, seeds in found.items()}


@pytest.mark.parametrize("scale", ["laptop", "gpu"])
def test_only_what_a_main_claim_compares_or_starts_from_has_three_seeds(scale):
    plan = Plan(scale)
    for name, study in plan.studies.items():
        # Each of the controls is the main claim about its method.
        mains = [one for one in study.spec.claims.values() if one.primary or name == "controls"]
        compared = [part for main in mains for part in main.measures if part.method in METHODS]
        compared = [part for part in compared if METHODS[part.method].trains]
        for part in compared:
            assert len(study.settings.seeds_of(part.method, part.variant, plan.config.seeds)) == 3
        seeds = seeds_in(plan, name)
        repeated = {arm for arm, count in seeds.items() if count > 1}
        assert repeated - {("sft", "")} == {(part.method, "") for part in compared} - {("sft", "")}
        assert all(seeds[arm] == 3 for arm in repeated)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"seeds": [0]}, (1, 1, 1)),
        ({"seeds": [0, 1, 2, 3]}, (4, 4, 4)),
        ({"studies": {"pacific": {"most_seeds": {"dpo": 3}}}}, (3, 3, 1)),
        ({"seeds": [0, 1], "studies": {"pacific": {"most_seeds": {"dpo": 1}}}}, (2, 1, 2)),
    ],
)
def test_a_users_seeds_and_caps_come_before_the_scales(tmp_path, config, expected):
    (tmp_path / "mine.yaml").write_text(json.dumps(config))
    seeds = seeds_in(Plan("laptop", ["pacific"], tmp_path / "mine.yaml"), "pacific")
    assert tuple(seeds[method, ""] for method in ("sft", "dpo", "grpo")) == expected


def as_it_ran(study, settings):
    """Stored settings that name no snapshots or thresholds are of a run that had none."""
    trainers = {
        name: {"snapshots": 0} | value
        for name, value in settings.items()
        if isinstance(value, dict) and "learning_rate" in value
    }
    has_thresholds = "thresholds" in STUDIES[study].settings_model.model_fields
    return ({"thresholds": False} if has_thresholds else {}) | settings | trainers


def test_each_study_is_estimated_within_a_half_of_the_reference_run(tmp_path):
    for results in read_studies(REFERENCE):
        seeds = sorted(set(results.outcomes["seed"].tolist()))
        settings = as_it_ran(results.study, results.index.settings)
        as_run = {"seeds": seeds, "studies": {results.study: settings}}
        config = read_yaml(CONFIG / "reference.yaml") | as_run
        manifests = list(map(results.manifest, results.index.runs))
        if not any("'training_precision': 'bfloat16'" in str(one.arguments) for one in manifests):
            config["models"].pop("SmolLM2-135M-Instruct", None)  # it ran in float32
        (file := tmp_path / f"{results.study}.yaml").write_text(json.dumps(config))
        plan = Plan("laptop", [results.study], file)
        jobs = plan.studies[results.study].jobs
        # One stored job for all of a model's gains read each context once, and is other work.
        if sum(one.step.startswith("predict.gains") for one in manifests) == 1:
            manifests = [one for one in manifests if not one.step.startswith("predict.gains")]
            jobs = [job for job in jobs if job.step.name != "predict.gains"]
        taken = sum(manifest.seconds * manifest.threads for manifest in manifests)
        expected = sum(map(Estimates(plan).seconds, jobs))
        assert taken / 1.5 < expected < taken * 1.5, results.study


@pytest.mark.slow
@pytest.mark.parametrize("study", [name for name in STUDIES if name not in ("own", "controls")])
def test_the_cost_of_a_deciding_run_is_the_plan_s(study):
    """The controls are decided on a CPU."""
    said = re.search(
        r"--scale (\w+).*(?:about|under) (\d+) GPU-hour", read_study_spec(study).deciding_run
    )
    plan = Plan(said[1], [study])
    plan.site = Site(gpu_memory_gb=24 if said[1] == "gpu" else 80)
    hours = float(costs(Estimates(plan), list(plan.jobs.values()))["GPU-hours"])
    close = int(said[2]) == pytest.approx(hours, rel=0.2, abs=0.5)
    assert hours < int(said[2]) if "under" in said[0] else close


@pytest.mark.parametrize(
    ("site", "flag"),
    [
        ({}, "--gpus=3"),  # 16 bytes for each of 8B parameters, in two thirds of 80 GB
        ({"gpu_syntax": "gres", "gpu_memory_gb": 141}, "--gres=gpu:2"),
        ({"gpu_syntax": "gres", "gpu_model": "a100", "gpu_memory_gb": 40}, "--gres=gpu:a100:4"),
        ({"gpu_model": "h100", "training_processes": 4}, "--gpus=h100:4"),
    ],
)
def test_full_tuning_gets_the_cards_that_its_model_needs(on_site, site, flag):
    plan = on_site("pacific", account=4711, gpu_partition="cards", longest_job_hours=0.3, **site)
    flags = as_flags(request_for(first(plan, "train sft-"), Estimates(plan)))
    assert {flag, "--account=4711", "--partition=cards", "--time=18"} <= set(flags)
    assert sum("gpu" in part for part in flags) == 1


def test_a_training_has_room_on_disk_for_its_start_and_each_snapshot(tmp_path):
    def needs(snapshots):
        sft = {"sft": {"snapshots": snapshots}}
        (tmp_path / "mine.yaml").write_text(json.dumps({"studies": {"pacific": sft}}))
        plan = Plan("paper", ["pacific"], tmp_path / "mine.yaml")
        return Estimates(plan).of(first(plan, "train sft-"))

    last_only, four = needs(0), needs(4)
    assert last_only.snapshots_gb == pytest.approx(16, rel=0.1)  # 8B parameters in bfloat16
    assert four.snapshots_gb == pytest.approx(5 * last_only.snapshots_gb)
    assert four.checkpoints_gb >= last_only.checkpoints_gb + 4 * last_only.snapshots_gb - 1e-6


def test_only_jobs_that_need_a_gpu_ask_for_one(on_site):
    plan = on_site("colorgrid", cpu_partition="cores")
    asked = request_for(first(plan, "train literal"), Estimates(plan))
    assert (asked["gpu"], asked["gres"], asked["slurm_partition"]) == (None, None, "cores")
    paid = Plan("paper", ["colorgrid"], EXAMPLES / "paid.yaml")
    callers = {job.labels["model"] for job in paid.jobs.values() if job.only_calls}
    assert callers == {"GPT-5-mini"}
    plan = on_site("infogain")
    needs = Estimates(plan).of(first(plan, "train infogain"))
    assert (needs.gpus, needs.server_gpus) == (1, {"Qwen/Qwen3-8B": 1})


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ("pacific", "would put 144 GB on a card of 80"),
        ("infogain", "needs 2 GPUs with its servers"),
    ],
)
def test_a_job_that_cannot_fit_is_named_before_any_runs(on_site, study, message):
    plan = on_site(study, gpus_per_node=1)
    assert any(message in problem for problem in obstacles(plan, list(plan.jobs.values())))


def test_the_shipped_site_file_shows_every_default():
    site = read_site(CONFIG / "site.yaml")
    assert site.model_fields_set == set(Site.model_fields)
    assert site.model_dump() == Site().model_dump()
    assert load_modules(Site(modules=["gcc/12", "cuda"])) == "module load gcc/12 cuda && "


@pytest.mark.parametrize("name", ["0042", "1.10", "1e3", "0x1F", "1_000", "True", "2026-02-30"])
def test_names_in_a_site_file_stay_as_typed(tmp_path, name):
    keys = ("account", "qos", "gpu_partition", "cpu_partition", "scratch")
    lines = [f"{key}: {name}" for key in keys] + [f"modules: [{name}]", "gpu_model: 03090"]
    (tmp_path / "site.yaml").write_text("\n".join([*lines, "longest_job_hours: 1e1"]))
    site = read_site(tmp_path / "site.yaml")
    assert {str(getattr(site, key)) for key in keys} == {name}
    assert (site.modules, site.gpu_model, site.longest_job_hours) == ((name,), "03090", 10)


@pytest.mark.parametrize("site", [{"acount": "a"}, {"qos": "$(true)"}, {"gpu_syntax": "--gres"}])
def test_a_mistake_in_a_site_file_is_named(on_site, site):
    with pytest.raises(UserError, match=rf"(?s)site\.yaml is not valid.*{next(iter(site))}"):
        on_site("pacific", **site)


def test_the_probe_takes_any_answer_for_a_network(tmp_path):
    with serving(lambda _: (401, b"")) as url, refusing() as dead:
        assert problem_with(url) is None
        assert "cannot reach" in problem_with(dead)
    assert "cannot write" in problem_with(str(tmp_path / "absent"))


@pytest.mark.parametrize("name", ["report", "training"])
def test_an_environment_has_the_pins_of_the_package(name):
    environment = runpy.run_path(PROJECT / "scripts" / "write_envs.py")["environment"]
    written = (ENVS / f"{name}.yaml").read_text()
    assert written == environment(name), "Run scripts/write_envs.py"
    assert ("- torch==" in written) == (name == "training")
