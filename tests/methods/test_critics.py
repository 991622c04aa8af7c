"""On a game whose optimum is known, each learner finds it, from a model that plays at random.

With one candidate, answering is worth 1 and asking first 0.9. With three, answering is worth -1/3
and asking for the brand 0.9.
"""

import os
import shutil
from statistics import fmean, pstdev
from types import SimpleNamespace

import pytest
import torch
from helpers.shop import episode
from safetensors.torch import load_file

from whentoask.benchmarks.simmc import environment
from whentoask.benchmarks.simmc.environment import ReferenceGame
from whentoask.benchmarks.simmc.game import (
    GameState,
    PromptConfig,
    RewardConfig,
    answer_action,
    ask_action,
)
from whentoask.benchmarks.simmc.methods import ModelPolicy
from whentoask.core.files import write_records
from whentoask.core.step import Workspace
from whentoask.data.examples import Demonstration
from whentoask.environments.rollout import rollout
from whentoask.methods.critics import ActorCriticTraining, CriticTraining, Proposals, archer, bace
from whentoask.methods.critics.backbone import Backbone
from whentoask.methods.critics.critic import Critic
from whentoask.methods.critics.policy import CriticInputs, CriticPolicy, branch_values
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling
from whentoask.models.source import ModelSource
from whentoask.training import grpo, sft
from whentoask.training.checkpoints import Checkpoints
from whentoask.training.loop import TrainableModel
from whentoask.training.settings import GRPOTrainingConfig, TrainingConfig
from whentoask.training.snapshots import Snapshots

pytestmark = pytest.mark.slow

STAKES, VIEW = RewardConfig(max_questions=1), PromptConfig(history=0, described=0)
PROPOSALS = Proposals(samples=1, temperature=0.1, max_new_tokens=16)
GAMES = [episode("a", name="one"), *(episode("abc", at, f"three {at}") for at in range(3))]
GAME = ReferenceGame(stakes=STAKES, view=VIEW)
STARTS = [GameState.of(game, STAKES) for game in GAMES]


@pytest.fixture(scope="module")
def task(tiny, tmp_path_factory):
    """The arguments that all three trainers take. The model asks or answers by chance."""
    root = tmp_path_factory.mktemp("game")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(environment, "INSTRUCTION", "")
        patch.setattr(environment.game_prompt, "__defaults__", ("",))
        moves = [
            (state, said) for state in STARTS for said in (ask_action("brand"), answer_action(1))
        ]
        # Its odds differ between the two states, or nothing in it would need to tell them apart.
        moves += [
            (STARTS[0], ask_action("brand")),
            *((state, answer_action(1)) for state in STARTS[1:]),
        ]
        moves += [
            (later, answer_action(later.guess()))
            for later in (s.after(ask_action("brand")) for s in STARTS)
        ]
        examples = [
            Demonstration(group="", chat=environment.game_prompt(s, VIEW), reply=r)
            for s, r in moves
        ]
        write_records(root / "examples.jsonl", examples)
        write_records(root / "episodes.jsonl", GAMES)
        space = Workspace(tmp_path_factory.mktemp("sft"), tmp_path_factory.mktemp("scratch"))
        settings = TrainingConfig(tuning="full", learning_rate=6e-3, epochs=150)
        sft.train(space, ModelSource(folder=tiny()), root / "examples.jsonl", settings, 0)
        model = ModelSource(folder=tiny(), tuned=(space.out,))
        game = {"episodes": root / "episodes.jsonl", "at_most": None, "environment": GAME}
        yield {"model": model, "seed": 0, **game}


def mean_reward(policy, starts=STARTS):
    return fmean(steps[-1].after.reward(0.1) for steps in rollout(GAME, policy, starts))


def speaker(model, *tuned, temperature=0):
    model = model.model_copy(update={"tuned": (*model.tuned, *tuned)})
    return ModelPolicy(connect(model), Sampling(16, temperature))


OPTIMUM = (1 + 3 * 0.9) / 4


def test_baces_critic_converges_to_the_optimal_values(task, workspace, tmp_path):
    steady = {"learning_rate": 1e-4, "batch": 128, "steps_per_round": 15, "target_every": 10}
    settings = CriticTraining(rounds=60, explore=0.8, warm_epochs=30, **steady)
    space = workspace()
    bace.train(space, proposals=PROPOSALS, cache=tmp_path, settings=settings, **task)
    critic, reader = (
        Critic.load(space.out),
        CriticInputs(Backbone(task["model"], PROPOSALS, 0, None), GAME),
    )
    one, two = branch_values(critic, reader.forks(STARTS[:2])).tolist()
    assert [*one, two[0]] == pytest.approx([0.9, 1, 0.9], abs=0.04)
    assert two[1] == pytest.approx(-1 / 3, abs=0.25)  # the mean of some 70 guesses

    def chosen(states, _):
        return [(one.action().text, None) for one in CriticPolicy(critic, reader).choose(states)]

    assert mean_reward(chosen) == pytest.approx(OPTIMUM)


def test_a_state_is_computed_once_for_all_jobs(task, workspace, tmp_path):
    first, second = (
        bace.train(workspace(), proposals=PROPOSALS, cache=tmp_path, settings=settings, **task)
        for settings in (
            CriticTraining(steps_per_round=1),
            CriticTraining(rounds=1, inputs="hidden"),
        )
    )
    assert first["hidden_states_computed"] == 6 * 3  # six prompts, bare and with either move
    assert second["hidden_states_computed"] == 0


def archer_settings(**changes):
    """It always explores, so the critic sees all moves. Without the KL term, answers may drift."""
    actor = {"learning_rate": 1e-3, "actor_steps": 2, "beta": 0.05, "temperature": 0.7}
    critic = {"critic_learning_rate": 3e-4, "steps_per_round": 150, "batch": 128, "polyak": 0.1}
    rounds = {"rounds": 12, "warm_rounds": 3, "episodes_per_round": 48, "replayed": 160}
    usual = {"samples": 1, "explore": 1, "max_new_tokens": 16}
    return ActorCriticTraining(**actor | critic | rounds | usual | changes)


def test_archers_actor_learns_and_its_critic_converges_to_the_actors_values(
    task, workspace, tmp_path
):
    reader = CriticInputs(Backbone(task["model"], PROPOSALS, 0, None), GAME)
    settings = archer_settings()
    policy = TrainableModel(task["model"], settings, seed=1)
    trainer = archer.ArcherTrainer(policy, reader, STARTS, settings)
    trainer.fit(Checkpoints(tmp_path / "learning"), Snapshots(workspace(), 0))
    # At a constant rate the critic never settles, so it ends slowly, with the actor at rest.
    trainer.settings = archer_settings(rounds=15, warm_rounds=15, replayed=400, steps_per_round=300)
    trainer.learner.optimizer.param_groups[0]["lr"] = 3e-5
    trainer.fit(Checkpoints(tmp_path / "settling"), Snapshots(workspace(), 0))
    space, critic = workspace(), trainer.learner.critic
    policy.save(space.out)
    assert mean_reward(speaker(task["model"])) < 0.1
    assert mean_reward(speaker(task["model"], space.out)) > 0.89  # right every time

    forks = reader.forks(STARTS[:2])
    one, two = branch_values(critic, forks).tolist()
    # The critic values the actor as it samples, which now and then errs, and not at its best.
    # Those values are means of 300 episodes here, so the tolerance covers their error too.
    sampling = speaker(task["model"], space.out, temperature=settings.temperature)
    after_asking = mean_reward(
        sampling, [state.after(ask_action("brand")) for state in STARTS[1:]] * 100
    )
    from_the_start = mean_reward(sampling, STARTS[1:] * 100)
    assert [one[1], two[0]] == pytest.approx([1, after_asking], abs=0.1)
    assert two[1] == pytest.approx(-1 / 3, abs=0.4)
    assert critic.v(forks[1].row).tolist() == pytest.approx([from_the_start] * 2, abs=0.1)


def test_archers_scaled_advantages_ignore_an_error_in_the_states_value(task):
    reader = CriticInputs(Backbone(task["model"], PROPOSALS, 0, None), GAME)
    settings = archer_settings(samples=3, scale_advantages=True)
    trainer = archer.ArcherTrainer(
        TrainableModel(task["model"], settings, seed=1), reader, STARTS, settings
    )
    # Each sample's row is its value. Those of the second state are all alike.
    values = torch.tensor([[0.9, 0.8, 1.0], [0.5, 0.5, 0.5]])
    batch = SimpleNamespace(state=torch.tensor([0.3, 0.7]), alternatives=values)
    twins = {"q": lambda rows: torch.stack([rows + 1, rows]), "v": lambda rows: rows[None]}
    trainer.learner.critic = SimpleNamespace(**twins)

    unit = 0.1 / (pstdev([0.9, 0.8, 1.0]) + archer.LEAST_SPREAD)
    expected = torch.tensor([[0, -unit, unit], [0, 0, 0]])
    torch.testing.assert_close(trainer._advantages(batch), expected)
    trainer.settings = archer_settings(samples=3)
    expected = torch.tensor([[0.6, 0.5, 0.7], [-0.2, -0.2, -0.2]])
    torch.testing.assert_close(trainer._advantages(batch), expected)


def test_archer_resumes_to_the_same_weights(task, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoints, "is_worth_saving", lambda _: True)

    def train(space, rounds):
        settings = archer_settings(rounds=rounds, warm_rounds=1, steps_per_round=3, replayed=8)
        found = archer.train(space, proposals=PROPOSALS, cache=tmp_path, settings=settings, **task)
        files = ("adapter_model.safetensors", "critic.safetensors")
        return found["resumed"], [(space.out / name).read_bytes() for name in files]

    _, whole = train(workspace(), 3)
    interrupted = workspace()
    _, partway = train(interrupted, 2)
    assert partway[0] != whole[0]
    assert train(interrupted, 3) == (True, whole)


def test_bace_resumes_from_its_stored_states_even_if_some_are_cut_short(task, workspace, tmp_path):
    def train():
        settings, space = CriticTraining(rounds=2, steps_per_round=3), workspace()
        found = bace.train(space, proposals=PROPOSALS, cache=tmp_path, settings=settings, **task)
        return found["hidden_states_computed"], load_file(space.out / "critic.safetensors")

    computed, whole = train()
    for file in [min(folder.glob("*.npz"), key=os.path.getsize) for folder in tmp_path.iterdir()]:
        os.truncate(file, 100)
    again, resumed = train()
    assert 0 < again < computed
    torch.testing.assert_close(resumed, whole, atol=1e-3, rtol=0)


def test_in_bfloat16_bace_gives_the_same_critic_if_only_its_proposals_were_stored(
    task, workspace, tmp_path
):
    rounded = task | {"model": task["model"].model_copy(update={"precision": "bfloat16"})}

    def train():
        settings, space = CriticTraining(rounds=2, steps_per_round=3), workspace()
        bace.train(space, proposals=PROPOSALS, cache=tmp_path, settings=settings, **rounded)
        return load_file(space.out / "critic.safetensors")

    whole = train()
    shutil.rmtree(tmp_path / "hidden")
    torch.testing.assert_close(train(), whole, atol=0, rtol=0)


def test_grpo_raises_the_return(task, workspace, tmp_path):
    """With three candidates only: GRPO weighs a saved question like a right answer."""
    write_records(tmp_path / "episodes.jsonl", GAMES[1:])
    settings = GRPOTrainingConfig(
        learning_rate=5e-4, epochs=20, groups_per_step=3, max_new_tokens=16
    )
    space = workspace()
    grpo.train(
        space, task["model"], GAME, tmp_path / "episodes.jsonl", None, settings, task["seed"]
    )
    before, after = (
        mean_reward(speaker(task["model"], *tuned, temperature=1), STARTS[1:] * 40)
        for tuned in ((), (space.out,))
    )
    assert after > before + 0.3


def test_hidden_states_are_those_of_stock_transformers(task):
    backbone = Backbone(task["model"], PROPOSALS, 0, None)
    chats = [environment.game_prompt(state, VIEW) for state in STARTS[:2]]
    backbone.proposals(chats, GAME.openings)  # so that they come partly from stored keys and values
    said = [ask_action("brand"), ""]
    for chat, text, ours in zip(chats, said, backbone.hidden(chats, said), strict=True):
        tokens = backbone.model.format.prompt([*chat, {"role": "assistant", "content": text}])
        theirs = backbone.model.network.model(torch.tensor([tokens])).last_hidden_state[0, -1]
        assert torch.allclose(ours, theirs, atol=1e-4)
