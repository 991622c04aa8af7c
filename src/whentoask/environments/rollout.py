"""The `Environment` protocol, and `rollout`, the one loop that plays episodes in an environment.

GRPO, DAPO, ArCHer, BACE and the reference game's evaluation all play through it. An observation is
a chat, and an action is the text of the policy's reply.
"""

import math
from collections.abc import Callable, Sequence
from itertools import count, islice
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic import PlainValidator

from whentoask.core.errors import UserError
from whentoask.core.step import Component
from whentoask.models.interface import Chat, say

BELIEF_FEATURES = 13  # how many numbers a critic reads besides the model's hidden states


class EpisodeState(Protocol):
    """A state is immutable, since BACE tries both actions from the same one."""

    @property
    def group(self) -> str:
        """The episodes of a group share a prefix, and so a training step."""

    @property
    def should_ask(self) -> bool:
        """Whether the episode needs a question."""

    @property
    def questions(self) -> int:
        """How many questions the policy has asked."""

    @property
    def readable(self) -> bool:
        """Whether each of the policy's turns was a question or an answer."""


State = TypeVar("State", bound=EpisodeState)
Info = TypeVar("Info")


class Environment(Protocol[State]):
    """`step` and `rewards` take many states at once, so that a model in them can batch."""

    def starts(self, split: Path, limit: int | None) -> list[State]:
        """The first state of each episode in the first `limit` records of a prepared split."""

    def observe(self, state: State) -> Chat | None:
        """The chat to which the policy replies next, or None if the episode is over."""

    def step(self, states: Sequence[State], actions: Sequence[str]) -> list[State]:
        """The state after each action."""

    def rewards(self, states: Sequence[State]) -> list[float]:
        """The return of each episode that ends in one of these states."""

    @property
    def max_turns(self) -> int | None:
        """The most turns that its rules allow, if that replaces a trainer's `max_turns`."""


class CriticEnvironment(Environment[State], Protocol):
    """What ArCHer and BACE need besides, to value asking against answering."""

    @property
    def openings(self) -> tuple[str, str]:
        """How a question begins, and how an answer does."""

    def may_ask(self, state: State) -> bool: ...

    def is_settled(self, state: State) -> bool:
        """Whether no question is needed any more. BACE's warm start balances the two kinds."""

    def earned(self, state: State) -> float:
        """The reward so far, of an episode that need not be over."""

    def belief_features(self, state: State, action: str | None) -> list[float]:
        """The `BELIEF_FEATURES` of an action in a state or, with None, of the state itself."""


# As the arguments of steps, which get them packed.
EnvironmentArgument = Annotated[Environment[Any], PlainValidator(Component.model_validate)]
CriticArgument = Annotated[CriticEnvironment[Any], PlainValidator(Component.model_validate)]

# From states and their observations to an action for each, with whatever else its caller keeps.
Policy = Callable[[Sequence[State], Sequence[Chat]], Sequence[tuple[str, Info]]]


class Timestep(NamedTuple, Generic[State, Info]):
    state: State
    chat: Chat
    action: str
    info: Info
    after: State


class Episode(NamedTuple):
    """A finished episode, as a reward of the user's sees it."""

    messages: Chat  # the last prompt, and the reply to it
    replies: Sequence[str]  # all that the policy said
    questions: int  # how many of those asked
    should_ask: bool
    reward: float  # the benchmark's own


def rollout(
    environment: Environment[State],
    policy: Policy[State, Info],
    starts: Sequence[State],
    max_turns: int | None = None,
) -> list[list[Timestep[State, Info]]]:
    """Return a trajectory from each start. Each turn of all live episodes is one batch."""
    trajectories: list[list[Timestep[State, Info]]] = [[] for _ in starts]
    current = dict(enumerate(starts))
    for _ in islice(count(), max_turns):
        chats = {at: chat for at, state in current.items() if (chat := environment.observe(state))}
        if not chats:
            break
        states = [current[at] for at in chats]
        chosen = policy(states, list(chats.values()))
        afters = environment.step(states, [action for action, _ in chosen])
        for at, (action, info), after in zip(chats, chosen, afters, strict=True):
            trajectories[at].append(Timestep(current[at], chats[at], action, info, after))
        current = dict(zip(chats, afters, strict=True))
    return trajectories


def returns(
    environment: Environment[State],
    trajectories: Sequence[Sequence[Timestep]],
    custom_reward: Callable[[Episode], float] | None = None,
) -> list[float]:
    """Return the environment's reward for each trajectory, or else a user's."""
    rewards = environment.rewards([steps[-1].after for steps in trajectories])
    if not custom_reward:
        return rewards
    return [_finite(custom_reward(one)) for one in map(_as_episode, trajectories, rewards)]


def _as_episode(steps: Sequence[Timestep], reward: float) -> Episode:
    last, replies = steps[-1], [step.action for step in steps]
    messages = [*last.chat, say("assistant", last.action)]
    return Episode(messages, replies, last.after.questions, last.after.should_ask, float(reward))


def _finite(reward: object) -> float:
    if not isinstance(reward, Real) or not math.isfinite(reward):
        raise UserError(f"A reward must be a finite number, and not {reward!r:.80}.")
    return float(reward)
