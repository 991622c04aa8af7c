"""Direct preference optimisation, with the model that training starts from as the reference."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.functional import logsigmoid
from transformers import PreTrainedModel
from trl import DPOConfig, DPOTrainer
from trl.trainer.utils import use_adapter

from whentoask.core.files import read_records
from whentoask.core.step import Statistics, Workspace
from whentoask.data.examples import UNTRAINED, Preference, leave_untrained
from whentoask.models.chat import Continuation
from whentoask.models.local.likelihood import plan_micro_batches, score_micro_batch
from whentoask.models.source import ModelSource
from whentoask.training.loop import MicroBatchMixin, TrainableModel, by_group, fit
from whentoask.training.parallel import own_micro_batches
from whentoask.training.settings import DPOTrainingConfig
from whentoask.training.snapshots import Development, Snapshots, train_and_keep_best

Pair = Sequence[Continuation]  # chosen, rejected


def train(
    workspace: Workspace,
    model: ModelSource,
    examples: Path,
    settings: DPOTrainingConfig,
    seed: int,
    development: Development | None = None,
) -> Statistics:
    if examples.with_name(UNTRAINED).exists():
        return leave_untrained(workspace)

    def run(snapshots: Snapshots) -> Statistics:
        policy, pairs = TrainableModel(model, settings, seed), read_records(examples, Preference)
        return fit(SharedDPOTrainer(policy, pairs, settings, workspace), snapshots)

    return train_and_keep_best(workspace, model, settings, development, run)


class SharedDPOTrainer(MicroBatchMixin, DPOTrainer):
    """TRL's trainer, with each shared prefix encoded once."""

    def __init__(
        self,
        policy: TrainableModel,
        pairs: Iterable[Preference],
        settings: DPOTrainingConfig,
        workspace: Workspace,
    ):
        self.policy, self.likelihood_weight = policy, settings.likelihood_weight
        self.groups = by_group((pair.group, self._encode(pair)) for pair in pairs)
        super().__init__(
            policy.network,
            args=DPOConfig(**policy.arguments(workspace), beta=settings.beta),
            train_dataset=Dataset.from_dict({"group": range(len(self.groups))}),
            data_collator=list,
            processing_class=policy.format.tokenizer,
        )

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        return dataset  # its rows only number the groups

    def losses(self, network: PreTrainedModel, batch: Any) -> Iterator[Tensor]:
        """The mean over pairs of the sigmoid loss, plus SFT's loss on the chosen replies."""
        pairs = [pair for row in batch for pair in self.groups[row["group"]]]
        sequences = [chosen.inputs for chosen, _ in pairs]
        per_token = self.likelihood_weight / sum(len(chosen.target) for chosen, _ in pairs)
        seen: list[float] = []
        for indices, factor in own_micro_batches(
            plan_micro_batches(network, sequences, self.policy.budget)
        ):
            together = [pairs[index] for index in indices]
            was_chosen, was_rejected = self._reference_logprobs(together)
            chosen, rejected = self._logprobs(network, together)
            margins = self.beta * ((chosen - rejected) - (was_chosen - was_rejected))
            seen += margins.tolist() if factor else []
            yield -factor * (logsigmoid(margins).sum() / len(pairs) + per_token * chosen.sum())
        self._metrics["train"]["rewards/margins"] += seen
        self._metrics["train"]["rewards/accuracies"] += [margin > 0 for margin in seen]

    def _encode(self, pair: Preference) -> Pair:
        sides = (pair.chosen, pair.rejected)
        return [self.policy.format.continuation(pair.chat, side, ends_turn=True) for side in sides]

    def _logprobs(self, network: PreTrainedModel, pairs: Sequence[Pair]) -> Tensor:
        """Return those of the chosen replies, and those of the rejected ones."""
        sides = [side for pair in pairs for side in pair]
        logprobs = score_micro_batch(network, sides, self.policy.budget).logprobs
        return torch.stack([side.sum() for side in logprobs]).view(-1, 2).T

    @torch.no_grad()
    def _reference_logprobs(self, pairs: Sequence[Pair]) -> Tensor:
        if self.ref_model is not None:  # full fine-tuning: TRL loaded the starting weights again
            return self._logprobs(self.ref_model, pairs)
        with use_adapter(self.model, "ref"):  # TRL's frozen copy of the starting adapter
            return self._logprobs(self.model, pairs)
