"""Inference in 8 or 16 bits stays close to float32, and is never mistaken for it."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from helpers.tiny import conversations, write_adapter
from helpers.toy_tasks import ITEMS, train
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from whentoask.core.errors import UserError
from whentoask.models.interface import Sampling
from whentoask.models.local import cpu, int8
from whentoask.models.local.int8 import to_eight_bits
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import resting_on

CHATS, REPLIES = map(list, zip(*conversations(), strict=True))
pytestmark = pytest.mark.skipif(
    not torch.cpu.get_capabilities().get("avx2"), reason="needs an x86 processor with AVX2"
)


def scores(**source):
    rows = LocalModel.load(ModelSource(**source)).score(CHATS, REPLIES)
    return torch.tensor([value for row in rows for value in row])


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gemma3_text", "gpt2"])
def test_a_tuned_model_stays_close_to_float32(tiny, tmp_path, architecture, precision):
    tuned = {"folder": tiny(architecture), "tuned": (write_adapter(tiny(architecture), tmp_path),)}
    exact = scores(**tuned)
    error = (scores(**tuned, precision=precision) - exact).abs().mean()
    effect_of_tuning = (scores(folder=tiny(architecture)) - exact).abs().mean()
    assert 1e-4 < error < effect_of_tuning / 4


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_weights_may_be_stored_in_float16(tiny, tmp_path, precision):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    AutoModelForCausalLM.from_pretrained(tiny()).half().save_pretrained(folder)
    assert (scores(folder=folder, precision=precision) - scores(folder=tiny())).abs().mean() < 0.1


def test_the_rotation_tames_an_outlier_and_no_row_depends_on_its_batch(monkeypatch):
    torch.manual_seed(0)
    layer, rows = torch.nn.Linear(256, 96).requires_grad_(False), torch.randn(2000, 256)
    rows[:, 7] *= 200
    layer.weight[:, 7] = 0
    rounded = to_eight_bits(torch.nn.Sequential(layer))
    torch.testing.assert_close(rounded(rows[-1:]), rounded(rows)[-1:], atol=0.02, rtol=0)
    error = (rounded(rows) - layer(rows)).norm()
    monkeypatch.setattr(int8, "ROTATED_TOGETHER", 1)
    assert error < (to_eight_bits(torch.nn.Sequential(layer))(rows) - layer(rows)).norm() / 1.5


@pytest.mark.slow
def test_a_processor_without_vnni_does_not_overflow():
    script = """
import torch
from whentoask.models.local.int8 import to_eight_bits
torch.cpu.get_capabilities = dict
layer, rows = torch.nn.Linear(512, 64), torch.randn(64, 512)
error = to_eight_bits(torch.nn.Sequential(layer))(rows) - layer(rows)
assert error.norm() < 0.02 * layer(rows).norm()
"""
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", script], env=older, check=True)


def test_it_generates_and_embeds_in_passes_too_small_to_hold_a_prompt(tiny):
    model = LocalModel.load(ModelSource(folder=tiny(), precision="int8", tokens_per_pass=8))
    exact = LocalModel.load(ModelSource(folder=tiny()))
    firsts = [
        [reply.logprobs[0] for reply in m.generate(CHATS, Sampling(3))] for m in (model, exact)
    ]
    assert firsts[0] == pytest.approx(firsts[1], abs=0.25)
    assert torch.cosine_similarity(model.embed(CHATS), exact.embed(CHATS)).min() > 0.98


def plan(tmp_path, precision, scale="demo", key="precision", **pacific):
    model = "SmolLM2-135M-Instruct"
    config = {"models": {model: {key: precision}}}
    config["studies"] = {"pacific": {"models": [model], **pacific}}
    (tmp_path / "precision.yaml").write_text(json.dumps(config))
    return Plan(scale, ["pacific"], tmp_path / "precision.yaml")


def test_it_changes_the_key_of_each_prediction_and_of_no_training(tmp_path):
    usual = Plan("demo", ["pacific"]).jobs
    assert plan(tmp_path, "float32").jobs.keys() == usual.keys()
    for path, job in plan(tmp_path, "int8").jobs.items():
        assert (path in usual) == (job.stage in ("prepare", "train"))


def test_it_is_refused_where_it_would_not_apply(tmp_path):
    with pytest.raises(UserError, match="is for a CPU"):
        plan(tmp_path, "int8", "gpu")
    with pytest.raises(UserError, match="`training_precision: float32` is for a CPU"):
        plan(tmp_path, "float32", "gpu", "training_precision")


def test_the_precision_of_training_is_in_the_key_of_all_that_rests_on_training(tmp_path):
    usual = Plan("demo", ["pacific"]).jobs
    assert plan(tmp_path, "float32", key="training_precision").jobs.keys() == usual.keys()
    jobs = plan(tmp_path, "bfloat16", key="training_precision").jobs
    redone = resting_on(
        trained := [job for job in jobs.values() if job.tuning], list(jobs.values())
    )
    assert {job for path, job in jobs.items() if path not in usual} == {*trained, *redone}
    assert {job.values["model"]["training_precision"] for job in trained} == {"bfloat16"}
    assert any(job.stage == "predict" for path, job in jobs.items() if path in usual)


@pytest.mark.parametrize(
    ("method", "settings"),
    [("sft", {}), ("sft", {"tuning": "full"}), ("sft", {"tuning": "qlora"}), ("dpo", {})],
)
def test_training_in_bfloat16_takes_nearly_the_same_step_and_keeps_it_wide(
    tiny, workspace, tmp_path, method, settings
):
    start = {"folder": tiny(), "tuned": (write_adapter(tiny(), tmp_path),) * (method == "dpo")}
    norms = []
    for precision in (None, "bfloat16"):
        source, space = ModelSource(**start, training_precision=precision), workspace()
        train(method, space, source, ITEMS[:1], learning_rate=1e-3, **settings)
        norms.append(json.loads((space.out / "curve.json").read_text())[0]["grad_norm"])
        (file,) = space.out.glob("*.safetensors")
        assert {weights.dtype for weights in load_file(file).values()} == {torch.float32}
    assert 1e-6 < abs(norms[1] / norms[0] - 1) < 0.05


@pytest.mark.parametrize("precision", [None, "nf4"])
def test_a_model_runs_in_one_precision_however_it_was_tuned(tiny, tmp_path, precision):
    adapter = write_adapter(tiny(), tmp_path)
    after_lora = scores(folder=tiny(), tuned=(adapter,), precision=precision)
    (adapter / "tuning.json").write_text(json.dumps({"format": 1, "tuning": "qlora"}))
    assert torch.equal(scores(folder=tiny(), tuned=(adapter,), precision=precision), after_lora)
    in_float32 = scores(folder=tiny(), tuned=(adapter,))
    assert torch.equal(after_lora, in_float32) == (precision is None)


def test_both_sides_of_apas_claims_are_planned_in_one_precision():
    jobs = [job for job in Plan("paper", ["apa"]).jobs.values() if job.stage == "predict"]
    models = [job.models["model"] for job in jobs if "model" in job.local_models]
    assert {bool(model.tuned) for model in models} == {True, False}
    assert {model.precision or "bfloat16" for model in models} == {"bfloat16"}


def test_the_fastest_products_keep_all_of_float32():
    cpu.prepare()
    rows, weights = torch.randn(2, 300, 576, generator=torch.Generator().manual_seed(1))
    exact = rows.double() @ weights.double().T
    assert (torch.nn.functional.linear(rows, weights) - exact).abs().max() < 1e-3


@pytest.fixture
def widened():
    library = cpu.widen_products.__wrapped__()
    yield
    library._destroy()


@pytest.mark.usefixtures("widened")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_widened_products_are_the_exact_ones_rounded_once(dtype):
    # Small whole numbers, so that float32 sums them without error, and bfloat16 could not.
    whole = torch.randint(-40, 40, (3, 64, 64), generator=torch.Generator().manual_seed(0))
    added, left, right = whole.to(dtype)
    product = whole[1] @ whole[2]
    total = 3 * whole[0] + 2 * product
    kept, into = added.clone(), torch.empty(3, 1, 64, 64, dtype=dtype)
    kept.addmm_(left, right, beta=3, alpha=2)
    torch.mm(left, right, out=into[0, 0])
    torch.bmm(left[None], right[None], out=into[1])
    torch.addmm(added, left, right, beta=3, alpha=2, out=into[2, 0])
    for found in (left @ right, (left[None] @ right[None])[0], into[0, 0], into[1, 0]):
        torch.testing.assert_close(found, product.to(dtype), atol=0, rtol=0)
    for found in (torch.addmm(added, left, right, beta=3, alpha=2), kept, into[2, 0]):
        torch.testing.assert_close(found, total.to(dtype), atol=0, rtol=0)
