"""Decode many prompts at once inside their prefix tree, whose KV cache later calls reuse."""

import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel

from whentoask.models.counters import count_decoding, count_forward
from whentoask.models.interface import Sampling
from whentoask.models.local.attention import (
    QUERIES_PER_BLOCK,
    Ancestry,
    KVCache,
    plan_blocks,
    run_nodes,
    run_on_device,
)
from whentoask.models.local.gpu import as_graph
from whentoask.models.local.tree import Nodes, PrefixTree, Tokens

# A CPU lacks arithmetic, so there a finished reply leaves its batch. A GPU waits for its host.
IN_FIXED_SHAPES = {"cuda"}


class EncodedTree:
    """A prefix tree with its KV cache, which is valid while the weights stay as they are."""

    def __init__(
        self,
        network: PreTrainedModel,
        tree: PrefixTree,
        tokens_per_pass: int,
        earlier: "EncodedTree | None" = None,
        replaces: bool = False,
    ) -> None:
        """If it `replaces` the earlier tree, it frees each layer of that as it copies from it."""
        self.network, self.tree, self.tokens_per_pass = network, tree, tokens_per_pass
        self.kv_cache: KVCache = {}
        self.encoded = np.zeros(len(self.tree), dtype=bool)
        if earlier is not None:
            self._inherit(earlier, replaces)

    @property
    def nbytes(self) -> int:
        return sum(layer.nbytes for layer in self.kv_cache.values())

    def logits(self, wanted: Nodes, block_size: int | None = None) -> Tensor:
        """Return the logits at these nodes, after encoding whatever they need that is not yet."""
        distinct, position = np.unique(wanted, return_inverse=True)
        needed = self.tree.seen_from(distinct)
        missing = np.union1d(needed[~self.encoded[needed]], distinct)
        count_forward(len(missing))
        parts = []
        # Ancestors come first, so each part finds what it attends to in the KV cache.
        for part in np.array_split(missing, -(-len(missing) // self.tokens_per_pass)):
            here = np.intersect1d(part, distinct)
            parts.append(run_nodes(self.network, self.tree, part, here, self.kv_cache, block_size))
            self.encoded[part] = True
        # A row is as long as the vocabulary, so each copy that is spared counts.
        logits = torch.cat(parts) if len(parts) > 1 else parts[0]
        if np.array_equal(distinct, wanted):
            return logits
        return logits.index_select(0, torch.as_tensor(position, device=logits.device))

    def _inherit(self, earlier: "EncodedTree", replaces: bool) -> None:
        twins = self.tree.nodes_in(earlier.tree)
        # Negative tokens hold a place for one that is sampled later, so they match nothing.
        self.encoded = (twins >= 0) & earlier.encoded[twins] & (self.tree.tokens >= 0)
        if self.encoded.any():
            source = torch.as_tensor(twins.clip(min=0), device=self.network.device)
            take = earlier.kv_cache.pop if replaces else earlier.kv_cache.__getitem__
            for layer in list(earlier.kv_cache):
                self.kv_cache[layer] = take(layer).index_select(2, source)


class Generated(NamedTuple):
    tokens: list[int]  # with the stop token, if one came
    logprobs: list[float]


def with_room(prompts: Sequence[Tokens], sampling: Sampling) -> list[Tokens]:
    """Give each prompt a branch of its own for its reply, of tokens that no other prompt has."""
    room = sampling.max_new_tokens - 1  # the last token is never fed back
    return [prompt + (-1 - index,) * room for index, prompt in enumerate(prompts)]


def draw_noise(prompts: Sequence[Tokens], sampling: Sampling) -> NDArray[np.float64]:
    """Draw a uniform number for each token to come, so that no sample depends on its batch."""
    repeats: Counter[Tokens] = Counter()
    rows = []
    for prompt in prompts:
        repeats[prompt] += 1
        seed = [sampling.seed, zlib.crc32(np.array(prompt, dtype="<i8").data), repeats[prompt]]
        rows.append(np.random.default_rng(seed).random(sampling.max_new_tokens))
    return np.array(rows)


def decode(
    encoded: EncodedTree, noise: NDArray[np.float64], sampling: Sampling, stops: Collection[int]
) -> list[Generated]:
    """Fill in the branches that `with_room` made."""
    # The last node of each prompt, then its branch: (prompts, max_new_tokens).
    slots = np.stack([path[-sampling.max_new_tokens :] for path in encoded.tree.paths])
    # A step has one query for each branch, so a block of the usual size would span many families.
    step_block = QUERIES_PER_BLOCK[encoded.network.device.type] // 16
    if encoded.network.device.type in IN_FIXED_SHAPES:
        return _decode_in_fixed_shapes(encoded, slots, step_block, noise, sampling, stops)
    replies, live = [Generated([], []) for _ in slots], np.arange(len(slots))
    for step in range(sampling.max_new_tokens):
        logits = encoded.logits(slots[live, step], step_block if step else None).float()
        tokens = choose(logits, noise[live, step], sampling.temperature)
        logprobs = _logprobs(logits, tokens)
        chosen = np.array(tokens.tolist())
        count_decoding(1, len(live))
        for index, token, logprob in zip(live, chosen.tolist(), logprobs.tolist(), strict=True):
            replies[index].tokens.append(token)
            replies[index].logprobs.append(logprob)
        going = ~np.isin(chosen, list(stops))
        live = live[going]
        if not len(live) or step + 1 == sampling.max_new_tokens:
            break
        encoded.tree.tokens[slots[live, step + 1]] = chosen[going]
    return replies


def _decode_in_fixed_shapes(
    encoded: EncodedTree,
    slots: Nodes,
    step_block: int,
    noise: NDArray[np.float64],
    sampling: Sampling,
    stops: Collection[int],
) -> list[Generated]:
    """Decode so that every step has the same shapes, and a GPU can replay it as one graph.

    The price is that a finished reply stays in the batch.
    """
    tree, network, device = encoded.tree, encoded.network, encoded.network.device
    order = np.argsort(slots[:, -1], kind="stable")  # as the nodes of each step must be
    slots, noise = slots[order], noise[order]
    logits = encoded.logits(slots[:, 0]).float()
    # What the last nodes see includes all that the earlier ones do, so one plan serves each step.
    blocks = plan_blocks(tree, slots[:, -1], step_block, device)
    ancestry = Ancestry.of(tree, device)
    nodes, marks, stop_tokens = (
        torch.as_tensor(np.array(values), device=device) for values in (slots.T, noise.T, [*stops])
    )
    ended = torch.zeros(len(slots), dtype=torch.bool, device=device)
    at, fed = nodes[0].clone(), nodes[0].clone()  # each step's inputs, always in one place
    take_step: Callable[[], Tensor] = partial(
        run_on_device, network, ancestry, at, fed, blocks, encoded.kv_cache
    )
    tokens, logprobs = [], []
    for step in range(sampling.max_new_tokens):
        tokens.append(choose(logits, marks[step], sampling.temperature))
        logprobs.append(_logprobs(logits, tokens[-1]))
        ended |= (tokens[-1][:, None] == stop_tokens).any(1)
        if step + 1 == sampling.max_new_tokens or ended.all():
            break
        at.copy_(nodes[step + 1])
        fed.copy_(tokens[-1])
        if step == 0 and device.type == "cuda":
            take_step = as_graph(take_step)
        logits = take_step().float()

    drawn, scores = torch.stack(tokens, 1).tolist(), torch.stack(logprobs, 1).tolist()
    tree.tokens[slots[:, 1 : len(tokens)]] = np.array(drawn)[:, :-1]
    encoded.encoded[slots[:, 1 : len(tokens)]] = True
    replies = [until_stop(drawn[row], scores[row], stops) for row in np.argsort(order)]
    count_forward(len(slots) * (len(tokens) - 1))
    count_decoding(len(tokens), sum(len(reply.tokens) for reply in replies))
    return replies


def until_stop(tokens: list[int], logprobs: list[float], stops: Collection[int]) -> Generated:
    end = next((at + 1 for at, token in enumerate(tokens) if token in stops), len(tokens))
    return Generated(tokens[:end], logprobs[:end])


def _logprobs(logits: Tensor, tokens: Tensor) -> Tensor:
    return logits.gather(1, tokens[:, None])[:, 0] - logits.logsumexp(1)


def choose(logits: Tensor, noise: NDArray[np.float64] | Tensor, temperature: float) -> Tensor:
    if temperature == 0:
        return logits.argmax(1)
    cumulative = (logits / temperature).softmax(1).cumsum(1, dtype=torch.float64)
    marks = torch.as_tensor(noise, device=logits.device)[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, marks)[:, 0]
