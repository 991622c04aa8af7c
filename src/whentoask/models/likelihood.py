"""Teacher-forced log-probabilities, with or without gradients, a pass at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers import GradientCheckpointingLayer, PreTrainedModel

from whentoask.models import stock, work
from whentoask.models.attention import run_nodes, shares_prefixes
from whentoask.models.chat import Continuation
from whentoask.models.fused_loss import fused_scores, has_too_many_logits
from whentoask.models.tree import Nodes, PrefixTree, Tokens, split_into_passes


class TokenScores(NamedTuple):
    """One tensor for each continuation, with a value for each token of its target."""

    logprobs: Sequence[Tensor]
    entropies: Sequence[Tensor]  # empty unless asked for; never differentiable


def plan_passes(
    network: PreTrainedModel,
    sequences: Sequence[Tokens],
    tokens_per_pass: int,
    strictly: bool = False,
) -> list[list[int]]:
    """Which sequences to run together."""
    if shares_prefixes(network):
        return split_into_passes(sequences, tokens_per_pass, strictly)
    return stock.split_into_batches(sequences, tokens_per_pass)


def score_pass(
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
        work.count_pass(len(tree), torch.is_grad_enabled())
        forward = partial(run_nodes, network, tree, np.arange(len(tree)), wanted)
        with _activations_within(network, len(tree), tokens_per_pass):
            if has_too_many_logits(network, len(targets)):
                chosen = torch.as_tensor(np.stack([rows, targets]), device=network.device)
                fused = fused_scores(network, forward, chosen[0], chosen[1], temperature)
                return TokenScores(fused[0].split(lengths), fused[1].split(lengths) * with_entropy)
            logits = forward()
    else:
        padded = len(sequences) * max(map(len, sequences))
        with _activations_within(network, padded, tokens_per_pass):
            logits = stock.target_logits(network, continuations)
        rows = np.arange(len(logits))

    logits = logits.float()
    logprobs = (logits if temperature == 1 else logits / temperature).log_softmax(1)
    entropies: Sequence[Tensor] = ()
    if with_entropy:
        with torch.no_grad():
            entropies = logprobs.exp().mul_(logprobs).sum(1).neg()[rows].split(lengths)
    return TokenScores(logprobs[rows, targets].split(lengths), entropies)


def predicting_nodes(tree: PrefixTree, continuations: Sequence[Continuation]) -> Nodes:
    """The node before each target token, in a tree of the continuations' inputs."""
    paths = zip(tree.paths, continuations, strict=True)
    return np.concatenate([path[-len(continuation.target) :] for path, continuation in paths])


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
