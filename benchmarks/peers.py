"""The stock tools, each with its best ordinary settings.

Each function sets up, then returns the work to be timed, which returns what is to be compared.
No peer checkpoints activations or pads to a multiple, as TRL's defaults would: both cost time.
"""

import json
import os
import subprocess
import sys

import torch
from commands import RELEASE, tree_of
from datasets import Dataset
from peft import PeftModel
from transformers import AutoModelForCausalLM, GenerationConfig
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer
from workload import LEARNING_RATE, NEW_TOKENS, ROLLOUTS, reward_of, trained

from whentoask.models.chat import ChatFormat

# In the names that the release had.
SFT_OF_THE_RELEASE = """
import json, pathlib, resource, sys, time
import ours, workload
file, *folders = map(pathlib.Path, sys.argv[1:5])
chosen = [one for one in workload.read_dialogues(file)[0] if one.id in sys.argv[5:]]
run = ours.sft(workload.Workload(chosen, *folders, "cpu", "float32"))
start = time.perf_counter()
result = run() | {"seconds": time.perf_counter() - start}
print(json.dumps(result | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))
"""


def batches(on_cpu, on_gpu):
    """Return the function that lists a peer's batch sizes to try."""
    return lambda work: [{"batch": size} for size in (on_cpu if work.device == "cpu" else on_gpu)]


def sft(work):
    """Each dialogue is one row with a loss on all its replies, as `assistant_only_loss` gives."""
    chat_format = ChatFormat(work.model)
    rows = _merged(_labelled(chat_format, example) for example in work.demonstrations())
    arguments = _one_step(work, len(rows))
    config = SFTConfig(**arguments, max_length=None, train_sampling_strategy="group_by_length")
    trainer = SFTTrainer(
        _network(work, training=True),
        config,
        train_dataset=Dataset.from_list(rows),
        processing_class=chat_format.tokenizer,
    )
    return lambda: trained(trainer)


def released_sft(work):
    tree = tree_of(RELEASE, work.scratch / RELEASE)
    paths = [path.resolve() for path in (work.file, work.model, work.adapter, work.scratch)]
    command = [sys.executable, "-c", SFT_OF_THE_RELEASE, *paths]
    command += [dialogue.id for dialogue in work.dialogues]
    options = {"cwd": tree / "benchmarks", "env": os.environ | {"PYTHONPATH": str(tree / "src")}}
    return lambda: json.loads(subprocess.check_output(command, **options).splitlines()[-1])


def dpo(work):
    # As plain text, for TRL would also score the newline that follows a chat's last turn.
    tokenizer = ChatFormat(work.model).tokenizer
    rows = [
        {"prompt": _text(tokenizer, pair.chat), "chosen": pair.chosen, "rejected": pair.rejected}
        for pair in work.preferences()
    ]
    # TRL averages its batches' means, which is the mean over pairs only if they are all full.
    trainer = DPOTrainer(
        _network(work, training=True),
        args=DPOConfig(**_one_step(work, len(rows), evenly=True), max_length=None),
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
    )
    return lambda: trained(trainer)


def grpo(work):
    chat_format = ChatFormat(work.model)
    chats = work.long_chats(chat_format)
    rollouts = {}

    def reward(prompts, completion_ids, **_):
        for chat, tokens in zip(prompts, completion_ids, strict=True):
            rollouts.setdefault(chat_format.prompt(chat), []).append(tokens)
        return [reward_of(chat_format.decode(tokens)) for tokens in completion_ids]

    config = GRPOConfig(
        **_one_step(work, len(chats) * ROLLOUTS, evenly=True),
        num_generations=ROLLOUTS,
        max_completion_length=NEW_TOKENS,
        loss_type="grpo",
        beta=0.04,
        use_bias_correction_kl=False,
    )
    trainer = GRPOTrainer(
        _network(work, training=True),
        reward_funcs=reward,
        args=config,
        train_dataset=Dataset.from_dict({"prompt": chats}),
        processing_class=chat_format.tokenizer,
    )
    return lambda: trained(trainer) | {"rollouts": rollouts}


def generate(work):
    network, chat_format, requests = _network(work), ChatFormat(work.model), work.requests()
    size, stops = work.setting["batch"], sorted(chat_format.stops)
    config = GenerationConfig(
        max_new_tokens=requests.new_tokens,
        do_sample=False,
        eos_token_id=stops,
        pad_token_id=stops[0],
        output_logits=True,
        return_dict_in_generate=True,
    )

    def replies(prompts):
        order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
        by_index = {}
        for start in range(0, len(order), size):
            batch = order[start : start + size]
            inputs = _pad_left(chat_format, [prompts[index] for index in batch], work.device)
            output = network.generate(**inputs, generation_config=config)
            tokens = output.sequences[:, inputs["input_ids"].shape[1] :].tolist()
            best = torch.stack([step.log_softmax(1).amax(1) for step in output.logits], 1).tolist()
            by_index.update(zip(batch, zip(tokens, best, strict=True), strict=True))
        return [by_index[index] for index in sorted(by_index)]

    return lambda: requests.answer(chat_format, replies)


def reward(work):
    network, chat_format = _network(work), ChatFormat(work.model)
    groups = list(work.reward_groups())

    @torch.no_grad()
    def run():
        totals = []
        for chats, goal in groups:
            rows = [chat_format.continuation(chat, goal, ends_turn=False) for chat in chats]
            size = work.setting["batch"]
            target = torch.tensor(rows[0].target, device=work.device)
            for start in range(0, len(rows), size):
                batch = [row.inputs for row in rows[start : start + size]]
                inputs = _pad_left(chat_format, batch, work.device)
                inputs["position_ids"] = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
                logits = network(**inputs, logits_to_keep=len(target), use_cache=False).logits
                logprobs = logits.float().log_softmax(2)[:, range(len(target)), target]
                totals += logprobs.sum(1).tolist()
        return {"log_likelihoods": totals}

    return run


def _network(work, training=False):
    torch.backends.cuda.enable_cudnn_sdp(False)  # it slows the peers as much as it would slow us
    dtype = getattr(torch, work.precision)
    network = AutoModelForCausalLM.from_pretrained(work.model, dtype=dtype, device_map=work.device)
    if training:
        return PeftModel.from_pretrained(network, work.adapter, is_trainable=True)
    return network


def _one_step(work, rows, evenly=False):
    """All rows go into one optimiser step, so that the gradients can be compared."""
    size = work.setting["batch"]
    while evenly and rows % size:
        size -= 1
    return {
        "output_dir": str(work.scratch),
        "per_device_train_batch_size": size,
        "gradient_accumulation_steps": -(-rows // size),
        "num_train_epochs": 1,
        "learning_rate": LEARNING_RATE,
        "use_cpu": work.device == "cpu",
        "bf16": work.precision == "bfloat16",
        "torch_compile": work.setting.get("compiled", False),
        "activation_checkpointing": False,
        "pad_to_multiple_of": None,
        "save_strategy": "no",
        "logging_steps": 1,
        "disable_tqdm": True,
        "report_to": "none",
    }


def _labelled(chat_format, example):
    prompt, target = chat_format.continuation(example.chat, example.reply, ends_turn=True)
    return {"input_ids": [*prompt, *target], "labels": [-100] * len(prompt) + [*target]}


def _merged(rows):
    """Let a row that continues the one before it take over that row's labels."""
    merged = []
    for row in rows:
        if merged and row["input_ids"][: len(merged[-1]["labels"])] == merged[-1]["input_ids"]:
            labels = merged.pop()["labels"]
            row["labels"][: len(labels)] = labels
        merged.append(row)
    return merged


def _text(tokenizer, chat):
    return tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)


def _pad_left(chat_format, rows, device):
    tokenizer = chat_format.tokenizer
    tokenizer.pad_token = tokenizer.eos_token
    inputs = {"input_ids": [list(row) for row in rows]}
    return dict(tokenizer.pad(inputs, padding_side="left", return_tensors="pt").to(device))
