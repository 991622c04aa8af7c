"""Group-relative policy optimisation in any `Environment`, of one turn or several.

TRL computes the advantages and the loss. It holds one prompt and one completion for each row,
whereas an episode has a prompt for each turn. So a row's "prompt" is only its episode's number,
its completion is all that the policy said, and the log-probabilities are taken here, each turn
after the very tokens that it was sampled from.
"""

import logging
import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.functional import pad
from transformers import PreTrainedModel, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from whentoask.core.errors import UserError
from whentoask.core.plugin_files import resolve
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.rollout import (
    Environment,
    EnvironmentArgument,
    Episode,
    EpisodeState,
    Timestep,
    returns,
    rollout,
)
from whentoask.models.chat import Continuation
from whentoask.models.interface import Chat, Sampling
from whentoask.models.local.likelihood import plan_micro_batches, score_micro_batch
from whentoask.models.local.loading import sampler_of
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.training.loop import MicroBatchMixin, TrainableModel, by_group, fit
from whentoask.training.parallel import (
    gather_tensors,
    map_over_ranks,
    own_micro_batches,
    world_size,
)
from whentoask.training.settings import GRPOTrainingConfig
from whentoask.training.snapshots import Development, Snapshots, train_and_keep_best

os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")  # about rollout_func, which tests pin

NO_SIGNAL = "frac_reward_zero_std"  # TRL's name for the share of groups whose rewards are all equal

log = logging.getLogger(__name__)


class Rollout(NamedTuple):
    turns: list[Continuation]  # the very tokens of each prompt, and of the completion
    asked: bool
    reward: float


def train(
    workspace: Workspace,
    model: ModelSource,
    environment: EnvironmentArgument,
    records: Path,
    at_most: int | None,
    settings: GRPOTrainingConfig,
    seed: int,
    reward: str | None = None,
    development: Development | None = None,
) -> Statistics:
    """Train on the environment's `rewards`, unless `reward` names a function of the user's."""
    custom_reward = resolve(reward) if reward else None
    starts = environment.starts(records, at_most)

    def run(snapshots: Snapshots) -> Statistics:
        policy = TrainableModel(model, settings, seed)
        trainer = SharedGRPOTrainer(policy, environment, starts, settings, workspace, custom_reward)
        return fit(trainer, snapshots)

    return train_and_keep_best(workspace, model, settings, development, run, custom_reward)


class SharedGRPOTrainer(MicroBatchMixin, GRPOTrainer):
    """TRL's trainer, with rollouts in an `Environment` and each shared prefix encoded once."""

    def __init__(
        self,
        policy: TrainableModel,
        environment: Environment[Any],
        starts: Iterable[EpisodeState],
        settings: GRPOTrainingConfig,
        workspace: Workspace,
        custom_reward: Callable[[Episode], float] | None = None,
        logs_ask_rate: bool = False,
    ):
        self.policy, self.environment, self.settings = policy, environment, settings
        self.custom_reward, self.logs_ask_rate = custom_reward, logs_ask_rate
        # Prompts that share a prefix, such as a dialogue's. Each gets a GRPO group of its own.
        self.groups = by_group((state.group, state) for state in starts)
        self.episodes: list[list[Continuation]] = []
        self.sampler = sampler_of(policy.source)
        self.converged = _Convergence(settings.patience)
        arguments = policy.arguments(workspace) | {
            "per_device_train_batch_size": settings.rollouts,
            "num_generations": settings.rollouts,
            "temperature": settings.temperature,
            "max_completion_length": settings.max_new_tokens,
            "epsilon": settings.clip,
            "epsilon_high": settings.clip_high,
            "delta": settings.dual_clip,
            "beta": settings.beta,
            # Plain GRPO unless told otherwise, where TRL's defaults are those of later papers.
            "loss_type": "dapo" if settings.token_level else "grpo",
            "scale_rewards": settings.scale_rewards,
            "use_bias_correction_kl": False,
            "pad_to_multiple_of": None,
            "disable_dropout": True,
        }
        super().__init__(
            policy.network,
            reward_funcs=game_reward,
            args=GRPOConfig(**arguments),
            train_dataset=Dataset.from_dict({"prompt": [""] * len(self.groups)}),
            processing_class=policy.format.tokenizer,
            rollout_func=self._play,
            callbacks=[self.converged],
        )
        if world_size() > 1:  # TRL gathers a statistic of each row, and ranks differ in their rows
            self.accelerator.gather = gather_tensors

    def _prepare_inputs(self, batch: Any) -> dict[str, Tensor]:
        """Play several rollouts from every start of these groups."""
        self.playing = [start for row in batch for start in self.groups[row["group"]]]
        rows = [{"prompt": ""} for _ in range(len(self.playing) * self.settings.rollouts)]
        inputs = self._generate_and_score_completions(rows)
        if self.settings.updates_per_batch > 1:
            with torch.no_grad():
                inputs["old_per_token_logps"], *_ = self._get_per_token_logps_and_entropies(
                    self.model, inputs["prompt_ids"], None, inputs["completion_ids"].shape[1]
                )
        return inputs

    def learn(self, network: PreTrainedModel, batch: Any) -> Tensor:
        """Make a batch's updates but the last, so that no checkpoint falls inside a batch."""
        for _ in range(self.settings.updates_per_batch - 1):
            super().learn(network, batch)
            self.accelerator.clip_grad_norm_(network.parameters(), self.args.max_grad_norm)
            self.optimizer.step()
            network.zero_grad()
        return super().learn(network, batch)

    def losses(self, network: PreTrainedModel, batch: Any) -> Iterator[Tensor]:
        for rows, factor in own_micro_batches(self._micro_batches(network, self.episodes)):
            part = {name: values[rows] if values.ndim else values for name, values in batch.items()}
            # The token-level loss is already over the whole batch's tokens.
            share = 1 if self.settings.token_level else len(rows) / len(self.episodes)
            yield self._compute_loss(network, part) * share * factor

    def _play(self, *_: Any) -> dict[str, Any]:
        if self.sampler:
            self.sampler.follow(self.model)
        groups = self._roll_out(self.playing, attempt=0)
        # DAPO's dynamic sampling. Groups that are still without signal at the end stay in.
        draw = random.Random(f"{self.policy.seed} {self.state.global_step}")
        for attempt in range(1, self.settings.resamples + 1):
            flat = [at for at, group in enumerate(groups) if len({e.reward for e in group}) == 1]
            if not flat:
                break
            others = [draw.choice(draw.choice(self.groups)) for _ in flat]
            for at, group in zip(flat, self._roll_out(others, attempt), strict=True):
                groups[at] = group

        played = [episode for group in groups for episode in group]
        self.episodes = [episode.turns for episode in played]
        self._metrics["train"]["turns"] += map(len, self.episodes)
        if self.logs_ask_rate:
            self._metrics["train"]["ask_rate"] += [episode.asked for episode in played]
        return {
            "prompt_ids": [[number] for number in range(len(self.episodes))],
            "completion_ids": [
                [token for turn in episode for token in turn.target] for episode in self.episodes
            ],
            "logprobs": None,
            "reward": [episode.reward for episode in played],
        }

    def _roll_out(self, starts: Sequence[EpisodeState], attempt: int) -> list[list[Rollout]]:
        """Return a group of rollouts from each start."""
        settings, size, turns = self.settings, self.settings.rollouts, count()
        model = LocalModel(self.model, self.policy.format, self.policy.budget, self.sampler)
        # From the step, not from a running generator, so that a resumed run samples alike.
        seed = (self.policy.seed, self.state.global_step, *([attempt] if attempt else []))

        def sample(_: Sequence[Any], chats: Sequence[Chat]) -> list[tuple[str, Continuation]]:
            of_turn = hash((*seed, next(turns))) % 2**32
            sampling = Sampling(settings.max_new_tokens, settings.temperature, of_turn)
            prompts = model.format.prompts(chats, sampling.max_new_tokens)
            generate = partial(model.generate_tokens, prompts, sampling)
            replies = map_over_ranks(generate, range(len(prompts)))
            return [
                (model.format.decode(reply.tokens), Continuation(prompt, tuple(reply.tokens)))
                for prompt, reply in zip(prompts, replies, strict=True)
            ]

        repeated = [start for start in starts for _ in range(size)]
        max_turns = self.environment.max_turns or settings.max_turns
        trajectories = rollout(self.environment, sample, repeated, max_turns)
        rewards, played = map_over_ranks(self._rewards, trajectories), []
        for steps, reward in zip(trajectories, rewards, strict=True):
            tokens, asked = [step.info for step in steps], steps[-1].after.questions > 0
            played.append(Rollout(tokens, asked, reward - overlong(tokens, settings)))
        return [played[at : at + size] for at in range(0, len(played), size)]

    def _rewards(self, trajectories: Sequence[Sequence[Timestep]]) -> list[float]:
        return returns(self.environment, trajectories, self.custom_reward)

    def _get_per_token_logps_and_entropies(
        self,
        model: PreTrainedModel,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        logits_to_keep: int,
        compute_entropy: bool = False,
        **_: Any,
    ) -> tuple[Tensor, Tensor | None, None]:
        episodes = [self.episodes[number] for number in input_ids[:, 0].tolist()]
        logprobs: dict[int, Tensor] = {}
        entropies: dict[int, Tensor] = {}

        def score_all() -> None:
            budget = self.policy.budget
            for rows in self._micro_batches(model, episodes):
                turns = [turn for row in rows for turn in episodes[row]]
                lengths = [sum(len(turn.target) for turn in episodes[row]) for row in rows]
                scores = score_micro_batch(model, turns, budget, self.temperature, compute_entropy)
                for by_row, by_turn in ((logprobs, scores.logprobs), (entropies, scores.entropies)):
                    if by_turn:
                        parts = torch.cat(list(by_turn)).split(lengths)
                        by_row.update(zip(rows, parts, strict=True))

        if torch.is_grad_enabled():  # part of an update, which starts over as a whole
            score_all()
        else:
            self.policy.within_memory(score_all)
        entropy = _stack(entropies, logits_to_keep) if compute_entropy else None
        return _stack(logprobs, logits_to_keep), entropy, None

    def _micro_batches(
        self, network: PreTrainedModel, episodes: Sequence[Sequence[Continuation]]
    ) -> list[list[int]]:
        """Split whole episodes into micro-batches by their last turn, which holds the others."""
        return plan_micro_batches(
            network, [turns[-1].inputs for turns in episodes], self.policy.budget
        )

    def describe(self) -> Statistics:
        return {"converged_at_step": self.converged.step} if self.converged.step else {}


class _Convergence(TrainerCallback):
    """Ends training once the rewards within every group have been equal for `patience` steps.

    A run that has had no signal yet has not converged. It goes on, and fails only if none comes.
    """

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.step: int | None = None  # after which it ended the training

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        flat = _flat_steps(state)
        stalled = all(flat[-self.patience :]) and not all(flat)
        if stalled and not self.step and state.global_step < state.max_steps:
            self.step = state.global_step
            # No checkpoint, from which a resumed run would take one step more.
            control.should_training_stop, control.should_save = True, False
            log.info(
                "GRPO has converged at step %d of %d: no group's rewards differed in the last %d.",
                self.step,
                state.max_steps,
                self.patience,
            )

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        flat = _flat_steps(state)
        if all(flat) and len(flat) >= self.patience:
            raise UserError(
                f"In all {len(flat)} steps, the rollouts of each problem earned the same reward, "
                "so GRPO had nothing to learn from. Raise `temperature` or `rollouts`, or start "
                "from another SFT model."
            )


def _flat_steps(state: Any) -> list[bool]:
    """Return, for each step so far, whether it was without any signal."""
    return [entry[NO_SIGNAL] == 1 for entry in state.log_history if "loss" in entry]


def game_reward(reward: list[float], **_: Any) -> list[float]:
    """Hand TRL the rewards that `_rewards` took from the environment. Curves store this name."""
    return reward


def _stack(rows: dict[int, Tensor], width: int) -> Tensor:
    return torch.stack([pad(rows[row], (0, width - len(rows[row]))) for row in sorted(rows)])


def overlong(turns: Sequence[Continuation], settings: GRPOTrainingConfig) -> float:
    """DAPO's penalty, which grows from 0 to 1 as the longest turn nears the cap."""
    if not settings.overlong_tokens:
        return 0
    unused = settings.max_new_tokens - max(len(turn.target) for turn in turns)
    return max(1 - unused / settings.overlong_tokens, 0)
