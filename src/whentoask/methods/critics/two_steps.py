"""A critic's choice as the first of the two steps. The model alone takes the second."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whentoask.core.step import Statistics, Workspace
from whentoask.environments.items.environment import Items
from whentoask.environments.questions import steps
from whentoask.environments.questions.environment import Player, Questions, Speakers
from whentoask.environments.questions.queries import BareQuery, Posed
from whentoask.environments.questions.two_steps import TwoSteps
from whentoask.methods.critics.arenas import Exchange, TwoStepArena
from whentoask.methods.critics.backbone import Backbone
from whentoask.methods.critics.chooser import Reader, branch_values, pick
from whentoask.methods.critics.critic import Critic
from whentoask.methods.critics.settings import Proposals
from whentoask.models.interface import Chat, Completion
from whentoask.models.source import ModelSource

Valued = tuple[Completion, float]


def predict(
    workspace: Workspace,
    environment: TwoSteps,
    player: Player,
    model: ModelSource,
    sets: dict[str, Path],
    max_new_tokens: int,
    batch: int,
    user: ModelSource | None,
    at_most: int | None,
    actor: ModelSource | None,
    critic: Path,
    proposals: Proposals,
    seed: int,
    cache: Path,
) -> Statistics:
    reader = Reader(Backbone(model, proposals, seed, cache), TwoStepArena(environment), actor)
    judge = Critic.load(critic)

    def first_turns(queries: Sequence[Posed]) -> list[Valued]:
        return [
            (question if asking > answering else answer, asking - answering)
            for (question, asking), (answer, answering) in _valued(judge, reader, queries)
        ]

    class Choosing(Player):
        def play(self, _: Questions, speakers: Speakers, records: Sequence[Any]) -> list[Any]:
            return environment.play_after(first_turns, speakers, records)

    common = sets, max_new_tokens, batch, user, at_most
    return steps.predict(workspace, environment, Choosing(), actor or model, *common)


def values_of_replies(critic: Critic, backbone: Backbone, chat: Chat) -> list[tuple[str, float]]:
    """A question and an answer to the end of any chat, each with the critic's value of it."""
    query = BareQuery(id="", question=chat[-1]["content"], self_contained="")
    reader = Reader(backbone, TwoStepArena(Items()))
    (both,) = _valued(critic, reader, [Posed("", chat[:-1], query, None)])
    return [(said.text, value) for said, value in both]


def _valued(critic: Critic, reader: Reader, queries: Sequence[Posed]) -> list[list[Valued]]:
    forks = reader.forks(list(map(Exchange, queries)))
    return [
        [
            (branch[pick(branch, None)], value)
            for branch, value in zip(fork.written, values, strict=True)
        ]
        for fork, values in zip(forks, branch_values(critic, forks).tolist(), strict=True)
    ]
