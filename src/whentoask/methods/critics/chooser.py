"""Ask or answer: the model writes one of each, and a critic picks between them."""

import random
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from whentoask.core.step import Statistics, Workspace
from whentoask.environments.reference_game.game import State
from whentoask.environments.reference_game.play import evaluate
from whentoask.environments.reference_game.rules import Rules, View
from whentoask.environments.reference_game.transcripts import Turn
from whentoask.methods.critics.arenas import Arena, GameArena
from whentoask.methods.critics.backbone import Backbone, Branches, propose
from whentoask.methods.critics.critic import Critic
from whentoask.methods.critics.settings import Proposals
from whentoask.models.connect import connect
from whentoask.models.interface import Completion
from whentoask.models.source import ModelSource

ASKING, ANSWERING = 0, 1


class Fork(NamedTuple):
    """A state's two branches, and the critic's rows for all three."""

    state: Any
    said: tuple[str, str]
    row: Tensor
    moves: Tensor
    written: Branches

    def after(self, branch: int) -> Any:
        return self.state.after(self.said[branch])


class Reader:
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
    def __init__(self, critic: Critic, reader: Reader) -> None:
        self.critic, self.reader = critic, reader

    def __call__(self, states: Sequence[State]) -> list[Turn]:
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


def predict(
    workspace: Workspace,
    model: ModelSource,
    actor: ModelSource | None,
    critic: Path,
    proposals: Proposals,
    seed: int,
    cache: Path,
    episodes: Path,
    rules: Rules,
    view: View,
    episodes_per_batch: int,
) -> Statistics:
    reader = Reader(Backbone(model, proposals, seed, cache), GameArena(rules, view), actor)
    chooser = Chooser(Critic.load(critic), reader)
    played = evaluate(workspace, chooser, reader.chat, episodes, rules, episodes_per_batch)
    return {"episodes": played, "hidden_states_computed": reader.backbone.states_computed}


def pick(branch: Sequence[Completion], generator: random.Random | None) -> int:
    if generator:
        return generator.randrange(len(branch))
    return max(range(len(branch)), key=lambda at: fmean(branch[at].logprobs or [0]))
