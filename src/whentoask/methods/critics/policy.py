"""The policy of a critic: the model writes a question and an answer, and the critic picks one.

`CriticInputs` builds what the critic reads, in training too.
"""

import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from whentoask.core.step import Statistics, Workspace
from whentoask.environments.qa import benchmark
from whentoask.environments.qa.clarify_then_answer import ClarifyThenAnswer
from whentoask.environments.qa.environment import EvalModels, QAEnvironment, QAPolicy
from whentoask.environments.rollout import CriticEnvironment, EpisodeState
from whentoask.methods.critics import Proposals
from whentoask.methods.critics.backbone import Backbone, BranchProposals, propose
from whentoask.methods.critics.critic import Critic
from whentoask.models.connect import connect
from whentoask.models.interface import Completion
from whentoask.models.source import ModelSource

ASKING, ANSWERING = 0, 1


class Fork(NamedTuple):
    """A state's two branches. Each field with two entries has asking first, then answering."""

    state: EpisodeState
    may_ask: bool
    actions: tuple[Completion, Completion]
    row: Tensor  # the critic's input for the state
    action_rows: Tensor  # and for the two actions
    proposals: BranchProposals  # all from which the actions were picked


class CriticInputs:
    """Turns states and actions into the rows that a critic reads."""

    def __init__(
        self,
        backbone: Backbone,
        environment: CriticEnvironment[Any],
        actor: ModelSource | None = None,
    ) -> None:
        """The frozen model reads the states. It also proposes actions, unless an `actor` does."""
        self.backbone, self.environment = backbone, environment
        self.actor = connect(actor) if actor else None

    def rows(self, pairs: Sequence[tuple[EpisodeState, str | None]]) -> Tensor:
        """Return a row for each action in its state, where None stands for the state itself."""
        chats = [self.environment.observe(state) or [] for state, _ in pairs]
        actions = [""] * len(pairs) + [action or "" for _, action in pairs]
        before, after = self.backbone.hidden(chats * 2, actions).chunk(2)
        beliefs = [self.environment.belief_features(state, action) for state, action in pairs]
        return torch.cat([before, after, before.new_tensor(beliefs)], dim=1)

    def forks(self, states: Sequence[EpisodeState], rng: random.Random | None = None) -> list[Fork]:
        """Return each state's two branches: its likeliest proposals or, with `rng`, random ones."""
        if not states:
            return []
        backbone, environment = self.backbone, self.environment
        chats, openings = [environment.observe(one) or [] for one in states], environment.openings
        if self.actor:
            written = propose(self.actor, chats, openings, backbone.settings, backbone.seed)
        else:
            written = backbone.proposals(chats, openings)
        # All proposals are read now, while their prompts are still encoded.
        wanted = [
            (state, action)
            for state, (questions, answers) in zip(states, written, strict=True)
            for action in (None, *(proposal.text for proposal in questions + answers))
        ]
        rows = self.rows(wanted).unflatten(0, (len(states), -1))
        forks = []
        for state, (questions, answers), read in zip(states, written, rows, strict=True):
            question, answer = _pick(questions, rng), _pick(answers, rng)
            actions = questions[question], answers[answer]
            action_rows = read[1:][[question, len(questions) + answer]]
            may_ask = environment.may_ask(state)
            forks.append(Fork(state, may_ask, actions, read[0], action_rows, (questions, answers)))
        return forks


@torch.no_grad()
def branch_values(critic: Critic, forks: Sequence[Fork]) -> Tensor:
    """The lesser twin's Q of asking and of answering. A question past the limit is never picked."""
    values = critic.q(torch.stack([fork.action_rows for fork in forks])).amin(0)
    values[[not fork.may_ask for fork in forks], ASKING] = -torch.inf
    return values


class CriticChoice(NamedTuple):
    question: Completion
    answer: Completion
    asking: float  # the critic's value of it
    answering: float
    proposals: list[Completion]

    @property
    def score(self) -> float:
        return self.asking - self.answering

    def action(self, threshold: float = 0) -> Completion:
        return self.question if self.score > threshold else self.answer


class CriticPolicy(NamedTuple):
    critic: Critic
    inputs: CriticInputs

    @classmethod
    def load(
        cls,
        environment: CriticEnvironment[Any],
        model: ModelSource,
        actor: ModelSource | None,
        critic: Path,
        proposals: Proposals,
        seed: int,
        cache: Path | None,
    ) -> Self:
        inputs = CriticInputs(Backbone(model, proposals, seed, cache), environment, actor)
        return cls(Critic.load(critic), inputs)

    def choose(self, states: Sequence[EpisodeState]) -> list[CriticChoice]:
        forks = self.inputs.forks(states)
        values = branch_values(self.critic, forks).tolist()
        return [
            CriticChoice(
                *fork.actions,
                asking,
                answering,
                fork.proposals[ASKING] + fork.proposals[ANSWERING],
            )
            for fork, (asking, answering) in zip(forks, values, strict=True)
        ]


def predict(
    workspace: Workspace,
    environment: ClarifyThenAnswer,
    policy: QAPolicy,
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
    """Evaluate on questions. The critic chooses the first turn, and the model takes the second."""
    common = sets, max_new_tokens, batch, user, at_most
    if not Critic.is_in(critic):
        return benchmark.predict(workspace, environment, policy, model, *common)
    chooser = CriticPolicy.load(environment, model, actor, critic, proposals, seed, cache)

    def first_turns(starts: Sequence[EpisodeState]) -> list[tuple[Completion, Completion, float]]:
        return [(one.question, one.answer, one.score) for one in chooser.choose(starts)]

    class Choosing(QAPolicy):
        def play(self, _: QAEnvironment, models: EvalModels, records: Sequence[Any]) -> list[Any]:
            return environment.play_after(first_turns, models, records)

    return benchmark.predict(workspace, environment, Choosing(), actor or model, *common)


def _pick(proposals: Sequence[Completion], rng: random.Random | None) -> int:
    if rng:
        return rng.randrange(len(proposals))
    return max(range(len(proposals)), key=lambda at: fmean(proposals[at].logprobs or [0]))
