"""However small the KV cache, a reply is the one that its prompt gets alone."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whentoask.models import counters
from whentoask.models.interface import Sampling, say
from whentoask.models.local import cache, decoding
from whentoask.models.local.engine import Engine
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource

prompts = st.lists(
    st.lists(st.integers(10, 12), min_size=1, max_size=9).map(tuple), min_size=1, max_size=8
)


@pytest.fixture(scope="module")
def stock(tiny):
    return ending_often(LocalModel.load(ModelSource(folder=tiny("mistral"), share_prefixes=False)))


@pytest.fixture(scope="module")
def network(tiny):
    return LocalModel.load(ModelSource(folder=tiny("mistral"))).network


def ending_often(model):
    model.format.stops |= set(range(300, 380))
    return model


def drawn(count, length, seed=0):
    draw = random.Random(seed)
    return [tuple(draw.choices(range(10, 200), k=length)) for _ in range(count)]


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.lists(prompts, min_size=1, max_size=3), st.integers(1, 40), st.integers(1, 12), st.data())
def test_any_calls_in_any_cache_give_the_stock_replies(stock, network, calls, slots, budget, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalModel, "cache_budget", slots)
        patch.setattr(decoding, "SPARE_SLOTS", 0)  # so that replies have to wait
        patch.setattr(cache, "MOST_KEPT", data.draw(st.sampled_from([2, 99])))
        model, said = LocalModel(network, stock.format, budget), []
        for call in calls:
            call = call + said[::2]
            ours, theirs = (one.generate_tokens(call, Sampling(7, 1)) for one in (model, stock))
            for reply, expected in zip(ours, theirs, strict=True):
                assert reply.tokens == expected.tokens
                assert reply.logprobs == pytest.approx(expected.logprobs, abs=1e-4)
            said = [(*prompt, *reply.tokens) for prompt, reply in zip(call, ours, strict=True)]
            assert model._engine.cache.unpinned == len(model._engine.cache)


def counted(model, prompts, sampling):
    with counters.counting() as done:
        replies = model.generate_tokens(prompts, sampling)
    return done, replies


def test_a_reply_takes_only_the_slots_that_it_writes(stock, network, monkeypatch):
    """Room for the cap of 200 would let one reply run at a time."""
    monkeypatch.setattr(LocalModel, "cache_budget", 400)
    done, replies = counted(LocalModel(network, stock.format, 999), drawn(12, 5), Sampling(200, 1))
    assert done[counters.STEPS] == max(len(reply.tokens) for reply in replies)


def test_a_waiting_prompt_takes_the_place_of_one_that_has_ended(stock, network, monkeypatch):
    monkeypatch.setattr(LocalModel, "_most_rows", lambda *_: 4)
    done, _ = counted(LocalModel(network, stock.format, 999), drawn(60, 5), Sampling(40, 1))
    assert 3.3 < done[counters.WRITTEN] / done[counters.STEPS] <= 4


def test_an_episode_keeps_its_history_while_another_role_speaks(stock, network):
    model = LocalModel(network, stock.format, 999)
    histories = [drawn(4, 50, seed) for seed in (1, 2)]  # of agents, and of their users
    for turn in range(3):
        for role, own in enumerate(histories):
            done, replies = counted(model, own, Sampling(4))
            read = done[counters.ENCODED] - done[counters.WRITTEN] + len(own)
            assert read <= len(own) * (3 if turn else 50)  # a reply's last token, and two new ones
            histories[role] = [(*a, *b.tokens, 7, 8) for a, b in zip(own, replies, strict=True)]


def test_as_much_history_as_fits_is_used_again(stock, network, monkeypatch):
    monkeypatch.setattr(LocalModel, "cache_budget", 320)
    model = LocalModel(network, stock.format, 999)
    read = [counted(model, drawn(10, 50), Sampling(1))[0][counters.ENCODED] for _ in range(3)]
    assert read == [500, 4 * 50 + 6, 4 * 50 + 6]


def test_a_call_that_is_broken_off_leaves_no_unwritten_slot_to_the_next(
    stock, network, monkeypatch
):
    model, chats = LocalModel(network, stock.format, 999), [[say("user", "How much?")]]
    model.generate([[say("user", "When?")]], Sampling(2))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Engine, "last_logits", lambda *_: 1 / 0)
        model.generate(chats, Sampling(2))
    (ours,), (theirs,) = (one.generate(chats, Sampling(2)) for one in (model, stock))
    assert ours.logprobs == pytest.approx(theirs.logprobs, abs=1e-4)
