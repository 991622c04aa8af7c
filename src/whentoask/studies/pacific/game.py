"""The two-step protocol as a game for GRPO."""

from collections.abc import Sequence
from pathlib import Path

from whentoask.files import read_records
from whentoask.models.interface import Chat, say
from whentoask.models.source import ModelSource
from whentoask.step import Statistics, Workspace
from whentoask.studies.pacific import prompts
from whentoask.studies.pacific.dialogues import Dialogue, Query
from whentoask.studies.pacific.replies import official_score, parse
from whentoask.studies.pacific.user import recorded_reply
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import Policy, fit
from whentoask.training.settings import RewardTraining

Problem = tuple[Chat, Query]  # a query and its history


def train(
    workspace: Workspace, model: ModelSource, dialogues: Path, settings: RewardTraining, seed: int
) -> Statistics:
    problems = [
        (dialogue.id, problem)
        for dialogue in read_records(dialogues, Dialogue)
        for problem in prompts.histories(dialogue)
    ]
    policy = Policy(model, settings, seed)
    trainer = SharedGRPOTrainer(policy, AskThenAnswer(), problems, settings, workspace)
    return fit(trainer, policy, workspace)


class AskThenAnswer:
    """Half a point for the right action, and up to half for the final answer's official F1."""

    def next_chats(
        self, problems: Sequence[Problem], replies: Sequence[Sequence[str]]
    ) -> list[Chat | None]:
        return [_next_chat(*problem, said) for problem, said in zip(problems, replies, strict=True)]

    def rewards(self, problems: Sequence[Problem], replies: Sequence[Sequence[str]]) -> list[float]:
        return [_reward(query, said) for (_, query), said in zip(problems, replies, strict=True)]


def _next_chat(history: Chat, query: Query, said: Sequence[str]) -> Chat | None:
    chat = [*history, say("user", query.question)]
    if not said:
        return chat
    if len(said) == 1 and parse(said[0]).asks:
        return [*chat, say("assistant", said[0]), say("user", recorded_reply(query))]
    return None


def _reward(query: Query, said: Sequence[str]) -> float:
    first = parse(said[0])
    right_action = first.valid and first.asks == (query.clarification is not None)
    _, f1 = official_score(said[-1], query.gold)
    return (right_action + f1) / 2
