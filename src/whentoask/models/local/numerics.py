"""Check our fast paths against stock transformers, on the device that a run will use."""

import importlib.util
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import AutoModelForCausalLM

from whentoask.core.errors import UserError
from whentoask.core.step import Statistics, Workspace
from whentoask.models.chat import ChatFormat, Continuation, format_of
from whentoask.models.interface import Sampling, say
from whentoask.models.local.attention import enable_sharing
from whentoask.models.local.layers import fuse_layers
from whentoask.models.local.likelihood import score_micro_batch
from whentoask.models.local.loading import (
    four_bits,
    keep_trainable_layout,
    prepare_device,
    sampler_of,
)
from whentoask.models.local.lora import fuse_adapters, pack_bases
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource

# Relative errors. bfloat16 has 8 bits, and its rounding adds up over layers.
TOLERANCES = {"float32": 2e-3, "bfloat16": 0.1, "qlora": 0.1}
TOKENS_PER_PASS = 4096
REPORT = say("system", "A bakery paid 12 in rent in 2019, and 14 in 2020.")
CHATS = [[REPORT, say("user", question)] for question in ("How much?", "How much?", "When?")]
REPLIES = ["Clarify: Which year?", "Answer: 12", "Answer: In 2019 and in 2020."]


def check(workspace: Workspace, model: ModelSource) -> Statistics:
    """Return how far prefix sharing is from the stock path in each precision, or raise."""
    prepare_device(model.device, quantised=False)
    precisions = TOLERANCES if importlib.util.find_spec("bitsandbytes") else ["float32", "bfloat16"]
    errors = {precision: _error(model, format_of(model), precision) for precision in precisions}
    remedy = (
        "Leave out `vllm`" if model.sampler else "Give the model's entry `share_prefixes: false`"
    )
    for precision, error in errors.items():
        if not error <= TOLERANCES[precision]:
            raise UserError(
                f"In {precision}, prefix sharing is {error:.1%} away from stock transformers on "
                f"this device. {remedy}, and report this."
            )
    return {f"error in {precision}": error for precision, error in errors.items()}


def _error(model: ModelSource, chat_format: ChatFormat, precision: str) -> float:
    """Return the largest relative error of scores, a sample, a micro-batch and its gradient."""
    pairs = zip(CHATS, REPLIES, strict=True)
    replies = [chat_format.continuation(chat, reply, ends_turn=False) for chat, reply in pairs]
    stock, shared = _network(model, precision), _network(model, precision)
    enable_sharing(shared.get_base_model())
    fuse_adapters(shared)
    pack_bases(shared)
    if precision != "qlora":
        fuse_layers(shared)

    expected = torch.cat([_stock_logprobs(stock, reply) for reply in replies])
    trained = torch.cat(list(score_micro_batch(shared, replies, TOKENS_PER_PASS).logprobs))
    sampler = sampler_of(model) if precision == "bfloat16" else None
    if sampler:
        sampler.follow(shared)
    local = LocalModel(shared, chat_format, TOKENS_PER_PASS, sampler)
    scores = local.score(CHATS, REPLIES)
    scored = expected.new_tensor([value for score in scores for value in score])
    # Most of a random model's log-probability is a constant, which would hide an error.
    level = expected.mean().detach()
    compared = [(scored - level, expected - level), (trained - level, expected - level)]
    prompt = replies[0].prompt
    (sample,) = local.generate_tokens([prompt], Sampling(max_new_tokens=8, temperature=1))
    rescored = _stock_logprobs(stock, Continuation(prompt, tuple(sample.tokens)))
    compared.append((rescored.new_tensor(sample.logprobs) - level, rescored - level))
    compared.append((_gradient(shared, trained), _gradient(stock, expected)))
    return max(((ours - theirs).norm() / theirs.norm()).item() for ours, theirs in compared)


def _network(model: ModelSource, precision: str) -> Any:
    dtype = torch.float32 if precision == "float32" else torch.bfloat16
    options = {"quantization_config": four_bits(dtype)} if precision == "qlora" else {}
    network = AutoModelForCausalLM.from_pretrained(
        model.folder, dtype=dtype, device_map={"": model.device}, use_kernels=False, **options
    )
    keep_trainable_layout(network)
    torch.manual_seed(0)
    adapted = get_peft_model(network, LoraConfig(r=4, target_modules="all-linear"))
    for name, parameter in adapted.named_parameters():
        if "lora_B" in name:  # or it would be zero, and the other factor would get no gradient
            torch.nn.init.normal_(parameter, std=0.05)
    return adapted


def _stock_logprobs(network: Any, reply: Continuation) -> Tensor:
    tokens = torch.tensor([reply.inputs], device=network.device)
    logits = network(input_ids=tokens).logits[0, -len(reply.target) :].float()
    return logits.log_softmax(1)[range(len(reply.target)), list(reply.target)]


def _gradient(network: Any, logprobs: Tensor) -> Tensor:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(logprobs.sum(), trained)
    return torch.cat([gradient.float().flatten() for gradient in gradients])
