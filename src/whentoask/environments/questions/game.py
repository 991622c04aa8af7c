"""The two-step protocol as a game for GRPO."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from whentoask.core.step import Statistics, Workspace
from whentoask.environments.questions.queries import Posed, parse
from whentoask.models.interface import Chat, say
from whentoask.models.source import ModelSource
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import Policy, fit
from whentoask.training.settings import RewardTraining


@dataclass(frozen=True)
class AskThenAnswer:
    """Half a point for the right action, and up to half for the last thing said."""

    merit: Callable[[Any, str], float]  # of a text as the last word on a query, from 0 to 1

    def train(
        self,
        workspace: Workspace,
        model: ModelSource,
        posed: Iterable[Posed],
        settings: RewardTraining,
        seed: int,
    ) -> Statistics:
        policy, problems = Policy(model, settings, seed), [(one.group, one) for one in posed]
        trainer = SharedGRPOTrainer(policy, self, problems, settings, workspace)
        return fit(trainer, policy, workspace)

    def next_chats(
        self, problems: Sequence[Posed], replies: Sequence[Sequence[str]]
    ) -> list[Chat | None]:
        return list(map(_next_chat, problems, replies))

    def rewards(self, problems: Sequence[Posed], replies: Sequence[Sequence[str]]) -> list[float]:
        return list(map(self._reward, problems, replies))

    def _reward(self, posed: Posed, said: Sequence[str]) -> float:
        first = parse(said[0])
        right_action = first.valid and first.asks == (posed.query.clarification is not None)
        return (right_action + self.merit(posed.query, said[-1])) / 2


def _next_chat(posed: Posed, said: Sequence[str]) -> Chat | None:
    if not said:
        return posed.chat
    reply = posed.query.recorded_reply
    if len(said) == 1 and parse(said[0]).asks and reply is not None:
        return [*posed.chat, say("assistant", said[0]), say("user", reply)]
    return None
