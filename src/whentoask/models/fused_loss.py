"""Log-probabilities of target tokens without keeping their logits, which are what fills a card.

With a vocabulary of 150,000, the plain path holds about 2 MB for each target token until the
backward pass. Here the output layer and the softmax run on a few rows at a time, and again there.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.distributed.fsdp import FSDPModule
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel

from whentoask.models.memory import BYTES_PER_LEARNT_LOGIT, rows_of_logits


def has_too_many_logits(network: PreTrainedModel, rows: int) -> bool:
    """Return whether to take the loss in parts, which needs the output layer's plain weights.

    An adapter on that layer would be passed over, and sharded weights would not be gathered.
    """
    most = rows_of_logits(network.config.vocab_size, BYTES_PER_LEARNT_LOGIT)
    return rows > most and type(_head(network)) is nn.Linear and not isinstance(network, FSDPModule)


def _head(network: PreTrainedModel) -> nn.Module:
    return next(part for name, part in network.named_modules() if name.endswith("lm_head"))


def fused_scores(
    network: PreTrainedModel,
    forward: Callable[[], object],
    rows: Tensor,
    targets: Tensor,
    temperature: float,
) -> tuple[Tensor, Tensor]:
    """Return each target's log-probability and entropy, at its row of what `forward` keeps."""
    # What Granite and Gemma do to the output layer's result.
    divisor = getattr(network.config, "logits_scaling", 1)
    cap = getattr(network.config, "final_logit_softcapping", None)
    scores: list[tuple[Tensor, Tensor]] = []

    def score(head: nn.Linear, hidden: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
        logits = linear(hidden, head.weight, head.bias).float() / divisor
        logprobs = ((cap * (logits / cap).tanh() if cap else logits) / temperature).log_softmax(1)
        entropies = torch.special.entr(logprobs.detach().exp()).sum(1)
        return logprobs.gather(1, chosen[:, None])[:, 0], entropies

    def in_place_of(head: nn.Linear, inputs: tuple[Tensor]) -> Tensor:
        """As a hook, this runs inside the trainer's autocast. It leaves the layer no rows."""
        size = rows_of_logits(head.out_features, BYTES_PER_LEARNT_LOGIT)
        for part in zip(inputs[0][0, rows].split(size), targets.split(size), strict=True):
            scores.append(checkpoint(score, head, *part, use_reentrant=False))
        return inputs[0][:, :0]

    with _head(network).register_forward_pre_hook(in_place_of):
        forward()
    logprobs, entropies = map(torch.cat, zip(*scores, strict=True))
    return logprobs, entropies
