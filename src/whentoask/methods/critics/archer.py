"""ArCHer (Zhou et al.): a critic of whole utterances learns from replay, and teaches the actor.

The critic reads the frozen SFT model's hidden states. Within a round the actor stands still until
the critic is done, so one set of fresh utterances serves both V's target and the actor's update.
"""

import random
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from whentoask.core.step import Statistics, Workspace
from whentoask.core.terminal import progress
from whentoask.environments.rollout import CriticArgument, EpisodeState, rollout
from whentoask.methods.critics import ActorCriticTraining, Proposals
from whentoask.methods.critics.backbone import Backbone
from whentoask.methods.critics.critic import Learner, Transition, stacked
from whentoask.methods.critics.policy import CriticInputs
from whentoask.models.chat import Continuation
from whentoask.models.interface import Chat, Sampling, continue_from
from whentoask.models.local.likelihood import plan_micro_batches, score_micro_batch
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.training.checkpoints import Checkpoints
from whentoask.training.loop import TrainableModel
from whentoask.training.snapshots import Development, Snapshots, train_and_keep_best

ACTOR_GRADIENT_CLIP = 1
LEAST_SPREAD = 0.02  # so that the critic's errors between like utterances are not scaled up

Experience = tuple[int, list[str]]  # an episode's number, and its actions up to a transition's end


class Fresh(NamedTuple):
    """What the actor says now in a replayed state."""

    utterance: Continuation
    advantage: Tensor


def train(
    workspace: Workspace,
    model: ModelSource,
    proposals: Proposals,
    seed: int,
    cache: Path,
    episodes: Path,
    at_most: int | None,
    settings: ActorCriticTraining,
    environment: CriticArgument,
    development: Development | None = None,
) -> Statistics:
    starts = environment.starts(episodes, at_most)

    def run(snapshots: Snapshots) -> Statistics:
        inputs = CriticInputs(Backbone(model, proposals, seed, cache), environment)
        trainer = ArcherTrainer(TrainableModel(model, settings, seed), inputs, starts, settings)
        checkpoints = Checkpoints(workspace.scratch, trainer.policy.checkpoint_bytes)
        resumed, snapshots.curve = trainer.fit(checkpoints, snapshots), trainer.curve
        return {"rounds": len(trainer.curve), "resumed": resumed, **trainer.policy.describe()}

    return train_and_keep_best(workspace, model, settings, development, run)


class ArcherTrainer:
    def __init__(
        self,
        policy: TrainableModel,
        inputs: CriticInputs,
        starts: Sequence[EpisodeState],
        settings: ActorCriticTraining,
    ) -> None:
        self.policy, self.inputs, self.starts = policy, inputs, starts
        self.environment, self.settings = inputs.environment, settings
        self.learner = Learner(inputs.backbone.hidden_size, "joined", settings.critic_learning_rate)
        named = policy.network.named_parameters()
        self.weights = {name: weight for name, weight in named if weight.requires_grad}
        self.optimizer = torch.optim.AdamW(self.weights.values(), settings.learning_rate)
        self.buffer: list[Experience] = []
        self.curve: list[dict[str, float]] = []

    def fit(self, checkpoints: Checkpoints, snapshots: Snapshots) -> bool:
        """Go on from the last round that was saved, and say whether there was one."""
        rounds, waited = self.settings.rounds, self.settings.warm_rounds
        if state := checkpoints.load():
            self._restore(state)
        elif snapshots.is_due(0, rounds):  # without the critic, which knows nothing yet
            self.policy.save(snapshots.path(0))
        with progress("ArCHer", rounds) as reach:
            for step in range(len(self.curve) + 1, rounds + 1):
                self.curve.append({"step": step, **self._round(step)})
                is_due = step > waited and snapshots.is_due(step - waited, rounds - waited)
                if is_due or step == rounds:
                    self.policy.save(snapshots.path(step))
                    self.learner.critic.save(snapshots.path(step))
                if checkpoints.is_worth_saving():
                    checkpoints.save(step, self._checkpoint())
                reach(step)
        return state is not None

    def _round(self, step: int) -> dict[str, float]:
        settings, learner = self.settings, self.learner
        draw = random.Random(f"{self.policy.seed} {step}")  # so that a resumed run draws alike
        actor = LocalModel(self.policy.network, self.policy.format, self.policy.budget)
        reward = self._collect(actor, draw)
        replayed = draw.sample(self.buffer, min(settings.replayed, len(self.buffer)))
        transitions, utterances = self._replay(actor, replayed, draw)
        losses = []
        for _ in range(settings.steps_per_round):
            batch = stacked(draw.choices(transitions, k=settings.batch))
            q_error = learner.critic.q(batch.action) - learner.bootstrapped(batch)
            v_error = learner.critic.v(batch.state) - learner.target.q(batch.alternatives).mean(-1)
            losses.append(learner.step_on_mse(q_error, v_error))
            learner.update_target(settings.polyak)

        if step > settings.warm_rounds:
            advantages = self._advantages(stacked(transitions))
            fresh = list(map(Fresh, utterances, advantages.flatten()))
            size = settings.samples * -(-len(transitions) // settings.actor_steps)
            for at in range(0, len(fresh), size):
                self._reinforce(fresh[at : at + size])
        return {"loss": fmean(losses), "reward": reward}

    @torch.no_grad()
    def _advantages(self, batch: Transition) -> Tensor:
        """Of each fresh utterance: (transitions, samples)."""
        values = self.learner.critic.q(batch.alternatives).amin(0)
        if not self.settings.scale_advantages:
            return values - self.learner.critic.v(batch.state).amin(0)[:, None]
        spread, mean = torch.std_mean(values, -1, correction=0, keepdim=True)
        return (values - mean) / (spread + LEAST_SPREAD)

    def _collect(self, actor: LocalModel, draw: random.Random) -> float:
        """Play a round's episodes into the replay buffer, and return their mean reward."""

        def explore(
            states: Sequence[EpisodeState], chats: Sequence[Chat]
        ) -> list[tuple[str, None]]:
            # The critic can only value a kind of action that it has seen taken.
            exploring = [draw.random() < self.settings.explore for _ in states]
            openings = [
                draw.choice(self.environment.openings) if coin else "" for coin in exploring
            ]
            completions = continue_from(actor, chats, openings, self._sampling(draw))
            return [(completion.text, None) for completion in completions]

        numbers = draw.choices(range(len(self.starts)), k=self.settings.episodes_per_round)
        trajectories = rollout(self.environment, explore, [self.starts[n] for n in numbers])
        for number, steps in zip(numbers, trajectories, strict=True):
            actions = [step.action for step in steps]
            self.buffer += [(number, actions[: end + 1]) for end in range(len(actions))]
        del self.buffer[: -self.settings.buffer]
        return fmean(self.environment.rewards([steps[-1].after for steps in trajectories]))

    def _replay(
        self, actor: LocalModel, steps: Sequence[Experience], draw: random.Random
    ) -> tuple[list[Transition], list[Continuation]]:
        """The transitions, and the fresh utterances that are their alternatives, in order."""
        samples, earned = self.settings.samples, self.environment.earned
        observe = self.environment.observe
        states = [self._state(number, actions[:-1]) for number, actions in steps]
        afters = [self._state(*step) for step in steps]
        sampling = self._sampling(draw)
        prompts = [actor.format.prompt(observe(s) or [], sampling.max_new_tokens) for s in states]
        prompts = [prompt for prompt in prompts for _ in range(samples)]
        replies = [tuple(reply.tokens) for reply in actor.generate_tokens(prompts, sampling)]
        texts = iter(map(actor.format.decode, replies))

        wanted: list[tuple[EpisodeState, str | None]] = []
        for state, after, (_, actions) in zip(states, afters, steps, strict=True):
            wanted += [(state, None), (state, actions[-1])]
            wanted += [(after if observe(after) else state, None)]
            wanted += [(state, text) for text in islice(texts, samples)]
        rows = self.inputs.rows(wanted).unflatten(0, (len(steps), -1))
        transitions = [
            Transition(
                state=read[0],
                action=read[1],
                reward=read.new_tensor(earned(after) - earned(state)),
                next_state=read[2],
                not_done=read.new_tensor(bool(observe(after))),
                alternatives=read[3:],
            )
            for state, after, read in zip(states, afters, rows, strict=True)
        ]
        return transitions, list(map(Continuation, prompts, replies))

    def _reinforce(self, fresh: Sequence[Fresh]) -> None:
        """Take an actor's step, in which an utterance's advantage weighs each of its tokens."""
        self.optimizer.zero_grad()
        self.policy.within_memory(lambda: self._accumulate(fresh))
        torch.nn.utils.clip_grad_norm_(self.weights.values(), ACTOR_GRADIENT_CLIP)
        self.optimizer.step()

    def _accumulate(self, fresh: Sequence[Fresh]) -> None:
        network, budget = self.policy.network, self.policy.budget
        temperature = self.settings.temperature
        for indices in plan_micro_batches(
            network, [sample.utterance.inputs for sample in fresh], budget
        ):
            utterances, advantages = zip(*(fresh[index] for index in indices), strict=True)
            with torch.autocast(
                self.policy.source.device, torch.bfloat16, self.policy.in_mixed_precision
            ):
                ours = score_micro_batch(network, utterances, budget, temperature).logprobs
            loss = -sum(float(gain) * own.sum() for gain, own in zip(advantages, ours, strict=True))
            if self.settings.beta:
                with torch.no_grad():
                    frozen = self.inputs.backbone.model.network
                    theirs = score_micro_batch(frozen, utterances, budget, temperature).logprobs
                gap = torch.cat(list(theirs)) - torch.cat(list(ours))
                loss = loss + self.settings.beta * (gap.exp() - gap - 1).sum()
            torch.autograd.backward(torch.as_tensor(loss) / len(fresh))

    def _state(self, number: int, actions: Sequence[str]) -> EpisodeState:
        state = self.starts[number]
        for action in actions:
            (state,) = self.environment.step([state], [action])
        return state

    def _sampling(self, draw: random.Random) -> Sampling:
        return Sampling(
            self.settings.max_new_tokens, self.settings.temperature, draw.getrandbits(32)
        )

    def _parts(self) -> list[Any]:
        return [self.optimizer, self.learner.critic, self.learner.target, self.learner.optimizer]

    def _checkpoint(self) -> dict[str, Any]:
        parts = [part.state_dict() for part in self._parts()]
        return {"actor": self.weights, "parts": parts, "buffer": self.buffer, "curve": self.curve}

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        self.policy.network.load_state_dict(checkpoint["actor"], strict=False)
        for part, state in zip(self._parts(), checkpoint["parts"], strict=True):
            part.load_state_dict(state)
        self.buffer, self.curve = checkpoint["buffer"], checkpoint["curve"]
