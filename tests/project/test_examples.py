"""The examples in which TRL's own trainers train on our data, and in our game."""

import runpy
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import whentoask
from whentoask.core.layout import EXAMPLES

pytestmark = pytest.mark.slow


def run(monkeypatch, name, *options):
    assert (EXAMPLES / name).read_text().count("\n") < 60
    monkeypatch.setattr(sys, "argv", [name, "--scale", "demo", *map(str, options)])
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def differ(*folders):
    before, after = (load_file(Path(folder, "model.safetensors")) for folder in folders)
    return not all(torch.equal(before[name], after[name]) for name in before)


def test_sft_and_then_grpo_change_the_model_and_are_evaluated(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(monkeypatch, "trl_sft.py", "--model", tiny(), "--steps", 4)
    example = run(monkeypatch, "trl_grpo.py", "--steps", 2)
    assert differ(tiny(), "my-sft") and differ("my-sft", "my-grpo")
    for name in ("my-sft", "my-grpo"):
        rewards = whentoask.load(f"{name}-results").metrics.query("metric == 'reward'")
        assert {name, "optimal"} <= set(rewards["method"])

    # What the trainer is given is the game as the chat template writes it, with its reward.
    tokenizer, game = example["trainer"].processing_class, example["game"]
    row = next(
        row for row in example["prompts"] if " " in row["prompt"][-1]["content"].split(": ")[-1]
    )
    moves = ["Ask: What price?", "Answer: 1."]
    tokens = [
        [*tokenizer.encode(move, add_special_tokens=False), tokenizer.eos_token_id]
        for move in moves
    ]

    class Scripted:
        device, turns = "cpu", iter(tokens)

        def generate(self, inputs, **_):
            return torch.cat([inputs, torch.tensor([next(self.turns)])], dim=1)

    prompt, rest, mask, reward = example["play"](row["prompt"], Scripted(), tokenizer)
    game.reset(options={"id": example["id_of"][row["prompt"][-1]["content"]]})
    chat, earned, *_ = [game.step(move) for move in moves][-1]
    assert (
        tokenizer.decode(prompt + rest)
        == tokenizer.apply_chat_template(chat, tokenize=False).rstrip()
    )
    assert [token for token, own in zip(rest, mask, strict=True) if own] == [*tokens[0], *tokens[1]]
    assert reward == earned
