"""Shared prefixes against stock transformers, run one unpadded sequence at a time."""

import json
import shutil
from collections import Counter

import pytest
import torch
from helpers.tiny import conversations, write_adapter
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from whentoask.core.errors import UserError
from whentoask.models.architecture import LIKE_LLAMA
from whentoask.models.chat import ChatFormat
from whentoask.models.interface import Sampling, say
from whentoask.models.local import attention, blocks, loops
from whentoask.models.local.likelihood import score_micro_batch
from whentoask.models.local.loading import load_network
from whentoask.models.local.lora import pack_bases
from whentoask.models.local.model import LocalModel
from whentoask.models.local.tree import PrefixTree
from whentoask.models.source import ModelSource

SERVED = sorted(attention.ARCHITECTURES)
CHATS, REPLIES = map(list, zip(*conversations(), strict=True))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setitem(blocks.MOST_QUERIES, "cpu", 32)
    monkeypatch.setattr(blocks, "MOST_WEIGHTS_KEPT", 256)


def stock_network(folder):
    return AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager").eval()


def stock_logprobs(network, prompt, target):
    logits = network(torch.tensor([prompt + target])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(1)[range(len(target)), target]


def count_encoded_tokens(model):
    counts = []
    embed = model.network.get_input_embeddings()
    embed.register_forward_hook(lambda _, inputs, __: counts.append(inputs[0].numel()))
    return counts


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("budget", [8, 40, 4096])
@pytest.mark.parametrize("architecture", [*SERVED, "gpt2"])
def test_greedy_outputs_and_scores_equal_the_stock_path(tiny, architecture, budget):
    model = LocalModel.load(ModelSource(folder=tiny(architecture), tokens_per_pass=budget))
    stock = stock_network(tiny(architecture))
    assert model.describe()["shared_prefixes"] == (architecture in SERVED)
    model.format.stops |= set(range(300, 340))  # so that replies end at different steps
    cold = model.score(CHATS, REPLIES)
    prompts = [model.format.prompt(chat) for chat in CHATS]
    generated = model.generate_tokens(prompts, Sampling(10))
    warm = model.score(CHATS, REPLIES)

    assert model.generate_tokens(prompts, Sampling(10))[3].tokens == generated[3].tokens
    for at, prompt in enumerate(prompts):
        expected = stock.generate(
            torch.tensor([prompt]), max_new_tokens=10, eos_token_id=list(model.format.stops)
        )[0, len(prompt) :].tolist()
        assert generated[at].tokens == expected
        logprobs = stock_logprobs(stock, prompt, tuple(expected)).tolist()
        assert generated[at].logprobs == pytest.approx(logprobs, abs=1e-4)
        reply = model.format.continuation(CHATS[at], REPLIES[at], ends_turn=False)
        logprobs = stock_logprobs(stock, *reply).tolist()
        assert cold[at] == pytest.approx(logprobs, abs=1e-4)
        assert warm[at] == pytest.approx(logprobs, abs=1e-4)


@pytest.mark.parametrize("budget", [150, 4096])  # the first needs activation checkpointing
@pytest.mark.parametrize("architecture", [*SERVED, "gpt2"])
def test_gradients_of_all_weights_equal_the_stock_path(tiny, architecture, budget):
    ours = load_network(ModelSource(folder=tiny(architecture)), "full").train()
    stock, chat_format = stock_network(tiny(architecture)), ChatFormat(tiny(architecture))
    replies = [chat_format.continuation(*pair, ends_turn=True) for pair in conversations()]
    torch.cat(score_micro_batch(ours, replies, budget).logprobs).mean().backward()
    torch.cat([stock_logprobs(stock, *reply) for reply in replies]).mean().backward()
    for mine, theirs in zip(ours.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(mine.grad, theirs.grad, atol=1e-5, rtol=1e-3)


@pytest.fixture(params=["a CPU's loops", "a GPU's operations"])
def either_way(request, monkeypatch):
    """The second takes every branch that is for another device, and may not reach numba."""
    if "GPU" in request.param:
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)
        for name, kernel in vars(loops).items():
            if hasattr(kernel, "__wrapped__"):
                monkeypatch.setattr(loops, name, None)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("budget", [150, 4096])
@pytest.mark.parametrize("architecture", SERVED)
def test_gradients_of_an_adapter_equal_those_of_stock_peft(tiny, tmp_path, architecture, budget):
    folder = shutil.copytree(tiny(architecture), tmp_path / "model")
    weights, draw = load_file(folder / "model.safetensors"), torch.Generator().manual_seed(0)
    for name in (name for name in weights if weights[name].ndim == 1):  # norms and biases
        weights[name] += 0.3 * torch.randn(weights[name].shape, generator=draw)
    save_file(weights, folder / "model.safetensors")
    adapter = write_adapter(folder, tmp_path / "adapter")
    ours = load_network(ModelSource(folder=folder, tuned=(adapter,)), "lora").train()
    pack_bases(ours)
    stock = PeftModel.from_pretrained(stock_network(folder), adapter, is_trainable=True)
    replies = [ChatFormat(folder).continuation(*pair, ends_turn=True) for pair in conversations()]
    torch.cat(score_micro_batch(ours, replies, budget).logprobs).mean().backward()
    torch.cat([stock_logprobs(stock, *reply) for reply in replies]).mean().backward()
    gradients = [
        [one.grad for one in side.parameters() if one.requires_grad] for side in (ours, stock)
    ]
    assert gradients[0] and all(gradient.any() for gradient in gradients[0])
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_layers_are_recomputed_only_beyond_the_budget(tiny):
    network = load_network(ModelSource(folder=tiny()), "full").train()
    replies = [ChatFormat(tiny()).continuation(*pair, ends_turn=True) for pair in conversations()]
    size = len(PrefixTree([reply.inputs for reply in replies]))
    calls = []
    for layer in network.model.layers:
        layer.mlp.register_forward_pre_hook(lambda *_: calls.append(1))
    for budget, expected in [(size, 2), (size - 1, 3), (size // 3, 4), (size, 2)]:
        calls.clear()
        torch.cat(score_micro_batch(network, replies, budget).logprobs).sum().backward()
        assert len(calls) == expected


def test_a_prefix_is_encoded_once_within_and_across_calls(tiny):
    model = LocalModel.load(ModelSource(folder=tiny()))
    counts = count_encoded_tokens(model)
    prompts = [model.format.prompt(chat) for chat in CHATS]
    model.generate(CHATS, Sampling(1))
    prefixes = {prompt[:end] for prompt in prompts for end in range(1, len(prompt) + 1)}
    repeats = len(prompts) - len(set(prompts))  # each of which needs its last token's logits
    assert sum(counts) == len(prefixes) + repeats

    counts.clear()
    longer = [*CHATS[0], say("assistant", "Clarify: why?"), say("user", "Because.")]
    model.generate([longer], Sampling(1))
    assert sum(counts) == len(model.format.prompt(longer)) - len(prompts[0])


@pytest.mark.parametrize("architecture", sorted(LIKE_LLAMA))
def test_a_window_counts_only_where_transformers_reads_it(tiny, tmp_path, architecture):
    folder = shutil.copytree(tiny(architecture), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"sliding_window": 24}))
    model = LocalModel.load(ModelSource(folder=folder))
    reply = model.format.continuation(CHATS[0], REPLIES[0], ends_turn=False)
    expected = stock_logprobs(stock_network(folder), *reply).tolist()
    assert model.score(CHATS[:1], REPLIES[:1])[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("change", [None, {"rope_type": "dynamic", "factor": 2.0}])
def test_a_model_that_cannot_be_served_says_so(tiny, tmp_path, caplog, change):
    folder = shutil.copytree(tiny("llama" if change else "gpt2"), tmp_path / "model")
    if change:
        config = json.loads((folder / "config.json").read_text())
        config["rope_parameters"] |= change
        (folder / "config.json").write_text(json.dumps(config))
    model = LocalModel.load(ModelSource(folder=folder))
    assert "takes the stock path" in caplog.text
    assert model.describe()["shared_prefixes"] is False


@pytest.mark.parametrize("shared_prefixes", [True, False])
def test_samples_follow_the_tempered_distribution_whatever_is_bundled(
    tiny, tmp_path, shared_prefixes
):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    bundled = {"do_sample": True, "top_k": 1, "repetition_penalty": 5.0, "temperature": 0.1}
    (folder / "generation_config.json").write_text(json.dumps(bundled))
    model = LocalModel.load(ModelSource(folder=folder, share_prefixes=shared_prefixes))
    prompt = model.format.prompt([say("user", "How much?")])
    drawn = model.generate_tokens([prompt] * 3000, Sampling(1, temperature=0.4))
    expected = (stock_network(folder)(torch.tensor([prompt])).logits[0, -1] / 0.4).softmax(0)
    counts = Counter(reply.tokens[0] for reply in drawn)
    assert max(abs(counts[token] / 3000 - p) for token, p in enumerate(expected.tolist())) < 0.03
    assert len(counts) > 50


def test_a_sample_depends_on_its_seed_and_not_on_its_batch(tiny):
    model = LocalModel.load(ModelSource(folder=tiny()))

    def texts(chats, seed):
        return [
            reply.text for reply in model.generate(chats, Sampling(6, temperature=1, seed=seed))
        ]

    assert texts(CHATS, 0)[2] == texts([CHATS[2]], 0)[0] != texts([CHATS[2]], 1)[0]
    assert len(set(texts([CHATS[0]] * 4, 0))) == 4


def test_the_stock_path_draws_the_same_samples(tiny):
    def texts(**options):
        model = LocalModel.load(ModelSource(folder=tiny(), **options))
        return [reply.text for reply in model.generate(CHATS, Sampling(6, temperature=1))]

    assert texts() == texts(share_prefixes=False) == texts(share_prefixes=False, tokens_per_pass=8)


def test_an_adapter_gives_what_stock_peft_gives(tiny, tmp_path):
    adapter = write_adapter(tiny(), tmp_path)
    model = LocalModel.load(ModelSource(folder=tiny(), tuned=(adapter,)))
    stock = PeftModel.from_pretrained(stock_network(tiny()), adapter)
    reply = model.format.continuation(CHATS[0], REPLIES[0], ends_turn=False)
    expected = stock_logprobs(stock, *reply).tolist()
    assert model.score(CHATS[:1], REPLIES[:1])[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("weights", [torch.bfloat16, torch.float32])
def test_the_gpu_precisions_stay_close_to_float32(tiny, tmp_path, weights):
    """A GPU trains under autocast, with narrow weights for LoRA and wide ones for full tuning."""
    source = ModelSource(folder=tiny("qwen3"), tuned=(write_adapter(tiny("qwen3"), tmp_path),))
    network = load_network(source, "lora" if weights == torch.bfloat16 else "full").train()
    replies = [ChatFormat(source.folder).continuation(*c, ends_turn=True) for c in conversations()]
    exact = torch.cat(score_micro_batch(network, replies, 4096).logprobs)
    for parameter in network.parameters():
        parameter.data = parameter.data.to(parameter.dtype if parameter.requires_grad else weights)
    with torch.autocast("cpu", torch.bfloat16):
        rough = torch.cat(score_micro_batch(network, replies, 100).logprobs)
    rough.sum().backward()
    torch.testing.assert_close(rough, exact, atol=0.15, rtol=0)


def test_no_chats_give_no_results(tiny):
    model = LocalModel.load(ModelSource(folder=tiny()))
    assert model.generate([], Sampling(4)) == model.score([], []) == []


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_never_falls_back_to_the_cpu(tiny):
    with pytest.raises(UserError, match="sees no GPU"):
        LocalModel.load(ModelSource(folder=tiny(), device="cuda"))


@pytest.mark.parametrize("shared", [True, False])
def test_a_reply_ends_at_every_stop_token_that_the_model_declares(tiny, tmp_path, shared):
    folder, chat = shutil.copytree(tiny(), tmp_path / "model"), conversations()[0][0]
    source = ModelSource(folder=folder, share_prefixes=shared)
    model = LocalModel.load(source)
    (rambling,) = model.generate_tokens([model.format.prompt(chat)], Sampling(8))
    stop = rambling.tokens[3]
    declared = {"eos_token_id": [model.format.end_of_turn, stop]}
    (folder / "generation_config.json").write_text(json.dumps(declared))
    (reply,) = LocalModel.load(source).generate([chat], Sampling(8))
    assert reply.finished
    assert reply.text == model.format.decode(rambling.tokens[: rambling.tokens.index(stop)])
