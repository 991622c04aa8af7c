"""The trainers teach what they should, and a killed run ends where an unbroken one does."""

import json
import math
import multiprocessing
import signal
from statistics import fmean

import pytest
import torch
from helpers.tiny import write_adapter
from helpers.toy_tasks import ANSWER, ASK, ITEMS, Vowels, questions, train, train_until_killed
from safetensors.torch import load_file

from whentoask.core.errors import UserError
from whentoask.models.interface import Sampling
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.training.loop import TrainableModel

SEEN, UNSEEN = ITEMS[:6], ITEMS[6:]


def curve(workspace, name):
    entries = json.loads((workspace.out / "curve.json").read_text())
    return [entry[name] for entry in entries if name in entry]


def tuned(source, *workspaces):
    return source.model_copy(
        update={"tuned": (*source.tuned, *(space.out for space in workspaces))}
    )


@pytest.fixture
def after_sft(tiny, tmp_path):
    return ModelSource(folder=tiny(), tuned=(write_adapter(tiny(), tmp_path),))


@pytest.mark.parametrize(("tuning", "rate"), [("lora", 1e-2), ("full", 5e-3), ("qlora", 1e-2)])
def test_sft_learns_to_ask_exactly_when_the_year_is_missing(tiny, workspace, tuning, rate):
    source, run = ModelSource(folder=tiny()), workspace()
    _, chats, right = zip(*questions(UNSEEN), strict=True)
    assert not {reply.text for reply in LocalModel.load(source).generate(chats, Sampling(12))} & {
        *right
    }
    train("sft", run, source, SEEN, tuning=tuning, learning_rate=rate, epochs=12, groups_per_step=2)
    replies = LocalModel.load(tuned(source, run)).generate(chats, Sampling(12))
    assert [(reply.text, reply.finished) for reply in replies] == [(text, True) for text in right]


@pytest.mark.parametrize(("first", "then"), [("lora", "lora"), ("full", "lora"), ("full", "full")])
def test_dpo_starts_at_ln_2_from_the_sft_model_and_learns_the_preference(
    tiny, workspace, first, then
):
    base, sft, dpo = ModelSource(folder=tiny()), workspace(), workspace()
    train("sft", sft, base, SEEN, tuning=first, learning_rate=1e-3)
    settings = {"tuning": then, "learning_rate": 3e-3, "epochs": 8, "groups_per_step": 2}
    train("dpo", dpo, tuned(base, sft), SEEN, likelihood_weight=0, **settings)
    losses = curve(dpo, "loss")
    assert losses[0] == pytest.approx(math.log(2), abs=1e-5)
    assert losses[-1] < 0.3

    model = LocalModel.load(tuned(base, sft, dpo))
    for _, chat, right in questions(UNSEEN):
        ask, answer = map(sum, model.score([chat, chat], [ASK, ANSWER]))
        assert (ASK if ask > answer else ANSWER) == right


@pytest.mark.slow
def test_grpo_raises_the_reward_of_a_game_of_two_turns(after_sft, workspace):
    run = workspace()
    train("grpo", run, after_sft, learning_rate=1e-2, epochs=10, rollouts=16)
    rewards = curve(run, "reward")
    assert fmean(rewards[-5:]) > fmean(rewards[:5]) + 0.3
    assert curve(run, "kl")[0] == pytest.approx(0, abs=1e-8)  # the reference is the SFT model
    assert curve(run, "kl")[-1] > 0.01
    assert set(curve(run, "turns")) == {2}
    assert curve(run, "frac_reward_zero_std")[0] == 0


class SignalAt(Vowels):
    """Rollouts earn different rewards in these steps, and the same in all others."""

    def __init__(self, *steps):
        self.steps, self.current = steps, 0

    def rewards(self, states):
        self.current += 1
        return [at % 2 * (self.current in self.steps) for at in range(len(states))]


@pytest.mark.parametrize(("signal", "last"), [((1,), 3), ((4, 6), 8)])
def test_grpo_that_has_converged_stops_and_saves_its_model(after_sft, workspace, signal, last):
    settings = {"learning_rate": 1e-2, "warmup": 0, "epochs": 5, "patience": 2, "rollouts": 2}
    found = train("grpo", run := workspace(), after_sft, game=SignalAt(*signal), **settings)
    assert found["converged_at_step"] == found["steps"] == len(curve(run, "loss")) == last
    before, after = (
        LocalModel.load(source).score([next(questions(SEEN))[1]], [ASK])
        for source in (after_sft, tuned(after_sft, run))
    )
    assert after[0] != pytest.approx(before[0], abs=1e-3)


def test_grpo_that_never_has_any_signal_fails(after_sft, workspace):
    with pytest.raises(UserError, match="nothing to learn from"):
        train("grpo", workspace(), after_sft, game=SignalAt(), learning_rate=1e-2, patience=3)


def test_a_qlora_adapter_stays_in_float32_under_mixed_precision(tiny, workspace, monkeypatch):
    usual, run = TrainableModel.arguments, workspace()
    monkeypatch.setattr(TrainableModel, "arguments", lambda *given: usual(*given) | {"bf16": True})
    train("sft", run, ModelSource(folder=tiny()), ITEMS[:2], tuning="qlora", learning_rate=1e-5)
    weights = load_file(run.out / "adapter_model.safetensors")
    assert {tensor.dtype for tensor in weights.values()} == {torch.float32}


def test_a_diverged_run_is_an_error_and_not_a_result(tiny, workspace):
    with pytest.raises(UserError, match="diverged"):
        train("sft", workspace(), ModelSource(folder=tiny()), learning_rate=1e30)


@pytest.mark.parametrize(
    ("method", "tuning"), [("sft", "lora"), ("sft", "full"), ("dpo", "lora"), ("grpo", "lora")]
)
@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(tiny, after_sft, workspace, method, tuning):
    source = ModelSource(folder=tiny()) if method == "sft" else after_sft
    settings = {"tuning": tuning, "learning_rate": 3e-3, "epochs": 3, "groups_per_step": 2}
    settings |= {"scored": True}
    unbroken, killed = workspace(), workspace()
    train(method, unbroken, source, **settings)

    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        [f"whentoask.training.{name}" for name in ("sft", "dpo", "grpo")]
    )
    # In the middle of the second epoch.
    process = processes.Process(
        None, train_until_killed, None, (7, method, killed, source), settings
    )
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert train(method, killed, source, **settings)["resumed"]

    ours, theirs = (
        list(map(load_file, sorted(run.scratch.glob("snapshots/*/*.safetensors"))))
        + list(map(load_file, run.out.glob("*.safetensors")))
        for run in (killed, unbroken)
    )
    assert len(ours) == 5 + 1
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    for name in ("loss", "development_score"):
        assert curve(killed, name) == curve(unbroken, name)
