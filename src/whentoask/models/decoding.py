"""Decode many prompts at once inside their prefix tree."""

import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from whentoask.models.attention import QUERIES_PER_BLOCK
from whentoask.models.encoded import EncodedTree
from whentoask.models.interface import Sampling
from whentoask.models.tree import Tokens


class Generated(NamedTuple):
    tokens: list[int]  # with the stop token, if one came
    logprobs: list[float]


def with_room(prompts: Sequence[Tokens], sampling: Sampling) -> list[Tokens]:
    """Give each prompt a branch of its own for its reply, of tokens that no other prompt has."""
    room = sampling.max_new_tokens - 1  # the last token is never fed back
    return [prompt + (-1 - index,) * room for index, prompt in enumerate(prompts)]


def draw_noise(prompts: Sequence[Tokens], sampling: Sampling) -> NDArray[np.float64]:
    """A uniform number for each token to be sampled, so that no sample depends on its batch."""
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
    replies = [Generated([], []) for _ in slots]
    # A step has one query for each branch, so a block of the usual size would span many families.
    step_block = QUERIES_PER_BLOCK[encoded.network.device.type] // 16
    live = np.arange(len(slots))
    for step in range(sampling.max_new_tokens):
        logits = encoded.logits(slots[live, step], step_block if step else None).float()
        tokens = choose(logits, noise[live, step], sampling.temperature)
        logprobs = logits.gather(1, tokens[:, None])[:, 0] - logits.logsumexp(1)
        chosen = np.array(tokens.tolist())
        for index, token, logprob in zip(live, chosen.tolist(), logprobs.tolist(), strict=True):
            replies[index].tokens.append(token)
            replies[index].logprobs.append(logprob)
        going = ~np.isin(chosen, list(stops))
        live = live[going]
        if not len(live) or step + 1 == sampling.max_new_tokens:
            break
        encoded.tree.tokens[slots[live, step + 1]] = chosen[going]
    return replies


def choose(logits: Tensor, noise: NDArray[np.float64], temperature: float) -> Tensor:
    if temperature == 0:
        return logits.argmax(1)
    cumulative = (logits / temperature).softmax(1).cumsum(1, dtype=torch.float64)
    marks = torch.as_tensor(noise, device=logits.device)[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, marks)[:, 0]
