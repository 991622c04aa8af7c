"""The paths for a GPU, each held equal to the plain one on a CPU."""

import importlib.util
import json
import os
import subprocess
import sys
from functools import partial
from unittest import mock

import pytest
import torch
from helpers.paged import stand_in_for_flash
from helpers.project import python_path
from helpers.server import serving
from helpers.tiny import conversations, write_adapter
from helpers.toy_tasks import Said, Vowels
from peft import PeftModel
from transformers import AutoModelForCausalLM

from whentoask.core.errors import UserError
from whentoask.core.layout import PROJECT
from whentoask.models import architecture as memory
from whentoask.models.chat import ChatFormat
from whentoask.models.interface import Sampling, say
from whentoask.models.local import attention, flash, kernels, likelihood
from whentoask.models.local.likelihood import score_micro_batch
from whentoask.models.local.loading import load_network
from whentoask.models.local.model import LocalModel
from whentoask.models.source import Endpoint, ModelSource
from whentoask.pipeline.cluster.servers import command_of
from whentoask.pipeline.plan import Plan
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import TrainableModel
from whentoask.training.settings import AdapterConfig, GRPOTrainingConfig

TRITON = PROJECT / ".venv-triton"  # apart, since torch imports it wherever it finds it
CHATS = [chat for chat, _ in conversations()]


@pytest.mark.parametrize("architecture", ["gemma3_text", "granite"])
def test_a_loss_that_is_taken_in_parts_is_the_plain_one(tiny, monkeypatch, architecture):
    chat_format = ChatFormat(tiny(architecture))
    replies = [chat_format.continuation(*pair, ends_turn=True) for pair in conversations()]

    def results():
        network = load_network(ModelSource(folder=tiny(architecture)), "full")
        network.config.final_logit_softcapping = 3.0 if architecture == "gemma3_text" else None
        logprobs, entropies = map(
            torch.cat, score_micro_batch(network.train(), replies, 150, 0.7, True)
        )
        (logprobs * torch.linspace(-1, 1, len(logprobs))).mean().backward()
        return logprobs, entropies, [parameter.grad for parameter in network.parameters()]

    plain = results()
    monkeypatch.setattr(memory, "LOGIT_BYTES", 512 * 7 * memory.BYTES_PER_LEARNT_LOGIT)
    with mock.patch.object(likelihood, "fused_scores", wraps=likelihood.fused_scores) as fused:
        torch.testing.assert_close(results(), plain, atol=2e-5, rtol=1e-3)
    assert fused.called


def test_an_adapter_on_the_output_layer_is_never_passed_over(tiny, monkeypatch):
    policy = TrainableModel(ModelSource(folder=tiny()), AdapterConfig(lora_modules=("lm_head",)), 0)
    replies = [policy.format.continuation(*pair, ends_turn=True) for pair in conversations()]
    monkeypatch.setattr(memory, "LOGIT_BYTES", 1)
    torch.cat(list(score_micro_batch(policy.network, replies, 999).logprobs)).sum().backward()
    assert policy.network.get_output_embeddings().lora_B["default"].weight.grad.any()


@pytest.mark.slow
def test_the_paged_kernel_and_a_recorded_step_give_the_plain_replies(tiny):
    """Triton's interpreter runs the real kernel, and must be switched on before its import."""
    if not (TRITON.is_dir() or importlib.util.find_spec("triton")):
        pytest.skip("needs Triton, which .ci/run installs")
    variables = {"TRITON_INTERPRET": "1", "PYTHONPATH": python_path(PROJECT / "tests", TRITON)}
    command = [sys.executable, "-m", "helpers.paged", tiny("gemma3_text"), tiny("qwen2")]
    subprocess.run(command, env=os.environ | variables, check=True)


@pytest.mark.parametrize("architecture", ["mistral", "qwen3"])
def test_flash_blocks_give_the_plain_scores_and_gradients(tiny, monkeypatch, architecture):
    chat_format = ChatFormat(tiny(architecture))
    replies = [chat_format.continuation(*pair, ends_turn=True) for pair in conversations()]

    def results():
        network = load_network(ModelSource(folder=tiny(architecture)), "full").train()
        logprobs = torch.cat(score_micro_batch(network, replies, 999).logprobs)
        logprobs.mean().backward()
        return logprobs, [parameter.grad for parameter in network.parameters()]

    plain = results()
    monkeypatch.setattr(flash, "MOST_KEYS", 200)
    with stand_in_for_flash() as calls:
        torch.testing.assert_close(results(), plain, atol=2e-5, rtol=1e-3)
    assert len(calls) > 2  # so each layer had several blocks


def test_a_kernel_is_used_only_if_it_gives_the_plain_results(monkeypatch, caplog):
    def passes():
        trial = partial(kernels.flash_trial, torch.device("cpu"), torch.bfloat16)
        return kernels.passes(trial, "FlashAttention")

    def without_a_window(segments, window, device):
        return flash.flash_blocks(segments, None, device)

    assert not passes() and "NotImplementedError" in caplog.text  # a CPU has no such kernel
    with stand_in_for_flash():
        assert passes()
        monkeypatch.setattr(attention, "flash_blocks", without_a_window)
        assert not passes() and "off by" in caplog.text
        monkeypatch.setattr(
            attention, "flash_blocks", mock.Mock(side_effect=torch.OutOfMemoryError)
        )
        with pytest.raises(torch.OutOfMemoryError):  # after which it is tried again
            passes()


class LikeVllm:
    """Stock transformers behind the three routes of vLLM that a sampler uses."""

    def __init__(self, folder):
        self.folder, self.loaded, self.seeds = folder, [], []
        self.models = {"base": AutoModelForCausalLM.from_pretrained(folder)}

    def __call__(self, request):
        body = request.body
        if request.path == "/v1/load_lora_adapter":
            base = AutoModelForCausalLM.from_pretrained(self.folder)
            self.models[body["lora_name"]] = PeftModel.from_pretrained(base, body["lora_path"])
            self.loaded.append(self.models[body["lora_name"]].state_dict())
            return 200, b"Success"
        if request.path == "/v1/unload_lora_adapter":
            del self.models[body["lora_name"]]
            return 200, b"Success"
        self.seeds.append(body["seed"])
        tokens, logprobs, draw = [], [], torch.Generator().manual_seed(body["seed"])
        while len(tokens) < body["max_tokens"] and not set(tokens) & set(body["stop_token_ids"]):
            logits = self.models[body["model"]](torch.tensor([body["prompt"] + tokens])).logits[
                0, -1
            ]
            drawn = logits.softmax(0).multinomial(1, generator=draw)
            tokens.append(int(drawn if body["temperature"] else logits.argmax()))
            logprobs.append(logits.log_softmax(0)[tokens[-1]].item())
        choice = {"text": "", "token_ids": tokens, "logprobs": {"token_logprobs": logprobs}}
        return 200, {"choices": [choice | {"finish_reason": "length"}]}


def test_a_server_samples_with_the_models_adapter(tiny, tmp_path):
    source = ModelSource(folder=tiny(), tuned=(write_adapter(tiny(), tmp_path),))
    with serving(LikeVllm(tiny())) as url:
        sampler = Endpoint(url=f"{url}/v1", model="base", concurrency=1)
        model = LocalModel.load(source.model_copy(update={"sampler": sampler}))
        served = model.generate(CHATS, Sampling(5))
    for theirs, ours in zip(
        served, LocalModel.load(source).generate(CHATS, Sampling(5)), strict=True
    ):
        assert theirs.text == ours.text
        assert theirs.logprobs == pytest.approx(ours.logprobs, abs=1e-4)


class Longer(Vowels):
    turns = 1

    def rewards(self, states):
        return [len(state.actions[0]) for state in states]


def test_each_step_of_grpo_samples_from_the_adapter_as_it_then_is(tiny, workspace):
    settings = GRPOTrainingConfig(learning_rate=0.01, warmup=0, rollouts=4, max_new_tokens=3)
    with serving(server := LikeVllm(tiny())) as url:
        sampler = Endpoint(url=f"{url}/v1", model="base", concurrency=1)
        policy = TrainableModel(ModelSource(folder=tiny(), sampler=sampler), settings, 0)
        starts = [Said(name, [say("user", "How much?")]) for name in "abc"]
        SharedGRPOTrainer(policy, Longer(), starts, settings, workspace()).train()
    name = next(name for name in server.loaded[0] if "lora_B" in name)
    assert len({state[name].sum().item() for state in server.loaded}) == 3
    assert len(server.models) == 2  # the earlier ones were unloaded
    assert len(set(server.seeds)) == 12


def test_only_jobs_that_generate_start_vllm_and_their_keys_say_so(tmp_path):
    def planned(**changes):
        (tmp_path / "mine.yaml").write_text(json.dumps(changes))
        return list(Plan("laptop", ["pacific"], tmp_path / "mine.yaml").jobs.values())

    models = {"SmolLM2-135M-Instruct": {"vllm": {"memory_gb": 8}}}
    jobs, plain = planned(models=models), {job.key for job in planned()}
    assert {job.step.name for job in jobs if job.servers} == {
        "predict.questions",
        "predict.reply_use",
        "train.grpo",
    }
    assert all((job.key in plain) != bool(job.servers) for job in jobs if job.models)
    ((name, server),) = next(job.servers for job in jobs if job.servers).items()
    assert "--enable-lora" in command_of(server, name, 8000, 1)
    full = {key: {"tuning": "full"} for key in ("sft", "dpo", "grpo")}
    with pytest.raises(UserError, match="grpo needs `tuning: lora`"):
        planned(models=models, studies={"pacific": full})
