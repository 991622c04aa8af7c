"""BACE: a warm start on both branches' returns, then TD learning. Only the critic is trained.

It needs no checkpoints. Nearly all of its time goes into the backbone, whose outputs are stored, so
a job that starts again is soon back where it was.
"""

import json
import random
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from whentoask.benchmarks.simmc.game import PromptConfig, RewardConfig
from whentoask.core.files import write_text
from whentoask.core.step import Statistics, Workspace
from whentoask.core.terminal import progress
from whentoask.environments.qa.clarify_then_answer import ClarifyThenAnswer
from whentoask.methods.critics import CriticTraining, Proposals
from whentoask.methods.critics.arenas import arena_of
from whentoask.methods.critics.backbone import Backbone
from whentoask.methods.critics.critic import Learner, Transition, stacked
from whentoask.methods.critics.policy import ANSWERING, ASKING, CriticInputs, Fork, branch_values
from whentoask.models.source import ModelSource

State = Any  # the arena's

TRIALS = 2  # of each branch, at each state of the warm start


class Trial(NamedTuple):
    state: Tensor
    moves: Tensor
    returns: Tensor  # of asking and then answering, and of answering now


def train(
    workspace: Workspace,
    model: ModelSource,
    proposals: Proposals,
    seed: int,
    cache: Path,
    episodes: Path,
    at_most: int | None,
    settings: CriticTraining,
    stakes: RewardConfig | None = None,
    view: PromptConfig | None = None,
    environment: ClarifyThenAnswer | None = None,
) -> Statistics:
    backbone, arena = Backbone(model, proposals, seed, cache), arena_of(stakes, view, environment)
    trainer = BaceTrainer(CriticInputs(backbone, arena), settings, seed)
    curve = trainer.fit(arena.starts(episodes, at_most))
    trainer.learner.critic.save(workspace.out)
    write_text(workspace.out / "curve.json", json.dumps(curve))
    return {"rounds": len(curve), "hidden_states_computed": backbone.states_computed}


class BaceTrainer:
    def __init__(self, reader: CriticInputs, settings: CriticTraining, seed: int) -> None:
        self.reader, self.arena, self.settings = reader, reader.arena, settings
        # Apart, so that ablations walk the same episodes, and find their states stored.
        self.walk, self.draw = random.Random(f"walk {seed}"), random.Random(f"draw {seed}")
        torch.manual_seed(seed)
        self.learner = Learner(reader.backbone.hidden_size, settings.inputs, settings.learning_rate)
        self.buffer: deque[tuple[Transition, float]] = deque(maxlen=settings.buffer)
        self.steps = 0

    def fit(self, starts: Sequence[State]) -> list[dict[str, float]]:
        settings = self.settings
        self._warm_start(starts[: settings.warm_episodes])
        curve = []
        with progress("TD learning", settings.rounds) as reach:
            for step in range(1, settings.rounds + 1):
                chosen = self.walk.sample(starts, min(settings.episodes_per_round, len(starts)))
                reward = fmean(self._collect(chosen))
                loss = fmean(self._update() for _ in range(settings.steps_per_round))
                curve.append({"step": step, "loss": loss, "reward": reward})
                reach(step)
        return curve

    def _warm_start(self, starts: Sequence[State]) -> None:
        settled: list[Trial] = []
        unsettled: list[Trial] = []
        with progress("Warm start", len(starts)) as reach:
            for at in range(0, len(starts), self.settings.warm_batch):
                for state, trial in self._walk_by_coin(starts[at : at + self.settings.warm_batch]):
                    (settled if self.arena.is_settled(state) else unsettled).append(trial)
                reach(at)
        size = max(len(settled), len(unsettled))
        trials = [
            kind[at % len(kind)] for kind in (settled, unsettled) if kind for at in range(size)
        ]
        critic = self.learner.critic
        for _ in range(self.settings.warm_epochs):
            self.draw.shuffle(trials)
            for at in range(0, len(trials), self.settings.batch):
                batch = stacked(trials[at : at + self.settings.batch])
                errors = critic.q(batch.moves) - batch.returns
                gap = errors[..., ASKING] - errors[..., ANSWERING]
                self.learner.descend(errors, gap, critic.v(batch.state) - batch.returns.mean(1))
        self.learner.move_target()

    def _walk_by_coin(self, states: Sequence[State]) -> list[tuple[State, Trial]]:
        found = []
        while states:
            forks = self.reader.forks([state for state in states for _ in range(TRIALS)], self.walk)
            asked = self.reader.forks([fork.after(ASKING) for fork in forks], self.walk)
            for fork, later in zip(forks, asked, strict=True):
                ends = (later.after(ANSWERING), fork.after(ANSWERING))
                returns = fork.row.new_tensor([self._gain(fork.state, end) for end in ends])
                found.append((fork.state, Trial(fork.row, fork.moves, returns)))
            onward = [later.state for later in asked[::TRIALS] if self.walk.random() < 0.5]
            states = [state for state in onward if state.may_ask]
        return found

    def _collect(self, starts: Sequence[State]) -> list[float]:
        """Play these episodes into the buffer, and return their rewards."""
        paths: list[list[tuple[Fork, int]]] = [[] for _ in starts]
        live = dict(enumerate(starts))
        while live := {at: state for at, state in live.items() if not state.over}:
            forks = self.reader.forks(list(live.values()), self.draw)
            values = branch_values(self.learner.critic, forks) / self.settings.temperature
            for at, fork, asking in zip(live, forks, values.softmax(1)[:, ASKING], strict=True):
                chance = 0.5 * self.settings.explore + float(asking) * (1 - self.settings.explore)
                branch = ASKING if fork.state.may_ask and self.draw.random() < chance else ANSWERING
                paths[at].append((fork, branch))
                live[at] = fork.after(branch)

        ends = [path[-1][0].after(ANSWERING) for path in paths]
        for path, end in zip(paths, ends, strict=True):
            for (fork, branch), (following, _) in zip(path, [*path[1:], path[-1]], strict=True):
                transition = Transition(
                    state=fork.row,
                    move=fork.moves[branch],
                    reward=fork.row.new_tensor(self._gain(fork.state, fork.after(branch))),
                    following=following.row,
                    goes_on=fork.row.new_tensor(branch == ASKING),
                    alternatives=fork.moves if fork.state.may_ask else fork.moves[[ANSWERING] * 2],
                )
                self.buffer.append((transition, self._gain(fork.state, end)))
        return list(map(self.arena.reward, ends))

    def _update(self) -> float:
        learner = self.learner
        transitions, seen = zip(*self.draw.choices(self.buffer, k=self.settings.batch), strict=True)
        batch = stacked(transitions)
        q_target = (learner.bootstrapped(batch) + batch.reward.new_tensor(seen)) / 2
        v_target = learner.target.q(batch.alternatives).amin(0).amax(-1)
        loss = learner.descend(
            learner.critic.q(batch.move) - q_target, learner.critic.v(batch.state) - v_target
        )
        self.steps += 1
        if self.steps % self.settings.target_every == 0:
            learner.move_target()
        return loss

    def _gain(self, before: State, after: State) -> float:
        return float(self.arena.reward(after) - self.arena.reward(before))
