"""The reference game: its episodes, rules, beliefs and solvers."""

import json
import zipfile
from collections import Counter
from statistics import fmean

import pytest
from helpers.shop import episode
from hypothesis import given, settings
from hypothesis import strategies as st

from whentoask.benchmarks.simmc import data, environment, solvers
from whentoask.benchmarks.simmc import game as moves
from whentoask.benchmarks.simmc.benchmark import CATALOGUES
from whentoask.benchmarks.simmc.data import Extraction, write_shop
from whentoask.benchmarks.simmc.game import (
    QUESTIONS,
    WARNING,
    Belief,
    GameAction,
    GameEpisode,
    GameState,
    PromptConfig,
    RewardConfig,
    Rules,
    ask_action,
    parse_action,
)
from whentoask.benchmarks.simmc.solvers import reference
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records

quick = settings(max_examples=30, derandomize=True, deadline=None)
shelves = st.text("abc", min_size=1, max_size=5)


@pytest.fixture(scope="module")
def dev(shared):
    folder = shared / "data/simmc"
    files = ("simmc2.1_dials_dstc11_dev.json", "simmc2_scene_jsons_dev_subset.zip")
    return Extraction(*(folder / name for name in files), [folder / name for name in CATALOGUES])


@pytest.fixture
def shop(tmp_path):
    write_shop(tmp_path, range(10))
    return tmp_path / "dialogues.json", tmp_path / "scenes.zip", [tmp_path / n for n in CATALOGUES]


def test_the_real_dev_split_has_the_known_gold_depths(dev):
    asked = [solvers.gold_questions(episode) for episode in dev.episodes]
    depths = Counter(None if episode is None else min(len(episode), 4) for episode in asked)
    assert depths == {0: 608, 1: 246, 2: 74, 3: 18, 4: 3, None: 1}
    assert dev.left_out == {
        "scene_missing": 4 + 10,
        "object_missing": 18,
        "too_few_candidates": 23 + 42,
        "target_filtered_out": 3,
    }


@pytest.mark.slow
def test_the_real_dev_split_has_the_known_bounds(dev):
    ambiguous = [episode for episode in dev.episodes if len(episode.candidates) > 1]
    assert sum(episode.real_referent for episode in ambiguous) == 149
    assert Counter(map(solvers.hindsight_minimum, ambiguous)) == {1: 278, 2: 59, 3: 5}
    worst = Counter(min(solvers.best_worst_case(episode), 4) for episode in ambiguous)
    assert worst == {1: 186, 2: 105, 3: 39, 4: 12}
    best = fmean(solvers.best_play(Belief.uniform(episode), 3, 0.1)[0] for episode in ambiguous)
    assert round(best, 3) == 0.861


def test_furniture_is_played_on_brand_price_and_place(shop):
    lamps = next(episode for episode in Extraction(*shop).episodes if episode.scene == "shop_4")
    assert set(lamps.candidates[0].values) == {"brand", "price"}
    assert GameState.of(lamps, Rules(), [ask_action("size")]).exchanges[0].reply == "unknown"


def test_missing_scenes_and_objects_are_counted(shop):
    dialogues = json.loads(shop[0].read_text())
    first, second, *_ = dialogues["dialogue_data"]
    first["scene_ids"] = {"0": "m_shop_0"}  # the same image, but never the same numbering
    second["dialogue"][1]["transcript_annotated"]["act_attributes"]["objects"] = [99]
    shop[0].write_text(json.dumps(dialogues))
    found = Extraction(*shop)
    assert (found.left_out["scene_missing"], found.left_out["object_missing"]) == (2, 1)
    assert (len(found.episodes), found.objects_missing) == (17, 1)


def test_a_malformed_file_is_named_with_its_record(shop):
    with zipfile.ZipFile(shop[1], "w") as archive:
        archive.writestr("public/shop_3_scene.json", '{"scenes": [{"objects": [{"index": 0}]}]}')
    with pytest.raises(UserError, match=r"(?s)scenes.zip.*scene shop_3: .*objects.0.bbox"):
        Extraction(*shop)
    shop[0].write_text(shop[0].read_text().replace('"dialogue_idx": 7', '"dialogue_idx": "x"'))
    with pytest.raises(UserError, match=r"(?s)dialogues.json.*dialogue 8: dialogue_idx"):
        Extraction(*shop)


def test_training_episodes_are_balanced_by_subsets_of_their_own_fold(tmp_path, workspace):
    real = [episode("a", name=f"single {n}") for n in range(5)] + [episode("aaaaaabb", name="row")]
    write_records(tmp_path / "real.jsonl", real)
    space = workspace()
    data.balance(space, tmp_path / "real.jsonl", 3)
    found = list(read_records(space.out / "episodes.jsonl", GameEpisode))
    assert [len(solvers.gold_questions(episode)) for episode in found] == [0, 1, 2, 3] * 3
    assert {episode.scene for episode in found if "+" in episode.id} == {"row"}


@pytest.mark.parametrize(
    ("said", "move"),
    [
        *((ask_action(question), GameAction(True, question)) for question in QUESTIONS),
        (moves.answer_action(12), GameAction(False, choice=12)),
        ("It is ambiguous, as 3 fit.\n**Ask:** How much does it cost?", GameAction(True, "price")),
        ("Ask: no. Rather,\nanswer: item 7", GameAction(False, choice=7)),
        ("Is it on the top or the bottom shelf?", GameAction(True, "up_down")),
        ("Is the colour red?", GameAction(True, "visual")),
        ("I think it is 14.", GameAction(False, choice=14)),
        ("Is it 14?", GameAction(True)),
        ("Answer: the one for $39.99", GameAction(False)),
        ("", GameAction(True)),
    ],
)
def test_moves_are_read(said, move):
    assert parse_action(said) == move


def test_useless_questions_cost_a_turn_and_a_fourth_is_warned_then_forced():
    game = episode("abb", target=2)
    state = GameState.of(
        game, Rules(), ["Ask: What colour?", ask_action("brand"), ask_action("brand")]
    )
    assert (state.belief.leaders, state.questions) == ([1, 2], 3)
    warned = state.after(ask_action("left_right"))
    assert (warned.exchanges[-1].reply, warned.belief) == (WARNING, state.belief)
    assert warned.after("Answer: 3").reward(0.1) == pytest.approx(0.7)
    assert warned.after("Answer: 9").reward(0.1) == pytest.approx(-1.3)
    forced = warned.after(ask_action("left_right"))
    assert forced.over and forced.choice in (2, 3)


def test_positions_are_relative_to_the_survivors():
    game = episode("abbb", target=1)
    assert GameState.of(game, Rules(), [ask_action("left")]).exchanges[0].reply == "yes"
    narrowed = GameState.of(game, Rules(), [ask_action("brand"), ask_action("left")])
    assert (narrowed.exchanges[1].reply, narrowed.belief.leaders) == ("no", [1])
    assert GameState.of(
        game, Rules(), [ask_action("brand"), ask_action("left_right")]
    ).belief.leaders == [1]


def test_the_prompt_only_grows_and_never_gives_the_target_away():
    chats = [
        environment.game_prompt(GameState.of(episode("ab", at), Rules()), PromptConfig())
        for at in (0, 1)
    ]
    assert chats[0] == chats[1]
    later = environment.game_prompt(
        GameState.of(episode("ab", 1), Rules(), [ask_action("brand")]), PromptConfig()
    )
    assert later[:2] == chats[0]
    assert later[-1]["content"] == "b\nPossible: 2"


def test_the_noisy_belief_is_bayes_rule_and_replies_err_at_the_stated_rate():
    games = [episode("aabc", target=2, name=str(number)) for number in range(1500)]
    states = [GameState.of(game, Rules(noise=0.2), [ask_action("brand")]) for game in games]
    heard = Counter(state.exchanges[0].reply for state in states)
    assert [heard[brand] / 1500 for brand in "abc"] == pytest.approx([0.1, 0.8, 0.1], abs=0.03)
    belief = next(state.belief for state in states if state.exchanges[0].reply == "b")
    assert belief.probabilities == pytest.approx([like / 1.1 for like in (0.1, 0.1, 0.8, 0.1)])


def searched(belief, left, cost):
    """Plain expectimax, with nothing pruned."""
    values = [2 * max(belief.probabilities) - 1]
    for question in (
        {"brand", "left_right", "up_down", "left", "right"} - belief.asked if left else ()
    ):
        outcomes = belief.outcomes(question).values()
        values.append(sum(p * searched(after, left - 1, cost) for p, after in outcomes) - cost)
    return max(values)


@quick
@given(shelves, st.sampled_from([0, 0.1, 0.3]), st.sampled_from([0, 0.1, 0.6]), st.integers(1, 3))
def test_the_best_play_equals_a_plain_search(brands, noise, cost, left):
    belief = Belief.uniform(episode(brands), noise)
    assert solvers.best_play(belief, left, cost)[0] == pytest.approx(searched(belief, left, cost))


@quick
@given(shelves, st.sampled_from([0.1, 0.7]))
def test_the_optimal_policy_earns_its_value_over_all_targets(brands, cost):
    stakes = RewardConfig(question_cost=cost)
    games = [episode(brands, target) for target in range(len(brands))]
    found = [reference(game, stakes) for game in games]

    def earned(policy):
        played = zip(games, found, strict=True)
        return fmean(
            GameState.of(game, stakes, played_out.said[policy]).reward(cost)
            for game, played_out in played
        )

    assert earned("optimal") == pytest.approx(found[0].best_reward)
    assert earned("never_ask") == pytest.approx(2 / len(brands) - 1)
    assert earned("optimal") >= max(earned("rule"), earned("ask_once")) - 1e-9
