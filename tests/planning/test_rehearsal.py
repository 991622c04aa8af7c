"""A rehearsal has one short job of every kind, and its figures reach the plan."""

import json
import os
import re
import runpy
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from helpers.latex import text_of
from helpers.project import Project
from packaging.utils import canonicalize_name

from whentoask.core.errors import UserError
from whentoask.core.layout import PROJECT
from whentoask.models.checks import faults
from whentoask.models.interface import say
from whentoask.models.local import numerics
from whentoask.models.source import ModelSource
from whentoask.pipeline import full_size
from whentoask.pipeline.plan import Plan
from whentoask.planning.config import SCALES, load_config
from whentoask.planning.rehearsal import Rehearsal, StandIn, keep_longest


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kinds(plan):
    jobs = (job for job in plan.jobs.values() if job.stage in ("train", "predict"))
    jobs = [job for job in jobs if job.step.name != "predict.numerics"]
    # The matrix borrows PACIFIC's jobs, but not in a rehearsal.
    return {(job.study.replace("matrix", "pacific"), job.kind) for job in jobs}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("rehearsal", Rehearsal)
@pytest.mark.slow
def test_it_has_every_kind_of_job_in_a_folder_of_its_own(scale, rehearsal):
    real, short = Plan(scale), Plan(scale, rehearsal=rehearsal)
    assert kinds(short) == kinds(real)
    assert not any(job.folder.is_relative_to(real.results) for job in short.jobs.values())
    assert len({job.scratch for job in short.jobs.values()}) == len(short.jobs)
    if rehearsal.stands_in:
        assert all(isinstance(download, StandIn) for download in short.downloads.values())
    if scale == "paper":
        assert len(short.jobs) < len(real.jobs) / 5


def test_the_longest_records_are_kept_with_both_labels(workspace, tmp_path):
    rows = [{"text": "x" * size, "ambiguous": size < 3} for size in (5, 1, 9, 2, 7, 4)]
    (tmp_path / "split.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for label, sizes in {None: {9, 7, 5}, "ambiguous": {9, 2, 1}}.items():
        keep_longest(space := workspace(), tmp_path / "split.jsonl", 3, label)
        kept = map(json.loads, (space.out / "split.jsonl").read_text().splitlines())
        assert {len(row["text"]) for row in kept} == sizes


def stand_in(name):
    (model := StandIn.of(name, entry := load_config("paper").models[name])).fetch()
    return ModelSource(folder=model.done.parent, plain=entry.plain, vision=entry.vision)


@pytest.mark.parametrize(
    "name", [name for name, entry in load_config("paper").models.items() if not entry.endpoint]
)
def test_the_classes_of_each_shipped_model_load_here(name):
    assert not list(faults(stand_in(name), [[say("system", "Be brief."), say("user", "Why?")]], 9))


def test_the_check_of_numerics_passes_and_can_fail(workspace, monkeypatch):
    model = stand_in("Qwen2.5-7B-Instruct")
    errors = numerics.check(workspace(), model)
    assert errors["error in float32"] < 1e-4 < errors["error in bfloat16"]
    assert "error in qlora" in errors

    monkeypatch.setattr(numerics, "fuse_adapters", scaled_wrongly)
    with pytest.raises(UserError, match="share_prefixes: false"):
        numerics.check(workspace(), model)


def scaled_wrongly(network):
    for layer in network.modules():
        if isinstance(getattr(layer, "scaling", None), dict):
            layer.scaling["default"] *= 1.05


@pytest.mark.slow
def test_stand_ins_run_a_study_with_its_server_to_the_paper(tiny, tmp_path):
    project = Project(tmp_path, tiny())
    project.hook("draw_one_size")
    rehearse = ["whentoask", "rehearse", "colorgrid", "--scale", "paper", "--stand-ins"]
    (tmp_path / "config/models.yaml").write_bytes((PROJECT / "config/models.yaml").read_bytes())
    output = project.call(*rehearse, "--without", "Qwen2.5-VL-7B")
    assert re.search(r"passed +\d\.\d of \d.*Qwen2.5-VL-72B-Instruct-AWQ", output)
    assert "rehearsal" in text_of(tmp_path / "results/paper-rehearsal/paper.pdf")
    assert not (tmp_path / "results/paper").exists()  # its figures are no guide to a real run

    project.hook("uninstall", package="bitsandbytes")
    assert "bitsandbytes" in project.call(*rehearse[:2], "apa", *rehearse[3:], succeeds=False)


@pytest.mark.slow
def test_a_failure_is_named_and_what_passed_corrects_the_plan(tiny, tmp_path):
    project = Project(tmp_path, tiny())
    before = project.call("whentoask", "plan")
    project.hook("divide_by_zero_in_dpo")
    output = project.call("whentoask", "rehearse", succeeds=False)
    assert re.search(r"passed .* train.sft, by lora, tiny", output)
    assert re.search(r"failed +train.dpo, by lora, tiny after lora", output)
    assert re.search(r"Failed: train pacific/dpo-.*\n  ZeroDivisionError", output)
    assert not (project.results / "runs").exists()
    assert "a rehearsal" not in before
    assert "a rehearsal, which measured 1 of the kinds" in project.call("whentoask", "plan")


@pytest.mark.parametrize("scale", ["gpu", "paper"])
@pytest.mark.slow
def test_at_full_size_it_has_every_kind_of_job_once_and_no_more_than_the_scales_card(
    scale, monkeypatch
):
    monkeypatch.setattr("whentoask.pipeline.plan.gpus_here", lambda: [140] * 4)
    plan = Plan(scale, rehearsal=Rehearsal.FULL_SIZE)
    assert plan.site.gpu_memory_gb == {"gpu": 24, "paper": 80}[scale]
    jobs, left_out = full_size.one_of_each_kind(plan)
    assert {job.kind for job in jobs if job.models} == {
        job.kind for job in plan.jobs.values() if job.models
    }
    assert not left_out


def test_at_full_size_a_job_that_needs_more_cards_is_left_out_with_what_follows_it(monkeypatch):
    monkeypatch.setattr("whentoask.pipeline.plan.gpus_here", lambda: [80])
    plan = Plan("paper", ["pacific"], rehearsal=Rehearsal.FULL_SIZE)
    jobs, left_out = full_size.one_of_each_kind(plan)
    assert {job.step.name for job in left_out} == {"train.sft"}
    assert not any(model.tuned for job in jobs for model in job.models.values())
    assert any(job.step.name == "predict.questions" for job in jobs)


@pytest.mark.slow
def test_at_full_size_it_needs_only_the_packed_wheels_and_pads_to_the_longest_prompt(tmp_path):
    """Of the packages that are installed, it hides all that the other machine would lack."""
    script = runpy.run_path(str(PROJECT / "scripts/pack_wheels.py"))
    roots = " ".join(
        [script["PARTS"]["jobs"], script["PARTS"]["text"], script["COMPANIONS"]]
    ).split()
    roots += ["numba"]  # only because a CPU plays the GPU here
    there = script["with_requirements"](roots, without=()) | {"whentoask"}
    hidden = [
        module
        for module, names in packages_distributions().items()
        if not there & set(map(canonicalize_name, names)) and module.isidentifier()
    ]
    assert {"snakemake", "typst", "papermill", "bitsandbytes"} <= set(hidden)
    Path("sitecustomize.py").write_text(
        "from importlib.machinery import PathFinder as P\nfind = P.find_spec\n"
        f"P.find_spec = lambda name, *more: None if name in {set(hidden)} else find(name, *more)"
    )
    shape = {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32, "head_dim": 8}
    shape |= {"num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 4000}
    config = {"device": "cpu", "models": {"Qwen3-4B-Base": {"architecture": shape}}}
    config["studies"] = {"apa": {"methods": ["direct", "full_set"], "ablations": None}}
    Path("small.yaml").write_text(json.dumps(config))
    command = "rehearse apa --scale gpu --stand-ins --full-size --config small.yaml"
    ended = subprocess.run(
        [sys.executable, "-m", "whentoask", *command.split()],
        env=os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert re.search(r"passed .* train.sft, by lora, Qwen3-4B-Base", ended.stdout)
    manifests = Path("results/gpu-rehearsal/runs/predict/apa").glob("direct*/manifest.json")
    counts = json.loads(next(manifests).read_text())["statistics"]
    assert counts["tokens_encoded"] > 350 * counts["questions"]
    (weights,) = (
        path for path in Path("resources").rglob("config.json") if "4000" in path.read_text()
    )
    assert json.loads(weights.read_text())["hidden_size"] == 32
