"""DAPO's parts of the GRPO trainer. test_trainers_equal_trl.py has its token-level loss."""

import pytest
import torch
from helpers.tiny import conversations
from helpers.toy_tasks import Said, Vowels
from trl.rewards import get_soft_overlong_punishment

from whentoask.models.chat import Continuation
from whentoask.models.source import ModelSource
from whentoask.training.grpo import SharedGRPOTrainer, overlong
from whentoask.training.loop import TrainableModel, fit
from whentoask.training.settings import GRPOTrainingConfig
from whentoask.training.snapshots import Snapshots

CHATS = [chat for chat, _ in conversations()[:4]]


class Lottery(Vowels):
    """Only the last chat's rollouts ever differ in reward."""

    calls = 0

    def rewards(self, states):
        self.calls += 1
        return [at % 2 * (state.chat == CHATS[-1]) for at, state in enumerate(states)]


@pytest.fixture
def trainer(tiny, workspace):
    def build(chats=CHATS, **changes):
        usual = {"learning_rate": 0.01, "rollouts": 4, "max_new_tokens": 4, "max_turns": 1}
        usual |= {"beta": 0, "token_level": True, "warmup": 0}
        settings = GRPOTrainingConfig(**usual | changes)
        policy = TrainableModel(ModelSource(folder=tiny(), tokens_per_pass=60), settings, seed=0)
        starts = [Said("", chat) for chat in chats]
        return SharedGRPOTrainer(policy, Lottery(), starts, settings, workspace())

    return build


def test_the_ratio_is_clipped_higher_than_it_is_low(trainer):
    built = trainer(clip_high=0.28, dual_clip=3, updates_per_batch=2)
    built.current_gradient_accumulation_steps = 1
    built.model.train()
    batch = built._prepare_inputs([{"group": 0}])
    mask, advantages = batch["completion_mask"], batch["advantages"][:, None]
    ratio = torch.tensor([0.5, 1.25, 1.5, 5]).expand_as(mask)
    batch["old_per_token_logps"] -= ratio.log()
    objective = torch.minimum(ratio.clamp(max=3) * advantages, ratio.clamp(0.8, 1.28) * advantages)
    expected = -(objective * mask).sum() / mask.sum()
    assert abs(expected) > 0.01
    torch.testing.assert_close(sum(built.losses(built.model, batch)), expected)


@pytest.mark.parametrize(("updates", "binds"), [(1, False), (4, True)])
def test_the_clip_binds_only_when_a_batch_is_used_again(trainer, workspace, updates, binds):
    built = trainer(updates_per_batch=updates)
    fit(built, Snapshots(workspace(), 0))
    assert (built.state.log_history[0]["clip_ratio/region_mean"] > 0) == binds
    assert {state["step"].item() for state in built.optimizer.state.values()} == {updates}


@pytest.mark.parametrize(
    ("chats", "resamples", "share_without_signal"),
    [(CHATS, 0, 0.75), (CHATS, 40, 0), (CHATS[:2], 3, 1)],
)
def test_dynamic_sampling_replaces_flat_groups_within_its_bound(
    trainer, chats, resamples, share_without_signal
):
    built = trainer(chats, resamples=resamples)
    built.model.train()
    advantages = built._prepare_inputs([{"group": 0}])["advantages"].view(-1, 4)
    assert (advantages == 0).all(1).float().mean() == share_without_signal
    if share_without_signal:
        assert built.environment.calls == 1 + resamples


def test_the_overlong_penalty_is_trls():
    settings = GRPOTrainingConfig(learning_rate=1, max_new_tokens=10, overlong_tokens=4)
    replies = [(0,) * length for length in range(1, 11)]
    ours = [-overlong([Continuation((), reply)], settings) for reply in replies]
    assert ours == pytest.approx(get_soft_overlong_punishment(10, 4)(completion_ids=replies))
    assert overlong([Continuation((), replies[-1])], GRPOTrainingConfig(learning_rate=1)) == 0
