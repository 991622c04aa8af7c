"""The key-value cache in budgets and estimates, and going on after a GPU has filled up."""

import json
import re
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from helpers.tiny import conversations, write_adapter
from helpers.toy_tasks import out_of_memory_at, train
from safetensors.torch import load_file

from whentoask.core.errors import UserError
from whentoask.core.layout import PROJECT
from whentoask.models import architecture as memory
from whentoask.models.architecture import Headroom, tokens_per_cache
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling
from whentoask.models.local import gpu
from whentoask.models.local.gpu import fits_in_memory
from whentoask.models.local.loading import architecture_of
from whentoask.models.local.model import LocalModel, drop_caches
from whentoask.models.source import PRECISION, ModelSource
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.cluster.requests import request_for
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import obstacles
from whentoask.planning.config import load_config
from whentoask.studies.registry import STUDIES
from whentoask.training import checkpoints, costs
from whentoask.training.checkpoints import Checkpoints

CHATS, REPLIES = map(list, zip(*conversations(), strict=True))
MODELS = load_config("paper").models


@pytest.fixture
def plan_on_cards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(scale, studies, gigabytes):
        site = {"gpu_memory_gb": gigabytes, "gpus_per_node": 1}
        (tmp_path / "site.yaml").write_text(json.dumps(site))
        return Plan(scale, studies, site_file=tmp_path / "site.yaml")

    return plan


def test_a_small_models_cache_holds_32_passes():
    assert tokens_per_cache(MODELS["SmolLM2-135M"].architecture, 1024, None) == 32 * 1024


@pytest.mark.parametrize("architecture", ["qwen3", "gpt2"])
def test_the_size_of_the_cache_is_that_of_its_tensors(tiny, architecture):
    network = LocalModel.load(ModelSource(folder=tiny(architecture))).network
    layers = network(torch.arange(7)[None], use_cache=True).cache.layers
    held = sum(layer.keys.nbytes + layer.values.nbytes for layer in layers)
    shape = architecture_of(network)
    if architecture == "gpt2":  # it ignores the grouping that the tiny config carries
        shape = shape.model_copy(update={"num_key_value_heads": None})
    assert 7 * shape.cache_bytes_per_token("cpu") == held


def test_the_size_of_an_adapter_is_that_of_its_tensors(tiny, tmp_path):
    held = load_file(write_adapter(tiny("qwen3"), tmp_path) / "adapter_model.safetensors")
    shape = architecture_of(LocalModel.load(ModelSource(folder=tiny("qwen3"))).network)
    assert shape.adapter_parameters(rank=4) == sum(tensor.numel() for tensor in held.values())


def test_a_job_gets_as_many_cards_as_its_shards_need(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def cards(gigabytes):
        (tmp_path / "site.yaml").write_text(f"{{gpu_memory_gb: {gigabytes}, gpus_per_node: 8}}")
        plan = Plan("paper", ["pacific"], site_file=tmp_path / "site.yaml")
        job = next(job for job in plan.jobs.values() if job.step.name == "train.sft")
        estimates = Estimates(plan)
        assert estimates.of(job).gpu_gb <= 0.9 * gigabytes
        return request_for(job, estimates)["gpu"]

    # 8 billion parameters have 128 GB of weights, gradients and moments.
    assert [cards(141), cards(80), cards(48)] == [2, 3, 5]


def test_a_short_job_writes_no_large_checkpoint(tmp_path, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(checkpoints, "time", clock)
    now = 0
    large, small = Checkpoints(tmp_path, 96e9), Checkpoints(tmp_path, 0.4e9)
    now = 130
    assert small.is_due() and small.is_worth_saving() and not large.is_worth_saving()
    now = 600
    large.foresee(share_done=0.9)
    assert not large.is_due()
    large.foresee(share_done=0.01)  # a long job must save before a time limit can end it
    assert large.is_due()
    assert costs.most_checkpoint_bytes(96e9, 600) == 0
    assert costs.most_checkpoint_bytes(96e9, 24 * 3600) == 3 * 96e9


def test_advice_names_only_what_is_not_done_yet(plan_on_cards):
    def advice(study, gigabytes):
        plan = plan_on_cards("paper", [study], gigabytes)
        found = obstacles(plan, list(plan.jobs.values()))
        return " ".join(line for line in found if line.startswith("train"))

    assert "a larger card" in advice("apa", 8)
    assert "qlora" not in advice("apa", 8)
    assert "server" not in advice("apa", 8)
    assert "`tuning: qlora`" in advice("bace", 8)
    assert "more or larger cards" in advice("pacific", 80)


def test_the_gpu_scale_takes_a_night_on_one_card_and_needs_no_endpoint(plan_on_cards):
    plan = plan_on_cards("gpu", [], 24)
    estimates, jobs = Estimates(plan), list(plan.jobs.values())
    assert list(plan.studies) == [name for name in STUDIES if name != "own"]
    assert not any(model.is_endpoint for job in jobs for model in job.models.values())
    assert not obstacles(plan, jobs)
    said = re.search(r"--scale gpu .* about (\d+) hours", (PROJECT / "README.md").read_text())
    hours = sum(estimates.seconds(job) for job in jobs if job.models) / 3600
    assert hours == pytest.approx(int(said[1]), abs=1) and hours < 15
    replicated = [study.spec for study in plan.studies.values() if study.spec.paper]
    assert all(spec.departures["one_card"].scales == ["gpu"] for spec in replicated)


def test_roles_with_the_same_weights_share_one_copy(tiny, tmp_path):
    source = ModelSource(folder=tiny())
    tuned = source.model_copy(update={"tuned": (write_adapter(tiny(), tmp_path),)})
    agent, user = connect(source), connect(source.model_copy(update={"plain": True}))
    assert agent.network is user.network is not connect(tuned).network
    assert user.format.plain and not agent.format.plain


def test_adapters_share_their_base_weights_and_keep_their_own_results(tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(PRECISION, "cpu", "bfloat16")  # as on a GPU
    base = ModelSource(folder=tiny(), precision="bfloat16")
    tuned = base.model_copy(update={"tuned": (write_adapter(tiny(), tmp_path),)})
    apart = [LocalModel.load(source).score(CHATS, REPLIES) for source in (base, tuned)]
    together = [LocalModel.load(source) for source in (tuned, base)]
    first, second = (model.network.get_input_embeddings().weight for model in together)
    assert first is second
    assert [model.score(CHATS, REPLIES) for model in together[::-1]] == apart
    assert apart[0] != apart[1]


@pytest.mark.parametrize(
    ("share", "is_kept"), [(2.1, True), (1.5, True), (1.2, False), (0.8, False)]
)
def test_models_keep_their_caches_within_one_budget_and_write_the_same(
    tiny, monkeypatch, share, is_kept
):
    drop_caches()  # of other tests
    models = [LocalModel.load(ModelSource(folder=tiny(), precision="bfloat16")) for _ in range(2)]
    first, second = models
    expected = [reply.logprobs[0] for reply in first.generate(CHATS, Sampling(4))]
    room = share * first._engine.cache.nbytes
    monkeypatch.setattr(gpu, "room", lambda _: Headroom(room / memory.CACHE_SHARE))
    for turn, model in enumerate([second, first, second]):
        found = [reply.logprobs[0] for reply in model.generate(CHATS, Sampling(4))]
        assert found == pytest.approx(expected, abs=0.1)
        held = [one._engine.cache.nbytes for one in models if one._engine]
        assert sum(held) <= 1.02 * room  # with the scratch slots
        assert len(held) == (2 if is_kept or turn else 1)  # from then on, each has its share


def test_logits_that_are_taken_a_few_rows_at_a_time_are_the_same(tiny, monkeypatch):
    def results():
        model = LocalModel.load(ModelSource(folder=tiny()))
        said = model.generate(CHATS, Sampling(3, temperature=1))
        rows = [*model.score(CHATS, REPLIES), *(reply.logprobs for reply in said)]
        return [value for row in rows for value in row] + model.reply_entropies(CHATS, REPLIES)

    expected = results()
    monkeypatch.setattr(memory, "LOGIT_BYTES", 512 * 50)
    assert results() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("error", "is_retried"),
    [
        (torch.OutOfMemoryError(), True),
        (torch.AcceleratorError("CUDA error: out of memory"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), True),
        (torch.AcceleratorError("CUDA error: an illegal memory access was encountered"), False),
    ],
)
def test_each_way_in_which_a_card_fills_up_is_caught_and_no_other(monkeypatch, error, is_retried):
    monkeypatch.setattr("gc.collect", lambda: 0)
    with nullcontext() if is_retried else pytest.raises(type(error)):
        assert not fits_in_memory(mock.Mock(side_effect=error))


def fill_up_beyond(model, most_tokens):
    def check(_, inputs):
        if inputs[0].numel() > most_tokens:
            raise torch.OutOfMemoryError

    model.network.get_input_embeddings().register_forward_pre_hook(check)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.slow
def test_generation_and_scoring_go_on_in_smaller_passes(tiny, shared):
    source = ModelSource(folder=tiny(), share_prefixes=shared)
    roomy, generator, scorer = (LocalModel.load(source) for _ in range(3))
    fill_up_beyond(generator, 60 if shared else 200)
    fill_up_beyond(scorer, 200)
    sampling = Sampling(4, temperature=1)
    expected = [reply.text for reply in roomy.generate(CHATS, sampling)]
    assert [reply.text for reply in generator.generate(CHATS, sampling)] == expected
    for found, exact in zip(scorer.score(CHATS, REPLIES), roomy.score(CHATS, REPLIES), strict=True):
        assert found == pytest.approx(exact, abs=1e-4)
    assert max(generator.budget, scorer.budget) < roomy.budget
    assert generator.cache_budget < roomy.cache_budget


def test_a_card_on_which_nothing_fits_ends_in_a_message(tiny, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # slow, with all that the tests have imported
    model = LocalModel.load(ModelSource(folder=tiny()))
    fill_up_beyond(model, 0)
    with pytest.raises(UserError, match="even with one sequence"):
        model.generate(CHATS, Sampling(2))


@pytest.mark.parametrize(
    ("method", "settings"),
    [("sft", {}), ("dpo", {}), ("grpo", {"rollouts": 4, "updates_per_batch": 2})],
)
@pytest.mark.slow
def test_training_that_runs_out_of_memory_takes_the_same_steps(tiny, workspace, method, settings):
    source = ModelSource(folder=tiny(), tokens_per_pass=4096 if method == "grpo" else 48)
    settings = settings | {"learning_rate": 1e-3, "groups_per_step": 4, "warmup": 0}
    roomy, tight = workspace(), workspace()
    before = train(method, roomy, source, **settings)
    with out_of_memory_at(2):  # for GRPO, in the batch's second update
        after = train(method, tight, source, **settings)
    assert after["tokens_per_pass"] == before["tokens_per_pass"] // 2
    curves = [json.loads((space.out / "curve.json").read_text()) for space in (roomy, tight)]
    norms = [[step["grad_norm"] for step in curve] for curve in curves]
    assert min(norms[0]) > 0
    assert norms[1] == pytest.approx(norms[0], rel=1e-3)
    weights = [load_file(space.out / "adapter_model.safetensors") for space in (roomy, tight)]
    torch.testing.assert_close(*weights, atol=2e-4, rtol=0)
