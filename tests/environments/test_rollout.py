"""One loop plays every environment, and all who play one end an episode by the same rule."""

import json

import pytest
from helpers.toy_tasks import Said, Vowels

from whentoask.benchmarks.items.environment import ItemEnv
from whentoask.core.files import write_records
from whentoask.data.records import Clarification, Item
from whentoask.environments.rollout import rollout
from whentoask.methods.critics import ActorCriticTraining, CriticTraining, Proposals, archer, bace
from whentoask.models.interface import say
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource


def item(name, reply):
    clarification = Clarification(question="Which day?", reply=reply)
    texts = {"question": "When?", "self_contained": "When on Monday?", "context": ""}
    return Item(id=name, group=name, clarification=clarification, answers=["5"], **texts)


@pytest.mark.parametrize(("max_turns", "batches"), [(None, [2, 1]), (1, [2])])
def test_each_turn_is_one_batch_of_the_episodes_that_go_on(max_turns, batches):
    chat, sizes = [say("user", "Go.")], []
    starts = [Said("begun", chat, ("x",)), Said("over", chat, ("x", "x")), Said("new", chat)]

    def policy(states, chats):
        sizes.append(len(states))
        return [(state.group, len(chat)) for state, chat in zip(states, chats, strict=True)]

    trajectories = rollout(Vowels(), policy, starts, max_turns)
    assert sizes == batches
    assert [[(step.action, step.info) for step in steps] for steps in trajectories] == [
        [("begun", 3)],
        [],
        [("new", 1), ("new", 3)][:max_turns],
    ]
    assert trajectories[2][0].state is starts[2]
    assert trajectories[2][-1].after.actions == ("new", "new")[:max_turns]


def test_a_question_without_a_reply_ends_the_episode(tmp_path):
    write_records(tmp_path / "items.jsonl", [item("replied", "Monday"), item("silent", None)])
    environment = ItemEnv()

    def policy(states, _):
        return [("Answer: 5" if state.actions else "Clarify: Which day?", None) for state in states]

    trajectories = rollout(environment, policy, environment.starts(tmp_path / "items.jsonl", None))
    assert list(map(len, trajectories)) == [2, 1]
    assert trajectories[0][1].chat[-1] == say("user", "Monday")
    assert environment.rewards([steps[-1].after for steps in trajectories]) == [1, 1]


@pytest.mark.parametrize("method", [archer, bace])
def test_the_critics_end_it_there_too(method, tiny, workspace, tmp_path, monkeypatch):
    write_records(tmp_path / "items.jsonl", [item("silent", None)])
    short = {"rounds": 1, "steps_per_round": 1, "explore": 1}
    settings = CriticTraining(warm_epochs=1, **short)
    if method is archer:
        settings = ActorCriticTraining(learning_rate=1e-3, episodes_per_round=8, **short)
    read, embed = [], LocalModel.embed
    monkeypatch.setattr(
        LocalModel, "embed", lambda model, chats: read.extend(chats) or embed(model, chats)
    )
    space, model, proposals = workspace(), ModelSource(folder=tiny()), Proposals(max_new_tokens=2)
    items, cache = tmp_path / "items.jsonl", tmp_path / "cache"
    method.train(space, model, proposals, 0, cache, items, None, settings, ItemEnv())
    assert any(chat[-1]["content"].startswith("Clarify:") for chat in read)
    assert {len(chat) for chat in read} == {3}  # the instruction, the request and one action
    assert len(json.loads((space.out / "curve.json").read_text())) == 1
