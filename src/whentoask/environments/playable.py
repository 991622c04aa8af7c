"""Benchmarks that another program can play, and the Gymnasium interface through which it does."""

import random
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

from pydantic import PositiveFloat

from whentoask.core.errors import UserError, shortened
from whentoask.core.outcomes import Outcome
from whentoask.core.stored import Arm
from whentoask.core.text.reasoning import without_reasoning
from whentoask.environments.rollout import Environment
from whentoask.models.interface import Chat, Completion, say
from whentoask.planning.benchmark import Benchmark, PolicySpec, RunArguments, StudySettings, Task
from whentoask.planning.workload import PreparedSplit

Info = dict[str, Any]


class PlayableSettings(StudySettings):
    ask_weight: PositiveFloat | None = None  # in SFT, of a decision to ask. None balances the two.
    thresholds: bool = True  # whether each policy with a score is also tested with a threshold


Kind = TypeVar("Kind", bound=PlayableSettings, covariant=True)


class Playable(Benchmark[Kind, RunArguments]):
    """A benchmark whose episodes are chats in text. Each of its states names its `item`."""

    environment: Environment[Any]

    @abstractmethod
    def split(self, name: str, dataset: str) -> PreparedSplit:
        """The `train`, `dev` or `test` items. `dataset` says which, if there are several tests."""

    @abstractmethod
    def demonstrations_of(self, data: PreparedSplit) -> PreparedSplit:
        """A split's examples for SFT."""

    @abstractmethod
    def preferences_of(self, data: PreparedSplit) -> PreparedSplit:
        """A split's pairs for DPO."""

    @abstractmethod
    def outcome_of(
        self, arm: Arm, dataset: str, start: Any, turns: Sequence[Completion]
    ) -> Outcome:
        """Score the turns that another program took in one episode."""

    def calibrates(self, task: Task, policy: PolicySpec) -> bool:
        """Whether a policy is also tested with a threshold on its score, if it has one."""
        is_main = self.settings.thresholds and not (self.alone or task.arm.variant)
        return bool(is_main and policy.model and policy.model.folder and not policy.model.wrapper)


class GymEnvironment:
    """One episode at a time, with Gymnasium's signatures.

    An observation is a chat, and an action is the text of the next reply.
    """

    def __init__(self, rules: Environment[Any], starts: Mapping[str, Any]) -> None:
        self._rules, self._starts = rules, starts
        self._draw, self._unplayed = random.Random(), list[str]()
        self._state: Any = None

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def ids(self) -> list[str]:
        """The ids of its items, in the order of the split."""
        return list(self._starts)

    def copy(self) -> Self:
        """Return a new environment on the same items, to play episodes side by side."""
        return type(self)(self._rules, self._starts)

    __copy__ = copy

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Chat, Info]:
        """Start an episode, and return its first chat and `{"id": ...}`.

        Items come in a random order that `seed` fixes, and each comes once before any comes again.
        `options={"id": ...}` chooses the item instead.
        """
        if strange := set(options or ()) - {"id"}:
            raise UserError(f"`reset` has no option {min(strange)!r}. Its only option is 'id'.")
        if seed is not None:
            self._draw, self._unplayed = random.Random(int(seed)), []
        if options:
            if (item := str(options["id"])) not in self._starts:
                raise UserError(f"This split has no item {shortened(item, 80)!r}. See `ids`.")
        else:
            self._unplayed = self._unplayed or self._draw.sample(self.ids, len(self))
            item = self._unplayed.pop()
        self._state = self._starts[item]
        return _copied(self._rules.observe(self._state) or []), {"id": item}

    def step(self, action: str) -> tuple[Chat, float, bool, bool, Info]:
        """Reply, and return the chat, the reward, `terminated`, `truncated` and the info.

        The whole reward comes at the last step, whose info adds `should_ask` and `questions`. The
        rules end every episode within a few turns, so `truncated` is always false.
        """
        if not isinstance(action, str):
            raise UserError(f"`step` takes the text of a reply, not a {type(action).__name__}.")
        if self._state is None or not (before := self._rules.observe(self._state)):
            raise UserError("No episode is under way. Call `reset` first.")
        text = without_reasoning(action)
        (state,) = self._rules.step([self._state], [text])
        self._state, info = state, {"id": state.item}
        if chat := self._rules.observe(state):
            return _copied(chat), 0.0, False, False, info
        info |= {"should_ask": state.should_ask, "questions": state.questions}
        (reward,) = self._rules.rewards([state])
        return _copied([*before, say("assistant", text)]), float(reward), True, False, info

    def close(self) -> None:
        """It holds nothing that needs closing."""


def _copied(chat: Chat) -> Chat:
    """Episodes share their messages, and a caller may change the ones that it gets."""
    return [dict(message) for message in chat]
