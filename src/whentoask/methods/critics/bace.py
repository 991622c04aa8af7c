"""BACE: a warm start on both branches' returns, then TD learning. Only the critic is trained.

Each loss is a sum of mean squared errors, with G an observed return and Q', V' the target network:

    warm start:  Q -> G,  Q(ask) - Q(answer) -> G(ask) - G(answer),  V -> the mean of both G
    TD:          Q -> (r + V'(next state) + G) / 2,  V -> the larger Q' of the two actions

It needs no checkpoints. Nearly all of its time goes into the backbone, whose outputs are stored, so
a job that starts again is soon back where it was. critic.py has the network.
"""

import random
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from whentoask.core.step import Statistics, Workspace
from whentoask.core.terminal import progress
from whentoask.environments.rollout import CriticArgument, EpisodeState, rollout
from whentoask.methods.critics import CriticTraining, Proposals
from whentoask.methods.critics.backbone import Backbone
from whentoask.methods.critics.critic import Critic, Learner, Transition, stacked
from whentoask.methods.critics.policy import (
    ANSWERING,
    ASKING,
    CriticInputs,
    CriticPolicy,
    Fork,
    branch_values,
)
from whentoask.models.interface import Chat
from whentoask.models.source import ModelSource
from whentoask.training.snapshots import Development, Snapshots, Standing

Branch = tuple[Fork, int]  # a fork, and the side of it that was taken
TRIALS = 2  # of each branch, at each state of the warm start


class WarmStartSample(NamedTuple):
    state: Tensor
    actions: Tensor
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
    environment: CriticArgument,
    development: Development | None = None,
) -> Statistics:
    """Its starting point is the SFT model, which decides without any critic."""
    backbone = Backbone(model, proposals, seed, cache)
    inputs = CriticInputs(backbone, environment)
    snapshots = Snapshots(workspace, settings.snapshots if development else 0)
    BaceTrainer(inputs, settings, seed).fit(environment.starts(episodes, at_most), snapshots)

    def standing(folder: Path) -> Standing:
        assert development
        if not Critic.is_in(folder):
            return development.standing_of_model(backbone.model)
        choose = CriticPolicy(Critic.load(folder), inputs).choose
        return development.standing(
            lambda states, _: [(one.action().text, None) for one in choose(states)]
        )

    kept = snapshots.keep_best(standing)
    return {"rounds": settings.rounds, "hidden_states_computed": backbone.states_computed, **kept}


class BaceTrainer:
    def __init__(self, inputs: CriticInputs, settings: CriticTraining, seed: int) -> None:
        self.inputs, self.environment, self.settings = inputs, inputs.environment, settings
        # One generator picks episodes, and another all else. So an ablation meets the same
        # episodes as the main run, and finds their hidden states in the cache.
        self.episode_rng = random.Random(f"walk {seed}")
        self.rng = random.Random(f"draw {seed}")
        torch.manual_seed(seed)
        self.learner = Learner(inputs.backbone.hidden_size, settings.inputs, settings.learning_rate)
        self.buffer: deque[tuple[Transition, float]] = deque(maxlen=settings.buffer)
        self.steps = 0

    def fit(self, starts: Sequence[EpisodeState], snapshots: Snapshots) -> None:
        settings = self.settings
        if snapshots.is_due(0, settings.rounds):
            snapshots.path(0)
        self._warm_start(starts[: settings.warm_episodes])
        with progress("TD learning", settings.rounds) as reach:
            for step in range(1, settings.rounds + 1):
                chosen = self.episode_rng.sample(
                    starts, min(settings.episodes_per_round, len(starts))
                )
                reward = fmean(self._collect(chosen))
                loss = fmean(self._update() for _ in range(settings.steps_per_round))
                snapshots.curve.append({"step": step, "loss": loss, "reward": reward})
                if snapshots.is_due(step, settings.rounds) or step == settings.rounds:
                    self.learner.critic.save(snapshots.path(step))
                reach(step)

    def _warm_start(self, starts: Sequence[EpisodeState]) -> None:
        """Regress on as many states that still need a question as on settled ones, which do not."""
        settled: list[WarmStartSample] = []
        unsettled: list[WarmStartSample] = []
        with progress("Warm start", len(starts)) as reach:
            for at in range(0, len(starts), self.settings.warm_batch):
                for state, trial in self._try_both_actions(
                    starts[at : at + self.settings.warm_batch]
                ):
                    (settled if self.environment.is_settled(state) else unsettled).append(trial)
                reach(at)
        size = max(len(settled), len(unsettled))
        trials = [
            kind[at % len(kind)] for kind in (settled, unsettled) if kind for at in range(size)
        ]
        critic = self.learner.critic
        for _ in range(self.settings.warm_epochs):
            self.rng.shuffle(trials)
            for at in range(0, len(trials), self.settings.batch):
                batch = stacked(trials[at : at + self.settings.batch])
                errors = critic.q(batch.actions) - batch.returns
                gap = errors[..., ASKING] - errors[..., ANSWERING]
                self.learner.step_on_mse(errors, gap, critic.v(batch.state) - batch.returns.mean(1))
        self.learner.update_target()

    def _try_both_actions(
        self, states: Sequence[EpisodeState]
    ) -> list[tuple[EpisodeState, WarmStartSample]]:
        """Try both branches of each state. A coin decides whether to go on after the question."""
        trials = []
        while states:
            forks = self.inputs.forks(
                [state for state in states for _ in range(TRIALS)], self.episode_rng
            )
            asked = self._after(forks, ASKING)
            going_on = [at for at, state in enumerate(asked) if self.environment.observe(state)]
            later = self.inputs.forks([asked[at] for at in going_on], self.episode_rng)
            ends = dict(enumerate(asked)) | dict(zip(going_on, self._after(later), strict=True))
            for fork, *both in zip(forks, ends.values(), self._after(forks), strict=True):
                returns = fork.row.new_tensor([self._gain(fork.state, end) for end in both])
                trials.append((fork.state, WarmStartSample(fork.row, fork.action_rows, returns)))
            onward = [state for state in asked[::TRIALS] if self.episode_rng.random() < 0.5]
            states = [state for state in onward if self.environment.may_ask(state)]
        return trials

    def _explore(
        self, states: Sequence[EpisodeState], _: Sequence[Chat]
    ) -> list[tuple[str, Branch]]:
        """The behaviour policy: a softmax over the two branches' values, or at times a coin."""
        forks, explore, chosen = self.inputs.forks(states, self.rng), self.settings.explore, []
        values = branch_values(self.learner.critic, forks) / self.settings.temperature
        for fork, asking in zip(forks, values.softmax(1)[:, ASKING], strict=True):
            chance = 0.5 * explore + float(asking) * (1 - explore)
            branch = ASKING if fork.may_ask and self.rng.random() < chance else ANSWERING
            chosen.append((fork.actions[branch].text, (fork, branch)))
        return chosen

    def _collect(self, starts: Sequence[EpisodeState]) -> list[float]:
        """Play these episodes into the replay buffer, and return their rewards."""
        trajectories = rollout(self.environment, self._explore, starts)
        for steps in trajectories:
            for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
                fork, branch = step.info
                transition = Transition(
                    state=fork.row,
                    action=fork.action_rows[branch],
                    reward=fork.row.new_tensor(self._gain(step.state, step.after)),
                    next_state=following.info[0].row,
                    not_done=fork.row.new_tensor(step is not steps[-1]),
                    alternatives=fork.action_rows[
                        [ASKING if fork.may_ask else ANSWERING, ANSWERING]
                    ],
                )
                self.buffer.append((transition, self._gain(step.state, steps[-1].after)))
        return self.environment.rewards([steps[-1].after for steps in trajectories])

    def _update(self) -> float:
        learner = self.learner
        transitions, returns = zip(
            *self.rng.choices(self.buffer, k=self.settings.batch), strict=True
        )
        batch = stacked(transitions)
        q_target = (learner.bootstrapped(batch) + batch.reward.new_tensor(returns)) / 2
        v_target = learner.target.q(batch.alternatives).amin(0).amax(-1)
        loss = learner.step_on_mse(
            learner.critic.q(batch.action) - q_target, learner.critic.v(batch.state) - v_target
        )
        self.steps += 1
        if self.steps % self.settings.target_every == 0:
            learner.update_target()
        return loss

    def _after(self, forks: Sequence[Fork], branch: int = ANSWERING) -> list[EpisodeState]:
        states = [fork.state for fork in forks]
        return self.environment.step(states, [fork.actions[branch].text for fork in forks])

    def _gain(self, before: EpisodeState, after: EpisodeState) -> float:
        return float(self.environment.earned(after) - self.environment.earned(before))
