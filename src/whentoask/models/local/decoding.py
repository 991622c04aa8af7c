"""Continuous batching: each forward pass extends every running reply, and reads more prompts.

A reply takes a slot of the KV cache only as it writes a token, and a waiting prompt takes the place
of one that has ended. If the cache runs out, the youngest reply waits until there is room again.
"""

import zlib
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from whentoask.models.counters import count_decoding
from whentoask.models.interface import Sampling
from whentoask.models.local.cpu import loops
from whentoask.models.local.engine import Engine
from whentoask.models.local.tree import Nodes, Segment, Tokens

Noise = NDArray[np.float64]  # a uniform number for each token that is to be sampled

SPARE_SLOTS = 16  # that a new prompt leaves for each running reply, so that few have to wait
# Once a batch is full, it is refilled at this share. A GPU's steps are far faster without prompts.
REFILLED_AT = 0.75


class Generated(NamedTuple):
    tokens: list[int]  # with the stop token, if one came
    logprobs: list[float]


def draw_noise(prompts: Sequence[Tokens], sampling: Sampling) -> Noise:
    """Draw a uniform number for each token to come, so that no sample depends on its batch."""
    repeats: Counter[Tokens] = Counter()
    rows = []
    for prompt in prompts:
        repeats[prompt] += 1
        seed = [sampling.seed, zlib.crc32(np.array(prompt, dtype="<i8").data), repeats[prompt]]
        rows.append(np.random.default_rng(seed).random(sampling.max_new_tokens))
    return np.array(rows)


class _Request:
    """A prompt with its reply so far. Some tokens may have slots and not be encoded yet."""

    def __init__(self, index: int, prompt: Tokens) -> None:
        self.index, self.prompt, self.reply = index, prompt, Generated([], [])
        self.slots: Nodes = np.arange(0)
        self.encoded = 0

    @property
    def tokens(self) -> Tokens:
        return (*self.prompt, *self.reply.tokens)

    @property
    def is_encoded(self) -> bool:
        return self.encoded == len(self.slots)


class Batch:
    """The requests of one call. At most `most_running` are decoded at once."""

    def __init__(self, engine: Engine, prompts: Sequence[Tokens], most_running: int) -> None:
        self.engine, self.cache, self.most_running = engine, engine.cache, most_running
        # Those that begin alike stay together. What is in the cache goes first, while it is there.
        order = [(-len(self.cache.find(prompt)), prompt, at) for at, prompt in enumerate(prompts)]
        self.waiting = deque(_Request(at, prompt) for _, prompt, at in sorted(order))
        self.running: list[_Request] = []
        self.refilled_at = float(most_running)

    def decode(
        self, noise: Noise, sampling: Sampling, stops: Collection[int]
    ) -> Iterator[tuple[int, Generated]]:
        """Yield each prompt's index and reply, as soon as that has ended."""
        while self.waiting or self.running:
            segments = self._next_pass(min(SPARE_SLOTS, sampling.max_new_tokens - 1))
            # Only the last can be in the middle of its prompt.
            ready = [one for one in self.running if one.is_encoded]
            logits = self.engine.last_logits(segments, len(ready))
            if not ready:
                continue
            marks = np.array([noise[one.index, len(one.reply.tokens)] for one in ready])
            tokens, logprobs = draw(logits, marks, sampling.temperature)
            drawn = zip(ready, tokens.tolist(), logprobs.tolist(), strict=True)
            del logits
            count_decoding(1, len(ready))
            for request, token, logprob in drawn:
                request.reply.tokens.append(token)
                request.reply.logprobs.append(logprob)
                if token in stops or len(request.reply.tokens) == sampling.max_new_tokens:
                    self._release(request)
                    yield request.index, request.reply

    def _next_pass(self, spare: int) -> list[Segment]:
        while sum(one.is_encoded for one in self.running) > self.cache.unpinned:
            self.waiting.appendleft(self.running[-1])
            self._release(self.running[-1])
        writing = [one for one in self.running if one.is_encoded]
        segments = []
        for request, slot in zip(writing, self.cache.take(len(writing)), strict=True):
            request.slots, request.encoded = np.append(request.slots, slot), request.encoded + 1
            segments.append(Segment(request.reply.tokens[-1:], request.slots))

        room = self.engine.tokens_per_pass - len(segments)
        is_reading = len(writing) < len(self.running)
        while room > 0 and (is_reading or self._admit(spare)):
            request, is_reading = self.running[-1], False
            start, tokens = request.encoded, request.tokens
            request.encoded = end = min(start + room, len(tokens))
            segments.append(Segment(tokens[start:end], request.slots[:end]))
            room -= end - start
            if end == len(tokens):
                self.cache.keep(tokens, request.slots)
        return segments

    def _admit(self, spare: int) -> bool:
        """Start the next waiting request, if there is one and it fits."""
        running = len(self.running)
        if not self.waiting or running > self.refilled_at:
            return False
        request = self.waiting[0]
        tokens = request.tokens
        known = self.cache.find(tokens)[: len(tokens) - 1]  # the last one's logits are wanted
        self.cache.pin(known)
        missing = len(tokens) - len(known)
        fits = running < self.most_running and missing + spare * running <= self.cache.unpinned
        self.refilled_at = self.most_running if fits else REFILLED_AT * running
        if fits:
            request.slots = np.concatenate([known, self.cache.take(missing)])
            request.encoded = len(known)
            self.running.append(self.waiting.popleft())
        else:
            self.cache.unpin(known)
        return fits

    def _release(self, request: _Request) -> None:
        self.running.remove(request)
        self.cache.keep(request.tokens[: request.encoded], request.slots[: request.encoded])
        self.cache.unpin(request.slots)


def draw(logits: Tensor, noise: Noise, temperature: float) -> tuple[Tensor, Tensor]:
    """Return each row's token, and its log-probability at a temperature of 1."""
    if logits.is_cpu:
        tokens, totals = (
            logits.new_empty(len(logits), dtype=kind) for kind in (torch.long, torch.float)
        )
        loops().argmax_and_logsumexp(logits.contiguous(), tokens, totals)
    else:
        logits = logits.float()
        tokens, totals = logits.argmax(1), logits.logsumexp(1)
    if temperature:
        tokens = choose(logits.float(), noise, temperature)
    return tokens, logits.gather(1, tokens[:, None])[:, 0] - totals


def choose(logits: Tensor, noise: Noise, temperature: float) -> Tensor:
    if temperature == 0:
        return logits.argmax(1)
    cumulative = (logits / temperature).softmax(1).cumsum(1, dtype=torch.float64)
    marks = torch.as_tensor(noise, device=logits.device)[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, marks)[:, 0]
