"""How much a job asks of its models, as estimated from the settings alone.

A batch takes as many decoding steps as its longest reply has tokens, and what does not fit a
model's cache waits for other replies to end. So work is described call by call, and is counted only
once the cache's size is known.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from whentoask.models.interface import Chat, say
from whentoask.models.local.tree import largest_micro_batch
from whentoask.planning.arguments import KeyedArgument, ModelArgument

CHARACTERS_PER_TOKEN = 4
TURN_TOKENS = 20  # that a user's reply adds to a prompt, with the template's
TOKENS_PER_PASS = 1_000  # in training. It decides only how often a shared prefix is encoded again.
FULLNESS = 7 / 8  # of a batch that is refilled once a quarter of it has ended
EXCHANGE = [say("user", "How much?"), say("assistant", "When?"), say("user", "In May.")]
INSTRUCTED = [say("system", "Be brief."), *EXCHANGE]

# The share of the episodes that reach each turn, if the policy asks half of the time.
FREELY = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
# For estimates, a model is taken to keep to the form of a reply if it has so many parameters, or
# has had so many updates of SFT. Any other rambles, and in the reference run it seldom asked.
FLUENT_PARAMETERS, FLUENT_AFTER_UPDATES, RAMBLER_ASKS = 1e9, 10, 0.02


class Length(NamedTuple):
    """A reply's tokens, with its stop. After the `least`, it ends at each with the same chance."""

    least: int
    mean: float

    def outlasts(self, tokens: float) -> float:
        """The chance that a reply has more than so many tokens."""
        tail = self.mean - self.least
        return 1 if tokens < self.least else (tail / (tail + 1)) ** (tokens - self.least + 1)

    def within(self, cap: int) -> float:
        """The mean, where replies are cut off at `cap`."""
        return _longest(self, 1, 1, cap)

    def in_a_tree(self, samples: float, cap: int) -> float:
        """The tokens of so many samples for one prompt, whose first `least` are the same."""
        common = min(self.least, cap)
        return common + samples * (self.within(cap) - common)


NOTHING = Length(0, 0)  # of a call that only scores
VERDICT = Length(2, 3)  # a word or a number
USER_REPLY = Length(3, 10)
# Of a model that does not keep to the form it is told: as SmolLM2-135M-Instruct wrote in the
# reference run, when it was told to reason before its action.
RAMBLING = Length(4, 55)


@cache
def _longest(length: Length, replies: float, share: float, cap: int) -> float:
    """The expected length of the longest of so many replies, each written with chance `share`."""
    return sum(1 - (1 - share * length.outlasts(step)) ** replies for step in range(cap))


class Batches(NamedTuple):
    """Calls of a model that are all alike. Prompts with a long prefix in common are a group."""

    times: float  # that such a call is made
    groups: float  # in each call
    replies: float  # for each group
    length: Length
    cap: int
    tokens: float  # of a group's prompts, after the `shared` ones
    shared: float = 0  # tokens with which every prompt begins
    new: float | None = None  # for each reply, if the last call left the rest in the cache
    share: float = 1  # the chance that a reply is asked for at all

    def scoring(self, tokens: float) -> "Batches":
        """Calls that go back to these prompts, and read so many tokens after each."""
        return self._replace(length=NOTHING, new=tokens)

    def in_turns(self, shares: Sequence[float]) -> list["Batches"]:
        """These calls as the first turn and then as each later one, which `shares` reach."""
        added = self.length.within(self.cap) + TURN_TOKENS
        return [
            self._replace(
                share=self.share * share,
                tokens=self.tokens + turn * added,
                new=TURN_TOKENS if turn else self.new,
            )
            for turn, share in enumerate(shares)
        ]

    @property
    def calls(self) -> float:
        """Requests, if the model is an endpoint."""
        return self.times * self.groups * self.replies * self.share

    @property
    def written(self) -> float:
        return self.calls * self.length.within(self.cap)

    def steps(self, cache_tokens: float) -> float:
        parts = self._parts(cache_tokens)
        replies = self.groups * self.replies / parts
        waiting = (parts - 1) * self.length.within(self.cap) / FULLNESS
        return self.times * (waiting + _longest(self.length, replies, self.share, self.cap))

    def attended(self, cache_tokens: float) -> float:
        """The tokens in the cache at each decoding step, added up over the steps."""
        return self.steps(cache_tokens) * (self.shared + self._size / self._parts(cache_tokens))

    def read(self, cache_tokens: float) -> float:
        """The prompts' tokens that are encoded. As much of a call as fits stays in the cache."""
        afresh = self.times * self._live * self.tokens
        if self.new is None:
            return afresh + self.times * self.shared * min(self._live, 1)
        kept = 1 / self._replace(share=1)._parts(cache_tokens)
        return self.calls * self.new + afresh * (1 - kept)

    @property
    def _live(self) -> float:
        """How many groups of a call are asked for any reply."""
        return self.groups * (1 - (1 - self.share) ** self.replies)

    @property
    def _size(self) -> float:
        """The tokens of a call after the shared ones."""
        replies = self.groups * self.replies * self.share
        return self._live * self.tokens + replies * self.length.within(self.cap)

    def _parts(self, cache_tokens: float) -> float:
        """How many times over the call would fill the cache."""
        room = max(cache_tokens - self.shared, 1)
        if self._size <= room:
            return 1
        group = self._size / self._live  # which enters whole, and half of which is left unused
        return min(self._size / max(room - group / 2, min(group, room)), self.groups * self.replies)


def in_passes(prefix: float, branches: float) -> float:
    """The tokens that training encodes for branches of one prefix, once for each micro-batch."""
    return branches + prefix * max(
        branches / (largest_micro_batch(prefix, TOKENS_PER_PASS) - prefix), 1
    )


class Usage(NamedTuple):
    batches: Sequence[Batches] = ()
    learnt: float = 0  # tokens that a gradient passes through
    compared: float = 0  # tokens that a trainer reads without one, as its reference model does
    lessons: float = 0  # updates that teach the form of a reply

    @property
    def calls(self) -> float:
        return sum(batches.calls for batches in self.batches)

    @property
    def sent(self) -> float:
        """The tokens of every prompt in full, as an endpoint bills them."""
        return sum(each.calls * (each.shared + each.tokens) for each in self.batches)

    @property
    def written(self) -> float:
        return sum(batches.written for batches in self.batches)

    @property
    def read(self) -> float:
        """Tokens, with a shared prefix counted once."""
        return self.read_within(math.inf)

    def read_within(self, cache_tokens: float) -> float:
        return self.compared + sum(batches.read(cache_tokens) for batches in self.batches)

    def attended_within(self, cache_tokens: float) -> float:
        return sum(batches.attended(cache_tokens) for batches in self.batches)

    def steps_within(self, cache_tokens: float) -> float:
        return sum(batches.steps(cache_tokens) for batches in self.batches)


Workload = dict[str, Usage]  # by the name of the step's argument that holds the model


class Trial(NamedTuple):
    """What a study's models must be able to take, which is tried before the first job."""

    chats: list[Chat]
    room: int  # tokens beyond those: for the reply, and for any longer prompt that they stand for


def is_fluent(model: ModelArgument | None) -> bool:
    """Whether estimates take this model to keep to the form of a reply."""
    if not model or model.is_endpoint or model.entry.plain:  # a plain one stops at a newline
        return True
    size = model.entry.parameters or math.inf
    lessons = sum(job.workload["model"].lessons for job in model.tuned)
    return size >= FLUENT_PARAMETERS or lessons >= FLUENT_AFTER_UPDATES


def length_of(model: ModelArgument | None, usual: Length) -> Length:
    return usual if is_fluent(model) else RAMBLING


class PreparedSplit(NamedTuple):
    """A prepared file, with its rough size for estimates."""

    file: KeyedArgument
    items: float
    tokens: float  # of an item's prompt, without what it shares with earlier items
    reply: Length  # of one turn
    items_per_group: float = 1
    at_most: int | None = None  # how many of the file's records are to be used
    shared: float = 0  # tokens of the instruction, with which every prompt begins
    turns: Sequence[float] = (1,)  # the share of the items that reach each turn
    rambling_turns: Sequence[float] = (1, RAMBLER_ASKS)  # the same, for a model that is not fluent
    thinking_reply: Length | None = None  # in place of `reply`, for a model that thinks first

    @property
    def groups(self) -> float:
        return self.items / self.items_per_group

    @property
    def exchange_tokens(self) -> float:
        """Those that follow an item's prompt in the data."""
        return sum(self.turns) * (self.reply.mean + TURN_TOKENS) - TURN_TOKENS

    @property
    def group_tokens(self) -> float:
        """Those of a group's prompts, each of which has the exchanges before it."""
        earlier = (self.items_per_group - 1) * self.exchange_tokens
        return self.items_per_group * self.tokens + earlier

    def first(self, groups: float | None) -> "PreparedSplit":
        return self._replace(items=min(self.groups, groups or math.inf) * self.items_per_group)

    def as_played(self, model: ModelArgument | None) -> "PreparedSplit":
        """Return the data with the replies and turns that this model is expected to make of it."""
        if self.thinking_reply and model and model.entry.thinking:
            return self._replace(reply=self.thinking_reply)
        if is_fluent(model):
            return self
        return self._replace(reply=RAMBLING, turns=self.rambling_turns[: len(self.turns)])

    def batches(self, size: float, cap: int, samples: int = 1) -> Batches:
        """The calls that put each item's first turn to a model, `size` groups at a time."""
        count, replies = math.ceil(self.groups / size), self.items_per_group * samples
        groups = self.groups / count
        return Batches(count, groups, replies, self.reply, cap, self.group_tokens, self.shared)

    def learnt(self, size: float, tokens: float) -> float:
        """An epoch's tokens, in updates of `size` groups that each add `tokens` to the prompts."""
        updates = math.ceil(self.groups / size)
        group = in_passes(self.group_tokens, tokens)
        return updates * in_passes(self.shared, group * self.groups / updates)


def files_of(sets: Mapping[str, PreparedSplit]) -> dict[str, KeyedArgument]:
    return {name: data.file for name, data in sets.items()}
