"""A training keeps its best snapshot, and one that collapses keeps its start."""

import json
import weakref

import pytest
import torch
from helpers.tiny import taught
from helpers.toy_tasks import ANSWER, ITEMS, PreemptedError, Years, questions, train
from safetensors.torch import load_file

from whentoask.analysis.decisions import NEVER_ASKS
from whentoask.benchmarks.items.environment import ItemEnv
from whentoask.benchmarks.taubench import dapo, reward
from whentoask.benchmarks.taubench.data import DialogueContext
from whentoask.core.files import write_records
from whentoask.data.records import Clarification, Item
from whentoask.environments.qa import benchmark as qa
from whentoask.environments.qa.environment import QAPolicy
from whentoask.methods.critics import (
    ActorCriticTraining,
    CriticTraining,
    Proposals,
    archer,
    bace,
    policy,
)
from whentoask.models.interface import Sampling, say
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.training import loop
from whentoask.training.settings import GRPOTrainingConfig
from whentoask.training.snapshots import Development, Snapshots, Standing, best_step

FEW = ITEMS[:2]
_, CHATS, RIGHT = map(list, zip(*questions(FEW), strict=True))
RUINOUS = {"learning_rate": 3, "snapshots": 2}
LEARNING = {"learning_rate": 1e-2, "epochs": 12, "groups_per_step": 2}

ENVIRONMENT = ItemEnv(prompts={"may_ask": "Help."})
SPOKEN = {"context": "", "self_contained": "Rent in 2019?", "answers": ["12"]}
WHEN = Clarification(question="year?", reply="2019")
RENTS = [
    Item(id="vague", group="vague", question="Rent?", clarification=WHEN, **SPOKEN),
    Item(id="clear", group="clear", question="Rent in 2019?", **SPOKEN),
]
CONTEXT = DialogueContext(id="a", task="a", dialogue="User: Hi.", goal="Return order #W0000001.")
QUESTION = reward.asking("Which order is it?")
CLARIFY, HELLO = say("system", "Ask."), say("user", CONTEXT.dialogue)


@pytest.fixture(scope="module")
def skilled(tiny, tmp_path_factory):
    """A model that does the right thing in each of these tests' environments."""
    lessons = [(one.chat, one.reply) for one in ENVIRONMENT.demonstrations(RENTS)]
    lessons += [*zip(CHATS, RIGHT, strict=True), ([CLARIFY, HELLO], QUESTION)]
    return ModelSource(folder=taught(tiny(), tmp_path_factory.mktemp("skilled"), lessons, 70))


def after(source, space):
    return source.model_copy(update={"tuned": (*source.tuned, space.out)})


def curve(space, name):
    entries = json.loads((space.out / "curve.json").read_text())
    return {entry["step"]: entry[name] for entry in entries if name in entry}


def weights(folder):
    return load_file(next(folder.glob("*model.safetensors")))


def assert_kept_its_start(found, space, caplog):
    scores = curve(space, "development_score")
    assert scores[found["last_step"]] < scores[0] - 0.2
    assert found["kept_step"] == 0
    assert found["development_when_kept"] == found["development_at_start"] == scores[0]
    assert "Training did not help, so its start is kept" in caplog.text


def assert_speaks_alike(source, space, chats):
    before, now = (
        LocalModel.load(one).generate(chats, Sampling(12)) for one in (source, after(source, space))
    )
    assert now == before


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("sft", {}),
        ("sft", {"tuning": "full"}),
        ("dpo", {}),
        ("grpo", {"temperature": 3, "rollouts": 8}),
    ],
)
def test_a_collapse_keeps_the_start(skilled, workspace, caplog, method, settings):
    space = workspace()
    found = train(
        method, space, skilled, FEW, scored=True, epochs=2, warmup=0, **RUINOUS | settings
    )
    assert_kept_its_start(found, space, caplog)
    assert found["development_at_start"] == 1
    assert_speaks_alike(skilled, space, CHATS)


def test_dapo_that_collapses_keeps_its_start(skilled, workspace, tmp_path, caplog, monkeypatch):
    """Its snapshots' questions are all read by one model, which is the one that it started from."""
    readers, gain = [], reward.information_gain

    def for_any_question(scorer, exchanges):
        readers.append(scorer)
        pairs = zip(exchanges, gain(scorer, exchanges), strict=True)
        return [bool(one.question) + 0.01 * value + at % 2 for at, (one, value) in enumerate(pairs)]

    monkeypatch.setattr(reward, "information_gain", for_any_question)
    monkeypatch.setattr(reward, "CLARIFIER", CLARIFY["content"])
    write_records(contexts := tmp_path / "contexts.jsonl", [CONTEXT])
    fold = Development(environment=None, records=contexts, max_new_tokens=48, balanced=False)
    options = {"rollouts": 4, "max_new_tokens": 4, "temperature": 3, "token_level": True}
    settings, space = GRPOTrainingConfig(epochs=2, warmup=0, **options, **RUINOUS), workspace()
    found = dapo.train(space, skilled, "infogain", contexts, None, None, None, settings, 0, fold)
    assert_kept_its_start(found, space, caplog)
    assert_speaks_alike(skilled, space, [[CLARIFY, HELLO]])
    assert readers[-1] is readers[-2] is readers[-3] is not readers[0]


@pytest.fixture
def rents(tmp_path):
    write_records(file := tmp_path / "items.jsonl", RENTS)
    fold = {"environment": ENVIRONMENT.packed, "max_new_tokens": 12, "balanced": True}
    return Development(records=file, **fold)


def train_a_critic(method, space, source, settings, fold):
    proposals, cache = Proposals(samples=1, max_new_tokens=8), space.scratch / "cache"
    episodes = fold.records, None, settings, ENVIRONMENT
    return method.train(space, source, proposals, 0, cache, *episodes, fold), proposals


def test_archer_that_collapses_keeps_its_start(skilled, workspace, rents, caplog):
    short = {"rounds": 3, "warm_rounds": 1, "episodes_per_round": 4, "steps_per_round": 2}
    short |= {"temperature": 3}
    settings, space = ActorCriticTraining(max_new_tokens=8, **short, **RUINOUS), workspace()
    found, _ = train_a_critic(archer, space, skilled, settings, rents)
    assert_kept_its_start(found, space, caplog)
    assert list(curve(space, "development_score")) == [0, 2, 3]  # none while the actor waits
    assert_speaks_alike(skilled, space, CHATS)


def test_bace_that_collapses_plays_as_the_sft_model(skilled, workspace, rents, caplog):
    short = {"rounds": 2, "warm_epochs": 1, "episodes_per_round": 2, "steps_per_round": 5}
    settings, space = CriticTraining(**short, **RUINOUS), workspace()
    found, proposals = train_a_critic(bace, space, skilled, settings, rents)
    assert_kept_its_start(found, space, caplog)

    alone, chosen = workspace(), workspace()
    common = {"environment": ENVIRONMENT, "policy": QAPolicy(), "model": skilled, "user": None}
    common |= {"sets": {"test": rents.records}, "max_new_tokens": 12, "batch": 2, "at_most": None}
    qa.predict(alone, **common)
    critic = {"actor": None, "critic": space.out, "proposals": proposals, "seed": 0}
    policy.predict(chosen, cache=space.scratch / "cache", **critic, **common)
    assert (chosen.out / "test.jsonl").read_text() == (alone.out / "test.jsonl").read_text()


def test_the_kept_weights_are_those_of_the_best_step(tiny, workspace, monkeypatch):
    """The fold prefers the second of four, and the weights are taken from the trainer itself."""
    held, on_step_end = {}, loop._Keep.on_step_end

    def note(self, args, state, control, **named):
        on_step_end(self, args, state, control, **named)
        parameters = self.policy.network.state_dict()
        held[state.global_step] = {name: one.clone() for name, one in parameters.items()}

    scores = iter([0.2, 0.3, 0.9, 0.5, 0.8])
    monkeypatch.setattr(loop._Keep, "on_step_end", note)
    monkeypatch.setattr(Years, "rewards", lambda _, states: [next(scores)] * len(states))
    monkeypatch.setattr("whentoask.training.snapshots.collapse_of", lambda *_: "")
    settings, space = {"tuning": "full", "learning_rate": 1e-3, "epochs": 4}, workspace()
    found = train("sft", space, ModelSource(folder=tiny()), FEW, scored=True, **settings)
    assert (found["kept_step"], found["last_step"]) == (4, 8)
    assert curve(space, "development_score") == {0: 0.2, 2: 0.3, 4: 0.9, 6: 0.5, 8: 0.8}
    torch.testing.assert_close(weights(space.out), held[4], atol=0, rtol=0)
    assert not torch.equal(held[4]["lm_head.weight"], held[8]["lm_head.weight"])


def test_the_score_is_that_of_the_kept_model(tiny, workspace, caplog):
    source, space = ModelSource(folder=tiny()), workspace()
    found = train("sft", space, source, FEW, scored=True, **LEARNING)
    replies = LocalModel.load(after(source, space)).generate(CHATS, Sampling(12))
    shares = [
        sum(a == b for a, b in zip(reply.text, right, strict=False)) / len(right)
        for reply, right in zip(replies, RIGHT, strict=True)
    ]
    assert found["development_when_kept"] == pytest.approx(sum(shares) / 4)
    assert found["development_when_kept"] > found["development_at_start"] + 0.2
    assert "did not help" not in caplog.text


@pytest.mark.parametrize("method", ["sft", "dpo", "grpo"])
def test_snapshots_change_nothing_in_the_training(skilled, workspace, monkeypatch, method):
    """And the trainer's network is gone before the first of them is loaded."""
    settings = {"learning_rate": 1e-2, "epochs": 2, "groups_per_step": 1, "lora_dropout": 0.1}
    settings |= {"temperature": 3} if method == "grpo" else {}
    plain, scored = workspace(), workspace()
    assert "kept_step" not in train(method, plain, skilled, FEW, **settings)

    networks, save, load = [], loop.TrainableModel.save, LocalModel.load

    def saving(self, folder):
        networks.append(weakref.ref(self.network))
        save(self, folder)

    def loading(source):
        assert not any(network() for network in networks)
        return load(source)

    monkeypatch.setattr(loop.TrainableModel, "save", saving)
    monkeypatch.setattr(LocalModel, "load", loading)
    train(method, scored, skilled, FEW, scored=True, **settings)
    assert list(curve(scored, "development_score")) == [0, 1, 2, 3, 4]
    assert curve(scored, "loss") == curve(plain, "loss")
    last = weights(scored.scratch / "snapshots/4")
    torch.testing.assert_close(last, weights(plain.out), atol=0, rtol=0)


def test_a_job_that_is_stopped_while_it_scores_goes_on_from_there(tiny, workspace, monkeypatch):
    source, unbroken, stopped = ModelSource(folder=tiny()), workspace(), workspace()
    expected = train("sft", unbroken, source, FEW, scored=True, **LEARNING)
    loaded, load = [], LocalModel.load

    def loading(source):
        loaded.append(source.tuned[-1].name)
        if len(loaded) == 3:
            raise PreemptedError
        return load(source)

    monkeypatch.setattr(LocalModel, "load", loading)
    with pytest.raises(PreemptedError):
        train("sft", stopped, source, FEW, scored=True, **LEARNING)
    monkeypatch.delattr(loop.TrainableModel, "__init__")  # so it cannot train again
    found = train("sft", stopped, source, FEW, scored=True, **LEARNING)
    assert found == expected | {"resumed": True}
    assert loaded == ["0", "3", "6", "6", "9", "12"]
    for name in ("loss", "development_score"):
        assert curve(stopped, name) == curve(unbroken, name)
    torch.testing.assert_close(weights(stopped.out), weights(unbroken.out), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("standings", "best"),
    [
        ([(0.5, ""), (0.5, "")], 0),
        ([(0.5, ""), (0.7, ""), (0.7, "")], 1),
        ([(0.5, ""), (0.9, NEVER_ASKS), (0.6, "")], 2),
        ([(0.5, ""), (0.9, NEVER_ASKS)], 0),
        ([(0.5, NEVER_ASKS), (0.4, ""), (0.6, NEVER_ASKS)], 2),
    ],
)
def test_the_choice_prefers_the_earlier_and_what_has_not_collapsed(standings, best):
    by_step = [Standing(score, 0, collapse) for score, collapse in standings]
    assert best_step(dict(enumerate(by_step))) == best


@pytest.mark.parametrize(("steps", "due"), [(100, [0, 25, 50, 75]), (2, [0, 1]), (1, [0])])
def test_snapshots_are_evenly_spread(workspace, steps, due):
    snapshots = Snapshots(workspace(), 4)
    assert [step for step in range(steps + 1) if snapshots.is_due(step, steps)] == due


@pytest.mark.parametrize(("balanced", "score"), [(True, 0.5), (False, 0.75)])
def test_never_asking_gains_nothing_from_rare_questions(tmp_path, balanced, score):
    write_records(file := tmp_path / "items.jsonl", RENTS + RENTS[1:] * 2)
    fold = {"environment": ENVIRONMENT.packed, "max_new_tokens": 1, "balanced": balanced}
    development = Development(records=file, **fold)

    def answering(states, _):
        return [(ANSWER, None)] * len(states)

    def right_action(episode):
        return episode.questions == episode.should_ask

    assert development.standing(answering, right_action) == (score, 0, NEVER_ASKS)
