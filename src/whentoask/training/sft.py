"""Supervised fine-tuning on replies alone, each with its end-of-turn token."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from transformers import PreTrainedModel
from trl import SFTConfig, SFTTrainer

from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.data.examples import UNTRAINED, Demonstration, leave_untrained
from whentoask.models.local.likelihood import plan_micro_batches, score_micro_batch
from whentoask.models.source import ModelSource
from whentoask.training.loop import MicroBatchMixin, TrainableModel, by_group, fit
from whentoask.training.parallel import own_micro_batches
from whentoask.training.settings import TrainingConfig
from whentoask.training.snapshots import Development, Snapshots, train_and_keep_best


def train(
    workspace: Workspace,
    model: ModelSource,
    examples: Path,
    settings: TrainingConfig,
    seed: int,
    development: Development | None = None,
) -> Statistics:
    if examples.with_name(UNTRAINED).exists():
        return leave_untrained(workspace)

    def run(snapshots: Snapshots) -> Statistics:
        policy, rows = TrainableModel(model, settings, seed), read_records(examples, Demonstration)
        return fit(SharedSFTTrainer(policy, rows, workspace), snapshots)

    return train_and_keep_best(workspace, model, settings, development, run)


class SharedSFTTrainer(MicroBatchMixin, SFTTrainer):
    """TRL's trainer, with each shared prefix encoded once."""

    def __init__(
        self, policy: TrainableModel, examples: Iterable[Demonstration], workspace: Workspace
    ):
        self.policy = policy
        encode = policy.format.continuation
        self.groups = by_group(
            (
                example.group,
                (encode(example.chat, example.reply, ends_turn=True), example.first_token_weight),
            )
            for example in examples
        )
        super().__init__(
            policy.network,
            SFTConfig(**policy.arguments(workspace), dataset_kwargs={"skip_prepare_dataset": True}),
            train_dataset=Dataset.from_dict({"group": range(len(self.groups))}),
            data_collator=list,
            processing_class=policy.format.tokenizer,
        )

    def losses(self, network: PreTrainedModel, batch: Any) -> Iterator[Tensor]:
        """The weighted mean of the target tokens' negative log-likelihoods."""
        examples = [example for row in batch for example in self.groups[row["group"]]]
        total_weight = sum(len(reply.target) - 1 + first for reply, first in examples)
        sequences = [reply.inputs for reply, _ in examples]
        for indices, factor in own_micro_batches(
            plan_micro_batches(network, sequences, self.policy.budget)
        ):
            replies, firsts = zip(*(examples[index] for index in indices), strict=True)
            logprobs = torch.cat(
                list(score_micro_batch(network, replies, self.policy.budget).logprobs)
            )
            weights = [
                weight
                for reply, first in zip(replies, firsts, strict=True)
                for weight in [first] + [1.0] * (len(reply.target) - 1)
            ]
            yield -factor * (logprobs * logprobs.new_tensor(weights)).sum() / total_weight
