"""Things small enough for a tiny model to learn, and a way to train on them."""

import os
import signal
from unittest import mock

from whentoask.files import write_records
from whentoask.models.interface import say
from whentoask.training import checkpoints, dpo, sft
from whentoask.training.examples import Demonstration, Preference
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import Policy, fit
from whentoask.training.settings import PreferenceTraining, RewardTraining, Training

ITEMS = ["revenue", "rent", "wages", "freight", "interest", "repairs", "insurance", "dividends"]
ASK, ANSWER = "Clarify: year?", "Answer: 12"


def questions(items):
    """The behaviour to learn: ask if the year is missing, else answer."""
    for item in items:
        yield item, [say("user", f"How much was {item}?")], ASK
        yield item, [say("user", f"How much was {item} in 2019?")], ANSWER


class Vowels:
    """A game of two turns that pays for the letter e."""

    def next_chats(self, problems, replies):
        return [self._next(chat, said) for chat, said in zip(problems, replies, strict=True)]

    def _next(self, chat, said):
        turns = [turn for text in said for turn in (say("assistant", text), say("user", "More."))]
        return chat + turns if len(said) < 2 else None

    def rewards(self, problems, replies):
        return [sum("e" in text for text in said) / 2 for said in replies]


def train(method, workspace, source, items=ITEMS, game=None, **settings):
    examples = workspace.scratch / "examples.jsonl"
    if method == "sft":
        rows = [
            Demonstration(group=g, chat=chat, reply=right) for g, chat, right in questions(items)
        ]
        write_records(examples, rows)
        return sft.train(workspace, source, examples, Training(**settings), seed=0)
    if method == "dpo":
        rows = [
            Preference(
                group=g, chat=chat, chosen=right, rejected=ASK if right == ANSWER else ANSWER
            )
            for g, chat, right in questions(items)
        ]
        write_records(examples, rows)
        return dpo.train(workspace, source, examples, PreferenceTraining(**settings), seed=0)
    settings = RewardTraining(max_new_tokens=2, **settings)
    policy = Policy(source, settings, seed=0)
    problems = [(group, chat) for group, chat, _ in questions(items)]
    trainer = SharedGRPOTrainer(policy, game or Vowels(), problems, settings, workspace)
    return fit(trainer, policy, workspace)


def train_until_killed(step, *arguments, **settings):
    """Checkpoint every step, and die by SIGKILL before the checkpoint of `step` is complete."""
    on_save = checkpoints.Checkpoints.on_save

    def save_or_die(self, args, state, *rest, **named):
        if state.global_step == step:
            (self.folder / f"checkpoint-{step}" / "optimizer.pt").write_bytes(b"torn")
            os.kill(os.getpid(), signal.SIGKILL)
        on_save(self, args, state, *rest, **named)
        self.due = 0

    checkpoints.SECONDS_BETWEEN_CHECKPOINTS = 0
    with mock.patch.object(checkpoints.Checkpoints, "on_save", save_or_die):
        train(*arguments, **settings)
