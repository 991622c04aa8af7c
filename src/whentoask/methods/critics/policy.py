"""The policy of a critic: the model writes a question and an answer, and the critic picks one."""

import random
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from whentoask.benchmarks.items.environment import ItemEnv
from whentoask.benchmarks.simmc.environment import Turn, evaluate
from whentoask.benchmarks.simmc.game import GameState, PromptConfig, Rules
from whentoask.core.step import Statistics, Workspace
from whentoask.data.records import PosedQuery, Query
from whentoask.environments.qa import benchmark
from whentoask.environments.qa.clarify_then_answer import ClarifyThenAnswer
from whentoask.environments.qa.environment import EvalModels, QAEnvironment, QAPolicy
from whentoask.methods.critics import Proposals
from whentoask.methods.critics.arenas import Arena, Exchange, GameArena, TwoStepArena
from whentoask.methods.critics.backbone import Backbone, Branches, propose
from whentoask.methods.critics.critic import Critic
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, Completion
from whentoask.models.source import ModelSource

ASKING, ANSWERING = 0, 1

Valued = tuple[Completion, float]


class Fork(NamedTuple):
    """A state's two branches, and the critic's rows for all three."""

    state: Any
    said: tuple[str, str]
    row: Tensor
    moves: Tensor
    written: Branches

    def after(self, branch: int) -> Any:
        return self.state.after(self.said[branch])


class CriticInputs:
    """Turns states into what a critic reads."""

    def __init__(
        self,
        backbone: Backbone,
        arena: Arena,
        actor: ModelSource | None = None,
    ) -> None:
        """The frozen model reads the states. It also proposes the moves, unless an `actor` does."""
        self.backbone, self.arena, self.chat = backbone, arena, arena.chat
        self.actor = connect(actor) if actor else None

    def rows(self, pairs: Sequence[tuple[Any, str | None]]) -> Tensor:
        """A row for each move in its state, where None stands for the state itself."""
        chats = [self.chat(state) for state, _ in pairs]
        said = [""] * len(pairs) + [text or "" for _, text in pairs]
        before, after = self.backbone.hidden(chats * 2, said).chunk(2)
        beliefs = [self.arena.features(state, text) for state, text in pairs]
        return torch.cat([before, after, before.new_tensor(beliefs)], dim=1)

    def forks(self, states: Sequence[Any], generator: random.Random | None = None) -> list[Fork]:
        """Return each state's two branches: its likeliest proposals, or else random ones."""
        backbone, chats, labels = self.backbone, list(map(self.chat, states)), self.arena.openings
        if self.actor:
            written = propose(self.actor, chats, labels, backbone.settings, backbone.seed)
        else:
            written = backbone.proposals(chats, labels)
        # All proposals are read now, while their prompts are still encoded.
        texts = [[reply.text for branch in both for reply in branch] for both in written]
        wanted = [
            (s, text) for s, said in zip(states, texts, strict=True) for text in (None, *said)
        ]
        rows = self.rows(wanted).unflatten(0, (len(states), -1))
        forks = []
        for state, both, said, read in zip(states, written, texts, rows, strict=True):
            question, answer = (pick(branch, generator) for branch in both)
            answer += len(both[ASKING])
            moves = read[1:][[question, answer]]
            forks.append(Fork(state, (said[question], said[answer]), read[0], moves, both))
        return forks


@torch.no_grad()
def branch_values(critic: Critic, forks: Sequence[Fork]) -> Tensor:
    """The lesser twin's Q of asking and of answering. A question past the limit is never picked."""
    values = critic.q(torch.stack([fork.moves for fork in forks])).amin(0)
    values[[not fork.state.may_ask for fork in forks], ASKING] = -torch.inf
    return values


class Chooser:
    def __init__(self, critic: Critic, reader: CriticInputs) -> None:
        self.critic, self.reader = critic, reader

    def __call__(self, states: Sequence[GameState]) -> list[Turn]:
        backbone = self.reader.backbone
        start = time.perf_counter() + backbone.seconds_saved
        forks = self.reader.forks(states)
        values = branch_values(self.critic, forks).tolist()
        seconds = (time.perf_counter() + backbone.seconds_saved - start) / len(states)
        turns = []
        for fork, (asking, answering) in zip(forks, values, strict=True):
            said = fork.said[ASKING if asking > answering else ANSWERING]
            written = [reply for branch in fork.written for reply in branch]
            turn = Turn(
                said=said,
                seconds=seconds,
                tokens_read=written[0].prompt_tokens,
                tokens_written=sum(len(completion.logprobs or ()) for completion in written),
                ask_score=asking - answering if fork.state.may_ask else None,
                considered=[completion.text for completion in written if completion.text != said],
            )
            turns.append(turn)
        return turns


def predict_game(
    workspace: Workspace,
    model: ModelSource,
    actor: ModelSource | None,
    critic: Path,
    proposals: Proposals,
    seed: int,
    cache: Path,
    episodes: Path,
    rules: Rules,
    view: PromptConfig,
    episodes_per_batch: int,
) -> Statistics:
    reader = CriticInputs(Backbone(model, proposals, seed, cache), GameArena(rules, view), actor)
    chooser = Chooser(Critic.load(critic), reader)
    played = evaluate(workspace, chooser, reader.chat, episodes, rules, episodes_per_batch)
    return {"episodes": played, "hidden_states_computed": reader.backbone.states_computed}


def pick(branch: Sequence[Completion], generator: random.Random | None) -> int:
    if generator:
        return generator.randrange(len(branch))
    return max(range(len(branch)), key=lambda at: fmean(branch[at].logprobs or [0]))


def predict(
    workspace: Workspace,
    environment: ClarifyThenAnswer,
    player: QAPolicy,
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
    reader = CriticInputs(Backbone(model, proposals, seed, cache), TwoStepArena(environment), actor)
    judge = Critic.load(critic)

    def first_turns(queries: Sequence[PosedQuery]) -> list[Valued]:
        return [
            (question if asking > answering else answer, asking - answering)
            for (question, asking), (answer, answering) in _valued(judge, reader, queries)
        ]

    class Choosing(QAPolicy):
        def play(self, _: QAEnvironment, speakers: EvalModels, records: Sequence[Any]) -> list[Any]:
            return environment.play_after(first_turns, speakers, records)

    common = sets, max_new_tokens, batch, user, at_most
    return benchmark.predict(workspace, environment, Choosing(), actor or model, *common)


def values_of_replies(critic: Critic, backbone: Backbone, chat: Chat) -> list[tuple[str, float]]:
    """A question and an answer to the end of any chat, each with the critic's value of it."""
    query = Query(id="", question=chat[-1]["content"], self_contained="")
    reader = CriticInputs(backbone, TwoStepArena(ItemEnv()))
    (both,) = _valued(critic, reader, [PosedQuery("", chat[:-1], query, None)])
    return [(said.text, value) for said, value in both]


def _valued(
    critic: Critic, reader: CriticInputs, queries: Sequence[PosedQuery]
) -> list[list[Valued]]:
    forks = reader.forks(list(map(Exchange, queries)))
    return [
        [
            (branch[pick(branch, None)], value)
            for branch, value in zip(fork.written, values, strict=True)
        ]
        for fork, values in zip(forks, branch_values(critic, forks).tolist(), strict=True)
    ]
