"""Teacher-forced log-probabilities in micro-batches, without keeping the logits that fill a GPU.

With a vocabulary of 150,000, the plain path holds about 2 MB for each target token until the
backward pass. Here the output layer and the softmax run on a few rows at a time, and again there.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributed.fsdp import FSDPModule
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint
from transformers import GradientCheckpointingLayer, PreTrainedModel

from whentoask.models.architecture import BYTES_PER_LEARNT_LOGIT, rows_of_logits
from whentoask.models.chat import Continuation
from whentoask.models.counters import count_forward
from whentoask.models.local import stock
from whentoask.models.local.attention import shares_prefixes
from whentoask.models.local.cpu import loops
from whentoask.models.local.kernels import encode
from whentoask.models.local.tree import Nodes, PrefixTree, Tokens, split_into_micro_batches


class TokenScores(NamedTuple):
    """One tensor for each continuation, with a value for each token of its target."""

    logprobs: Sequence[Tensor]
    entropies: Sequence[Tensor]  # empty unless asked for; never differentiable


def plan_micro_batches(
    network: PreTrainedModel, sequences: Sequence[Tokens], tokens_per_pass: int
) -> list[list[int]]:
    """Group the sequences' indices into micro-batches of about `tokens_per_pass` tokens."""
    if shares_prefixes(network):
        return split_into_micro_batches(sequences, tokens_per_pass)
    return stock.split_into_batches(sequences, tokens_per_pass)


def score_micro_batch(
    network: PreTrainedModel,
    continuations: Sequence[Continuation],
    tokens_per_pass: int,
    temperature: float = 1.0,
    with_entropy: bool = False,
) -> TokenScores:
    """Score these continuations in one forward pass, taking logits only before target tokens."""
    sequences = [continuation.inputs for continuation in continuations]
    targets = [token for continuation in continuations for token in continuation.target]
    lengths = [len(continuation.target) for continuation in continuations]
    if shares_prefixes(network):
        tree = PrefixTree(sequences)
        wanted, rows = np.unique(predicting_nodes(tree, continuations), return_inverse=True)
        count_forward(len(tree), torch.is_grad_enabled())
        forward = partial(encode, network, tree.segments, wanted)
        with _activations_within(network, len(tree), tokens_per_pass):
            if has_too_many_logits(network, len(targets)):
                chosen = torch.as_tensor(np.stack([rows, targets]), device=network.device)
                fused = fused_scores(network, forward, chosen[0], chosen[1], temperature)
                kept = fused[1].split(lengths) if with_entropy else ()
                return TokenScores(fused[0].split(lengths), kept)
            logits = forward()
    else:
        padded = len(sequences) * max(map(len, sequences))
        with _activations_within(network, padded, tokens_per_pass):
            logits = stock.target_logits(network, continuations)
        rows = np.arange(len(logits))

    if logits.is_cpu and temperature == 1 and not with_entropy:
        chosen = torch.as_tensor(np.stack([rows, targets]), device=logits.device)
        return TokenScores(_Logprobs.apply(logits.contiguous(), *chosen).split(lengths), ())
    logits = logits.float()
    logprobs = (logits if temperature == 1 else logits / temperature).log_softmax(1)
    entropies: Sequence[Tensor] = ()
    if with_entropy:
        with torch.no_grad():
            entropies = logprobs.exp().mul_(logprobs).sum(1).neg()[rows].split(lengths)
    return TokenScores(logprobs[rows, targets].split(lengths), entropies)


class _Logprobs(torch.autograd.Function):
    """The targets' log-probabilities on a CPU, without any copy of the logits in float32."""

    @staticmethod
    def forward(context: Any, logits: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        totals = logits.new_empty(len(logits), dtype=torch.float)
        loops().argmax_and_logsumexp(logits, rows.new_empty(len(logits)), totals)
        context.save_for_backward(logits, totals, rows, targets)
        return logits[rows, targets] - totals[rows]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        saved = context.saved_tensors
        loops().logprobs_backward(
            gradient.contiguous(), *saved, result := torch.empty_like(saved[0])
        )
        return result, None, None


def predicting_nodes(tree: PrefixTree, continuations: Sequence[Continuation]) -> Nodes:
    """Return the node before each target token, in a tree of the continuations' inputs."""
    paths = zip(tree.paths, continuations, strict=True)
    return np.concatenate([path[-len(continuation.target) :] for path, continuation in paths])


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


@contextmanager
def _activations_within(network: PreTrainedModel, tokens: int, budget: int) -> Iterator[None]:
    """Checkpoint just enough layers for `tokens` to keep only the activations of `budget`."""
    if tokens <= budget or not torch.is_grad_enabled():
        yield
        return
    layers = [part for part in network.modules() if isinstance(part, GradientCheckpointingLayer)]
    # The first layers are recomputed last, when the activations of the others have been freed.
    recomputed = layers[: math.ceil(len(layers) * (1 - budget / tokens))]
    for layer in recomputed:  # not by transformers' own switch, which only training mode heeds
        layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
    try:
        yield
    finally:
        for layer in recomputed:
            del layer.forward
