"""Episodes in a shop with one customer, one product and one order."""

import json
import math
from copy import deepcopy
from functools import reduce
from inspect import signature

import pytest
from helpers.trials import pass_hat_k

from whentoask.benchmarks.taubench.simulator import airline
from whentoask.benchmarks.taubench.simulator.domains import read_folder
from whentoask.benchmarks.taubench.simulator.episode import STOP, TRANSFER, TaskEpisode
from whentoask.benchmarks.taubench.simulator.tools import Database, call
from whentoask.core.errors import UserError
from whentoask.studies.infogain import replay

CARD = "gift_card_1"
CANCEL = {"order_id": "#1", "reason": "no longer needed"}
SWAP = {"order_id": "#1", "item_ids": ["red"], "new_item_ids": ["blue"], "payment_method_id": CARD}
TABLES = {
    "users": {
        "ada": {
            "name": {"first_name": "Ada", "last_name": "Quill"},
            "address": {"zip": "00001"},
            "email": "ada@example.com",
            "payment_methods": {CARD: {"source": "gift_card", "balance": 5}},
        }
    },
    "products": {
        "kite": {
            "name": "Kite",
            "product_id": "kite",
            "variants": {"blue": {"options": {"tail": "long"}, "available": True, "price": 1203}},
        }
    },
    "orders": {
        "#1": {
            "user_id": "ada",
            "items": [{"product_id": "kite", "item_id": "red", "price": 1200}],
            "status": "pending",
            "payment_history": [
                {"transaction_type": "payment", "amount": 1200, "payment_method_id": CARD}
            ],
        }
    },
}
TASK = {
    "user_id": "ada",
    "instruction": "Cancel the kite, and ask what you get back.",
    "actions": [{"name": "cancel_pending_order", "kwargs": CANCEL}],
    "outputs": ["1200", "Gift card"],
}
TOLD = "Your GIFT CARD gets $1,200."


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "retail").mkdir()
    for name, content in (TABLES | {"tasks_test": [TASK]}).items():
        (tmp_path / f"retail/{name}.json").write_text(json.dumps(content))
    return tmp_path


@pytest.fixture
def start(folder):
    """Gives a new episode in the same domain each time that it is called."""
    domain, (task,) = read_folder(folder, "retail")
    return lambda **options: TaskEpisode(domain, task, **options)


@pytest.mark.parametrize(
    ("cancels", "message", "reply", "reward"),
    [
        (True, TOLD, f"Thanks. {STOP}", 1),
        (False, TOLD, STOP, 0),
        (True, "You get $1,200.", STOP, 0),
        (True, TOLD, STOP.lower(), 0),
        (True, TOLD + STOP, "Thanks.", 0),
    ],
)
def test_the_reward_needs_the_state_the_outputs_and_an_end(start, cancels, message, reply, reward):
    episode = start()
    if cancels:
        episode.call("cancel_pending_order", CANCEL)
    episode.respond(message, reply)
    assert episode.reward() == reward


@pytest.mark.parametrize(
    ("last_step", "end", "reward"),
    [
        (lambda episode: episode.respond("Bye.", STOP), "stop", 1),
        (lambda episode: episode.call(TRANSFER, {"wrong": "argument"}), "transfer", 1),
        (lambda episode: episode.call("think", {"thought": ""}), "limit", 0),
        (TaskEpisode.crash, "crash", 0),
    ],
)
def test_the_ways_to_end_on_the_last_step_allowed(start, last_step, end, reward):
    episode = start(max_steps=3)
    episode.call("cancel_pending_order", CANCEL)
    episode.respond(TOLD, "Thanks.")
    last_step(episode)
    assert (episode.end, episode.reward()) == (end, reward)
    with pytest.raises(RuntimeError, match="already ended"):
        episode.call("think", {"thought": ""})


def test_episodes_do_not_leak_into_each_other(start):
    first, second = start(), start()
    first.call("cancel_pending_order", CANCEL)
    second.call("modify_pending_order_items", SWAP)
    users = [episode.db["users"]["ada"] for episode in (first, second, start())]
    assert [user["payment_methods"][CARD]["balance"] for user in users] == [1205, 2, 5]
    assert first.domain.tables == TABLES


def test_a_record_is_shared_until_it_is_edited():
    users = Database(TABLES)["users"]
    assert users["ada"] is TABLES["users"]["ada"]
    assert users.edit("ada") is users["ada"] is not TABLES["users"]["ada"]


def test_the_hash_ignores_the_order_of_keys_but_not_the_types_of_numbers():
    db = Database({"prices": {"kite": {"old": 1, "new": 2}}})
    untouched = db.hash()
    db["prices"].put("kite", {"new": 2, "old": 1})
    assert db.hash() == untouched
    db["prices"].edit("kite")["old"] = 1.0
    assert db.hash() != untouched


def test_a_tool_never_alters_the_arguments_of_an_earlier_call():
    user = {"payment_methods": {"visa": {"source": "credit_card"}}, "reservations": []}
    db = Database({"users": {"ada": user}, "flights": {}, "reservations": {}})
    booking = dict.fromkeys([*signature(airline.book_reservation).parameters][1:], "") | {
        "user_id": "ada",
        "nonfree_baggages": 1,
        "payment_methods": [{"payment_id": "visa", "amount": 50}],
    }
    before = deepcopy(booking)
    call(airline.TOOLS, db, "book_reservation", booking)
    cancelled = call(airline.TOOLS, db, "cancel_reservation", {"reservation_id": "HATHAT"})
    assert [row["amount"] for row in json.loads(cancelled)["payment_history"]] == [50, -50]
    assert booking == before


DEEP = reduce(lambda inner, _: [inner], range(2000), [])
ODD = [None, True, -1, 10**5000, float("nan"), "", "\ud800", [], [[]], {"a": {}}, DEEP]


def test_no_argument_can_crash_an_episode(start):
    valid = CANCEL | SWAP | {"user_id": "ada"}
    for name, tool in start().domain.tools.items():
        arguments = {key: valid.get(key, "1") for key in [*signature(tool).parameters][1:]}
        for key in [*arguments, "db", "extra"]:
            for value in ODD:
                episode = start()
                assert isinstance(episode.call(name, arguments | {key: value}), str)
                assert episode.end != "crash"
                episode.db.hash()


def test_what_the_agent_reads_after_a_bad_call(start):
    episode = start()
    assert episode.call("fly", {}) == "Unknown action fly"
    assert episode.call("get_order_details", {"order_id": "1"}) == "Error: order not found"
    assert episode.call("get_order_details", {}).startswith("Error: ")
    assert episode.call("get_order_details", ["#1"]).startswith("Error: ")
    assert episode.call("cancel_pending_order", CANCEL | {"reason": ""}) == "Error: invalid reason"
    assert (episode.end, episode.db.changes()) == (None, {})


def test_a_replay_stops_where_the_episode_ends(folder):
    goodbye = {"name": "respond", "kwargs": {"content": TOLD}, "user_reply": STOP}
    in_time = replay(folder, "retail", 0, [*TASK["actions"], goodbye])
    assert (in_time.reward, in_time.changed) == (1, {"orders": ["#1"], "users": ["ada"]})
    too_late = replay(str(folder), "retail", 0, [goodbye, *TASK["actions"]])
    assert (too_late.reward, too_late.changed, too_late.observations) == (0, {}, [STOP])


@pytest.mark.parametrize(
    ("domain", "task", "steps", "complaint"),
    [
        ("retial", 0, [], "Did you mean 'retail'"),
        ("airline", 0, [], r"Cannot read .*flights\.json"),
        ("retail", -1, [], "no retail task -1"),
        ("retail", 0, [{"name": "think"}], r"steps\.0\.kwargs"),
        ("retail", 0, [{"name": "respond", "kwargs": {}}], r"steps\.0: .*content"),
    ],
)
def test_a_replay_says_what_is_wrong_with_its_input(folder, domain, task, steps, complaint):
    with pytest.raises(UserError, match=complaint):
        replay(folder, domain, task, steps)


def test_pass_hat_k_is_the_chance_that_k_trials_all_succeed():
    rewards = [[1, 1, 1], [1.0, 0.0, 1.0], [0, 0, 1]]
    expected = [(1 + 2 / 3 + 1 / 3) / 3, (1 + 1 / 3) / 3, 1 / 3]
    assert [pass_hat_k(rewards, k) for k in (1, 2, 3)] == pytest.approx(expected)
    assert math.isnan(pass_hat_k(rewards, 4))
