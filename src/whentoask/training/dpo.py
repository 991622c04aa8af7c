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

Pair = Sequence[Continuation]  # chosen, rejected


def train(
    workspace: Workspace,
    model: ModelSource,
    examples: Path,
    settings: DPOTrainingConfig,
    seed: int,
) -> Statistics:
    if examples.with_name(UNTRAINED).exists():
        return leave_untrained(workspace)
    policy = TrainableModel(model, settings, seed)
    pairs = read_records(examples, Preference)
    return fit(SharedDPOTrainer(policy, pairs, settings.beta, workspace), policy, workspace)


class SharedDPOTrainer(MicroBatchMixin, DPOTrainer):
    """TRL's trainer, with each shared prefix encoded once."""

    def __init__(
        self, policy: TrainableModel, pairs: Iterable[Preference], beta: float, workspace: Workspace
    ):
        self.policy = policy
        self.groups = by_group((pair.group, self._encode(pair)) for pair in pairs)
        super().__init__(
            policy.network,
            args=DPOConfig(**policy.arguments(workspace), beta=beta),
            train_dataset=Dataset.from_dict({"group": range(len(self.groups))}),
            data_collator=list,
            processing_class=policy.format.tokenizer,
        )

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        return dataset  # its rows only number the groups

    def losses(self, network: PreTrainedModel, batch: Any) -> Iterator[Tensor]:
        """The mean over pairs of the sigmoid loss."""
        pairs = [pair for row in batch for pair in self.groups[row["group"]]]
        sequences = [chosen.inputs for chosen, _ in pairs]
        seen: list[float] = []
        for indices, factor in own_micro_batches(
            plan_micro_batches(network, sequences, self.policy.budget)
        ):
            together = [pairs[index] for index in indices]
            reference = self._reference_preference(together)
            margins = self.beta * (self._preference(network, together) - reference)
            seen += margins.tolist() if factor else []
            yield -factor * logsigmoid(margins).sum() / len(pairs)
        self._metrics["train"]["rewards/margins"] += seen
        self._metrics["train"]["rewards/accuracies"] += [margin > 0 for margin in seen]

    def _encode(self, pair: Preference) -> Pair:
        sides = (pair.chosen, pair.rejected)
        return [self.policy.format.continuation(pair.chat, side, ends_turn=True) for side in sides]

    def _preference(self, network: PreTrainedModel, pairs: Sequence[Pair]) -> Tensor:
        """How much likelier each chosen reply is than the rejected one, in nats."""
        sides = [side for pair in pairs for side in pair]
        logprobs = score_micro_batch(network, sides, self.policy.budget).logprobs
        chosen, rejected = torch.stack([side.sum() for side in logprobs]).view(-1, 2).T
        return chosen - rejected

    @torch.no_grad()
    def _reference_preference(self, pairs: Sequence[Pair]) -> Tensor:
        if self.ref_model is not None:  # full fine-tuning: TRL loaded the starting weights again
            return self._preference(self.ref_model, pairs)
        with use_adapter(self.model, "ref"):  # TRL's frozen copy of the starting adapter
            return self._preference(self.model, pairs)
