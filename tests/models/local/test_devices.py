"""Every trainer, critic and kind of inference runs in a GPU's number types, with no stray tensor.

The CPU plays the GPU. A tensor that our code makes without naming a device goes to `meta`, as it
would go to the CPU beside a real GPU, so it raises where it meets the others.
"""

import sys
from pathlib import Path

import pytest
import torch
from helpers.paged import stand_in_for_flash
from helpers.shop import episode
from helpers.tiny import conversations, write_adapter, write_tiny_vision_model
from helpers.toy_tasks import ITEMS, train
from PIL import Image
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors
from torch.utils._pytree import tree_leaves

from whentoask.benchmarks.simmc.environment import ReferenceGame
from whentoask.benchmarks.simmc.game import PromptConfig, RewardConfig
from whentoask.benchmarks.simmc.methods import predict_with_critic
from whentoask.benchmarks.taubench import dapo
from whentoask.benchmarks.taubench.data import DialogueContext
from whentoask.core.files import write_records
from whentoask.core.layout import PACKAGE
from whentoask.methods.critics import ActorCriticTraining, CriticTraining, Proposals, archer, bace
from whentoask.models import architecture as memory
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling, say
from whentoask.models.source import PRECISION, ModelSource
from whentoask.training.settings import GRPOTrainingConfig

CHATS, REPLIES = map(list, zip(*conversations()[:5], strict=True))


class Strays(TorchFunctionMode):
    """With a `slip`, the code whose name starts so forgets every device that it names."""

    def __init__(self, slip=None):
        super().__init__()
        self.slip, self.types, self.has_strays = slip, set(), False

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, code = dict(options or {}), sys._getframe(1).f_code
        if self.has_strays:  # some of torch's kernels would read a meta tensor as noise
            given = [value for value in tree_leaves(arguments) if torch.is_tensor(value)]
            if len({tensor.is_meta for tensor in given}) > 1:
                raise RuntimeError(f"A tensor on meta meets others in {function}.")
        if function is torch.nn.functional.linear:
            result = function(*arguments, **options)
            self.types.add(result.dtype)
            return result
        if function in _device_constructors() and code.co_filename.startswith(str(PACKAGE)):
            keeps_its_device = function is torch.as_tensor and torch.is_tensor(arguments[0])
            name = f"{Path(code.co_filename).stem}.{code.co_qualname}"
            forgotten = self.slip and name.startswith(self.slip)
            if not keeps_its_device and (forgotten or options.get("device") is None):
                options["device"], self.has_strays = "meta", True
        return function(*arguments, **options)


@pytest.fixture(autouse=True)
def like_a_gpu(monkeypatch):
    monkeypatch.setattr("whentoask.models.local.loading.pack", lambda _: None)
    monkeypatch.setattr("whentoask.training.loop.pack_bases", lambda _: None)
    monkeypatch.setitem(PRECISION, "cpu", "bfloat16")
    monkeypatch.setattr("whentoask.models.local.cpu.prepare", lambda: None)


@pytest.fixture(scope="module")
def source(tiny, tmp_path_factory):
    """Its passes are so small that layers are recomputed."""
    adapter = write_adapter(tiny(), tmp_path_factory.mktemp("adapter"))
    return ModelSource(folder=tiny(), tuned=(adapter,), tokens_per_pass=24)


def infer(source):
    model = connect(source)
    for scores_from_a_cache in (False, True):
        if scores_from_a_cache:
            model.generate(CHATS, Sampling(3))
            model.generate(CHATS, Sampling(3, temperature=1))
        assert all(value < 0 for row in model.score(CHATS, REPLIES) for value in row)
        assert min(model.reply_entropies(CHATS, REPLIES) + model.text_entropies(REPLIES)) > 0
        assert model.embed(CHATS).numpy().any()


@pytest.mark.parametrize("shares", [True, False])
def test_inference(source, shares):
    with Strays() as strays:
        infer(source.model_copy(update={"share_prefixes": shares}))
    assert strays.types == {torch.bfloat16}


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("sft", {"tuning": "qlora"}),
        ("sft", {"tuning": "full"}),
        ("dpo", {}),
        ("grpo", {"rollouts": 2, "updates_per_batch": 2}),
    ],
)
def test_trainers(source, workspace, monkeypatch, method, settings):
    monkeypatch.setattr(memory, "LOGIT_BYTES", 1e5)  # so that the loss is taken in parts
    start = source.model_copy(update={"tuned": ()}) if method == "sft" else source
    with Strays() as strays, stand_in_for_flash():
        assert train(method, workspace(), start, ITEMS[:1], learning_rate=1e-3, **settings)["steps"]
    assert strays.types == {torch.bfloat16}


def test_dapo_with_its_scorer_and_user(source, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(dapo.reward, "question_in", lambda said: f"{said}?")
    monkeypatch.setattr("whentoask.benchmarks.taubench.reward.ANSWER_TOKENS", 2)
    context = DialogueContext(id="a", task="a", dialogue="User: Hello.", goal="You want a lamp.")
    write_records(contexts := tmp_path / "contexts.jsonl", [context])
    settings = GRPOTrainingConfig(
        learning_rate=1e-3, rollouts=2, max_new_tokens=2, token_level=True
    )
    with Strays():
        found = dapo.train(
            workspace(), source, "infogain", contexts, None, source, None, settings, 0
        )
    assert found["steps"] == 1


def test_critics(source, workspace, tmp_path):
    write_records(file := tmp_path / "episodes.jsonl", [episode("ab")])
    stakes, view = (
        RewardConfig(max_questions=1),
        PromptConfig(history=0, described=0, instruction="Choose."),
    )
    common = {"model": source, "proposals": Proposals(samples=1, max_new_tokens=2), "seed": 0}
    common |= {"cache": tmp_path / "cache", "episodes": file}
    game = ReferenceGame(stakes=stakes, view=view)
    short = {"rounds": 1, "episodes_per_round": 1, "steps_per_round": 1}
    actor = ActorCriticTraining(learning_rate=1e-3, warm_rounds=0, max_new_tokens=2, **short)
    critic = CriticTraining(warm_epochs=1, **short)
    with Strays():
        archer.train(workspace(), settings=actor, at_most=None, environment=game, **common)
        bace.train(space := workspace(), settings=critic, at_most=None, environment=game, **common)
        chosen = {"actor": None, "critic": space.out, "rules": stakes.rules, "view": view}
        chosen["max_new_tokens"] = 2
        assert predict_with_critic(workspace(), episodes_per_batch=1, **chosen, **common)[
            "episodes"
        ]


def look(tiny, folder, architecture="qwen2_5_vl", slip=None):
    write_tiny_vision_model(folder, architecture, tiny())
    Image.new("RGB", (56, 56), "red").save(folder / "red.png")
    chats = [[say("user", "Which?") | {"image": str(folder / "red.png")}]] * 2
    with Strays(slip) as strays:
        model = connect(ModelSource(folder=folder, vision={}, image_cache=folder / "cache"))
        model.generate(chats, Sampling(3, temperature=1))
        assert all(value < 0 for row in model.score(chats, ["no rent"] * 2) for value in row)
    assert strays.types == {torch.bfloat16}


@pytest.mark.parametrize("architecture", ["idefics3", "qwen2_5_vl"])
def test_vision(tiny, tmp_path, architecture):
    look(tiny, tmp_path, architecture)


@pytest.mark.parametrize(
    "slip",
    [
        "kernels.encode",
        "attention.Inputs",
        "blocks",
        "decoding.choose",
        "stock",
        "vision",
    ],
)
def test_a_slip_is_caught(source, tiny, tmp_path, slip):
    with pytest.raises((RuntimeError, NotImplementedError), match=r"(?i)meta"):
        if slip == "vision":
            look(tiny, tmp_path, slip=slip)
        else:
            with Strays(slip):
                infer(source.model_copy(update={"share_prefixes": slip != "stock"}))
