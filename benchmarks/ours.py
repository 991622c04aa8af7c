"""The same tasks through whentoask, with its defaults. The functions mirror those in peers.py."""

from dataclasses import replace
from typing import NamedTuple
from unittest import mock

from workload import LEARNING_RATE, NEW_TOKENS, ROLLOUTS, reward_of

from whentoask.core.step import Workspace
from whentoask.models.interface import Sampling
from whentoask.models.local.decoding import Generated
from whentoask.models.local.model import LocalModel
from whentoask.models.source import PRECISION, ModelSource
from whentoask.training.dpo import SharedDPOTrainer
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import TrainableModel
from whentoask.training.settings import GRPOTrainingConfig
from whentoask.training.sft import SharedSFTTrainer


def sft(work):
    trainer = SharedSFTTrainer(_policy(work), work.demonstrations(), _workspace(work))
    return lambda: _train(trainer)


def dpo(work):
    trainer = SharedDPOTrainer(_policy(work), work.preferences(), 0.1, _workspace(work))
    return lambda: _train(trainer)


def grpo(work):
    policy = _policy(work)
    starts = [
        State(str(number), chat) for number, chat in enumerate(work.long_chats(policy.format))
    ]
    trainer = SharedGRPOTrainer(policy, OneTurn(), starts, policy.settings, _workspace(work))
    return lambda: _train(trainer)


def grpo_replayed(work, rollouts):
    """Two samplers draw different rollouts, so the gradients are compared on the peer's."""

    def replay(self, prompts, sampling, only):
        return [Generated(rollouts[prompts[at]].pop(), []) for at in only]

    return mock.patch.object(LocalModel, "generate_tokens", replay)(grpo(work))


def evaluate(work):
    precision = None if work.precision == PRECISION[work.device] else work.precision
    model = LocalModel.load(_source(work, precision=precision))
    chats = [example.chat for example in work.demonstrations()]

    def run():
        prompts = [model.format.prompt(chat) for chat in chats]
        replies = model.generate_tokens(prompts, Sampling(NEW_TOKENS))
        return {
            "texts": [model.format.decode(reply.tokens) for reply in replies],
            "replies": replies,
        }

    return run


def score(work):
    """The same, with the metrics of the replies."""
    run = evaluate(work)
    return lambda: {"texts": (texts := run()["texts"])} | work.metrics(texts)


def score_in_float32(work):
    return score(replace(work, precision="float32"))


def reward(work):
    model = LocalModel.load(_source(work))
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
    return TrainableModel(_source(work, tuned=(work.adapter,)), settings, seed=0)


def _source(work, **more):
    return ModelSource(folder=work.model, device=work.device, **more)


def _workspace(work):
    return Workspace(out=work.scratch, scratch=work.scratch)


def _train(trainer):
    trainer.train()
    step = trainer.state.log_history[0]
    return {"loss": step["loss"], "grad_norm": step["grad_norm"]}
