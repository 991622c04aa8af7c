"""Things small enough for a tiny model to learn, and a way to train on them."""

import itertools
import json
import operator
import os
import signal
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple
from unittest import mock

import torch
from accelerate import Accelerator

from whentoask.core.files import write_records, write_text
from whentoask.core.step import Workspace
from whentoask.data.examples import Demonstration, Preference
from whentoask.models.interface import say
from whentoask.models.source import ModelSource
from whentoask.pipeline.cluster.processes import other_ranks
from whentoask.training import checkpoints, dpo, grpo, loop, parallel, sft
from whentoask.training.settings import DPOTrainingConfig, GRPOTrainingConfig, TrainingConfig
from whentoask.training.snapshots import Development

ITEMS = ["revenue", "rent", "wages", "freight", "interest", "repairs", "insurance", "dividends"]
ASK, ANSWER = "Clarify: year?", "Answer: 12"


def questions(items):
    """The behaviour to learn: ask if the year is missing, else answer."""
    for item in items:
        yield item, [say("user", f"How much was {item}?")], ASK
        yield item, [say("user", f"How much was {item} in 2019?")], ANSWER


class Said(NamedTuple):
    """A state of the toy environments."""

    group: str
    chat: list
    actions: tuple = ()
    questions: int = 0
    should_ask: bool = False
    readable: bool = True


class Vowels:
    """An environment of two turns that pays for the letter e."""

    max_turns, turns = None, 2

    def observe(self, state):
        pairs = [(say("assistant", text), say("user", "More.")) for text in state.actions]
        return [*state.chat, *itertools.chain(*pairs)] if len(pairs) < self.turns else None

    def step(self, states, actions):
        pairs = zip(states, actions, strict=True)
        return [state._replace(actions=(*state.actions, action)) for state, action in pairs]

    def rewards(self, states):
        return [sum("e" in text for text in state.actions) / 2 for state in states]


class Years(Vowels):
    """One turn, which earns the share of the right reply's characters that it has in place."""

    turns = 1

    def __init__(self, items):
        self.items = items

    def starts(self, *_):
        return [Said(g, chat, should_ask=right == ASK) for g, chat, right in questions(self.items)]

    def step(self, states, actions):
        afters = super().step(states, actions)
        return [one._replace(questions=int(one.actions[0].startswith("Clarify"))) for one in afters]

    def rewards(self, states):
        rights = [ASK if state.should_ask else ANSWER for state in states]
        return [
            sum(map(operator.eq, state.actions[0], right)) / len(right)
            for state, right in zip(states, rights, strict=True)
        ]


def train(method, workspace, source, items=ITEMS, game=None, scored=False, **settings):
    """If it is `scored`, its snapshots are, on the same questions."""
    examples = workspace.scratch / "examples.jsonl"
    fold = {"environment": Years(items), "records": examples, "max_new_tokens": 12}
    development = Development.model_construct(**fold, balanced=False) if scored else None
    common = {"seed": 0, "development": development}
    if method == "sft":
        rows = [
            Demonstration(group=g, chat=chat, reply=right) for g, chat, right in questions(items)
        ]
        write_records(examples, rows)
        return sft.train(workspace, source, examples, TrainingConfig(**settings), **common)
    if method == "dpo":
        rows = [
            Preference(
                group=g, chat=chat, chosen=right, rejected=ASK if right == ANSWER else ANSWER
            )
            for g, chat, right in questions(items)
        ]
        write_records(examples, rows)
        return dpo.train(workspace, source, examples, DPOTrainingConfig(**settings), **common)
    settings = GRPOTrainingConfig(max_new_tokens=2, **settings)
    game = game or Vowels()
    game.starts = lambda *_: [Said(group, chat) for group, chat, _ in questions(items)]
    return grpo.train(workspace, source, game, examples, None, settings, **common)


def train_until_killed(step, *arguments, **settings):
    """Checkpoint every step, and die by SIGKILL before the checkpoint of `step` is complete."""
    seal = checkpoints.Checkpoints.mark_complete

    def seal_or_die(self, reached):
        if reached == step:
            (self.path(step) / "optimizer.pt").write_bytes(b"torn")
            os.kill(os.getpid(), signal.SIGKILL)
        seal(self, reached)

    with (
        every_step_kept(),
        mock.patch.object(checkpoints.Checkpoints, "mark_complete", seal_or_die),
    ):
        train(*arguments, **settings)


def every_step_kept():
    return mock.patch.object(checkpoints.Checkpoints, "is_due", lambda self: True)


@contextmanager
def out_of_memory_at(failing_pass):
    """Make one backward pass fail, after it has added its gradient."""
    backward, passes = Accelerator.backward, itertools.count(1)

    def backward_or_fail(self, loss):
        backward(self, loss)
        if next(passes) == failing_pass:
            raise torch.OutOfMemoryError

    with mock.patch.object(Accelerator, "backward", backward_or_fail):
        yield


class PreemptedError(Exception):
    pass


def train_each(workspace, model, cases):
    """A step that takes all these cases in turn. Each is interrupted once, and resumes."""
    on_save = loop._Keep.on_save

    def save_and_stop(self, args, state, control, **named):
        on_save(self, args, state, control, **named)
        if state.global_step == 2:
            raise PreemptedError

    for name, (method, settings) in cases.items():
        source = ModelSource(**model | settings.pop("source", {}))
        own = Workspace(workspace.out / name, workspace.scratch / name)
        stopping = mock.patch.object(loop._Keep, "on_save", save_and_stop)
        # Where two processes hold copies, the second also runs out of memory once.
        fails = parallel.rank() > 0 and (method == "grpo" or "tuning" not in settings)
        filling = out_of_memory_at(2) if fails else nullcontext()
        with every_step_kept(), stopping, filling, suppress(PreemptedError):
            train(method, own, source, **settings)
        statistics = train(method, own, source, **settings)
        if parallel.rank() == 0:
            write_text(own.out / "statistics.json", json.dumps(statistics))


def train_in_processes(count, workspace, model, cases):
    values, step = {"model": model, "cases": cases}, f"{__name__}:train_each"
    log = workspace.scratch / "job.log"
    with other_ranks(count, step, values, workspace.scratch, log, lambda _: os._exit(1)):
        train_each(workspace, **values)
