"""The same tasks through whentoask, with its defaults. The functions mirror those in peers.py."""

from functools import partial
from typing import NamedTuple
from unittest import mock

from workload import LEARNING_RATE, NEW_TOKENS, ROLLOUTS, reward_of, trained

from whentoask.core.step import Workspace
from whentoask.models.interface import Sampling
from whentoask.models.local.decoding import Generated
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.training.dpo import SharedDPOTrainer
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import TrainableModel
from whentoask.training.settings import DPOTrainingConfig, GRPOTrainingConfig
from whentoask.training.sft import SharedSFTTrainer


def sft(work):
    trainer = SharedSFTTrainer(_policy(work), work.demonstrations(), _workspace(work))
    return lambda: trained(trainer)


def dpo(work):
    """Plain DPO, which is the peer's work. No trainer here saves or scores a snapshot."""
    settings = DPOTrainingConfig(learning_rate=LEARNING_RATE, likelihood_weight=0, snapshots=0)
    trainer = SharedDPOTrainer(_policy(work), work.preferences(), settings, _workspace(work))
    return lambda: trained(trainer)


def grpo(work):
    policy = _policy(work)
    starts = [
        State(str(number), chat) for number, chat in enumerate(work.long_chats(policy.format))
    ]
    trainer = SharedGRPOTrainer(policy, OneTurn(), starts, policy.settings, _workspace(work))
    return lambda: trained(trainer)


def grpo_replayed(work, rollouts):
    """Two samplers draw different rollouts, so the gradients are compared on the peer's."""

    def replay(self, prompts, sampling, only):
        return [Generated(rollouts[prompts[at]].pop(), []) for at in only]

    return mock.patch.object(LocalModel, "generate_tokens", replay)(grpo(work))


def evaluate(work):
    model, requests = LocalModel.load(_source(work, precision=work.precision)), work.requests()
    generate = partial(model.generate_tokens, sampling=Sampling(requests.new_tokens))
    return lambda: requests.answer(model.format, generate)


def reward(work):
    model = LocalModel.load(_source(work, precision=work.precision))
    asked = [(chat, goal) for chats, goal in work.reward_groups() for chat in chats]
    return lambda: {"log_likelihoods": [sum(row) for row in model.score(*zip(*asked, strict=True))]}


class State(NamedTuple):
    group: str
    chat: list
    action: str | None = None
    questions: int = 0


class OneTurn:
    max_turns = 1

    def observe(self, state):
        return state.chat

    def step(self, states, actions):
        return [state._replace(action=text) for state, text in zip(states, actions, strict=True)]

    def rewards(self, states):
        return [reward_of(state.action) for state in states]


def _policy(work):
    settings = GRPOTrainingConfig(
        learning_rate=LEARNING_RATE,
        groups_per_step=len(work.dialogues),
        warmup=0,
        rollouts=ROLLOUTS,
        max_new_tokens=NEW_TOKENS,
    )
    source = _source(work, tuned=(work.adapter,), training_precision=work.precision)
    return TrainableModel(source, settings, seed=0)


def _source(work, **more):
    return ModelSource(folder=work.model, device=work.device, **more)


def _workspace(work):
    return Workspace(out=work.scratch, scratch=work.scratch)
