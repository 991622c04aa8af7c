"""A model in this process. Prefixes are shared within a call, and with earlier generations."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from whentoask.core import batches
from whentoask.core.step import Statistics
from whentoask.core.text.reasoning import without_reasoning
from whentoask.models import tool_calls
from whentoask.models.architecture import (
    BYTES_PER_SAMPLED_LOGIT,
    BYTES_PER_SCORED_LOGIT,
    rows_of_logits,
    tokens_per_cache,
)
from whentoask.models.chat import ChatFormat, Continuation, format_of
from whentoask.models.checks import FirstReplies
from whentoask.models.counters import count_forward
from whentoask.models.interface import Chat, Completion, Sampling, first_words_by_scoring
from whentoask.models.local import gpu, stock
from whentoask.models.local.attention import shares_prefixes
from whentoask.models.local.decoding import Batch, Generated, Noise, draw_noise
from whentoask.models.local.engine import Engine
from whentoask.models.local.gpu import fits_in_memory, halved
from whentoask.models.local.kernels import encode, kernels_in_use
from whentoask.models.local.likelihood import plan_micro_batches, predicting_nodes
from whentoask.models.local.loading import (
    architecture_of,
    load_for_inference,
    sampler_of,
    tokens_per_pass,
)
from whentoask.models.local.sampler import Sampler
from whentoask.models.local.tree import PrefixTree, Tokens
from whentoask.models.source import ModelSource

UNREAD = (0,)  # a target that only marks a position: the last token is never fed to the network

Result = TypeVar("Result")

_models_in_process: "WeakSet[LocalModel]" = WeakSet()  # whose KV caches share the GPU


class LocalModel:
    """A `LanguageModel` around a transformers model. `budget` is the tokens in a micro-batch."""

    can_steer = True
    first_words = first_words_by_scoring

    def __init__(
        self,
        network: PreTrainedModel,
        chat_format: ChatFormat,
        budget: int,
        sampler: Sampler | None = None,
        reply_tokens: int | None = None,
    ) -> None:
        self.sampler, self.reply_tokens, self.plain = sampler, reply_tokens, chat_format.plain
        self._first = FirstReplies(f"the model in {chat_format.folder}")
        self.network, self.format, self.budget = network, chat_format, budget
        self._engine: Engine | None = None
        self._first_budget = budget
        _models_in_process.add(self)

    @classmethod
    def load(cls, source: ModelSource, network: PreTrainedModel | None = None) -> "LocalModel":
        """Give the source's `network` if it is loaded already."""
        network = network or load_for_inference(source)
        budget = tokens_per_pass(network, source)
        return cls(network, format_of(source), budget, sampler_of(source), source.reply_tokens)

    def describe(self) -> Statistics:
        return {
            "shared_prefixes": shares_prefixes(self.network),
            "tokens_per_pass": self.budget,
        } | kernels_in_use(self.network)

    @property
    def cache_budget(self) -> int:
        """The number of tokens that the KV cache may hold."""
        shape, room = architecture_of(self.network), gpu.room(self.network.device.type)
        tokens = tokens_per_cache(shape, self._first_budget, room)
        return tokens * self.budget // self._first_budget

    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> list[Completion]:
        if sampling.tools:
            return tool_calls.generate_in_words(self, chats, sampling)
        prompts = self.format.prompts(chats, room=sampling.max_new_tokens)
        if self.reply_tokens:
            free = self.format.window - max(map(len, prompts), default=0)
            sampling = sampling.with_room_for(min(self.reply_tokens, free // 2))  # for a next turn
        replies = zip(chats, prompts, self.generate_tokens(prompts, sampling), strict=True)
        return [self._completion(*reply).cut_at(sampling.stop) for reply in replies]

    def _completion(self, chat: Chat, prompt: Tokens, reply: Generated) -> Completion:
        opened = self.format.opened_reasoning if chat[-1]["role"] != "assistant" else ""
        written = opened + self.format.written(reply.tokens)
        text, finished = without_reasoning(written), reply.tokens[-1] in self.format.stops
        cause = (
            f"It was still reasoning after {len(reply.tokens):,} tokens. Give its entry "
            "`thinking: true` or, if it has that, a larger `reply_tokens`."
        )
        self._first.note(cause if written.strip() and not (text.strip() or finished) else None)
        # Further digits are rounding error, and would be most of what a piece takes.
        logprobs = [float(f"{value:.5g}") for value in reply.logprobs]
        return Completion(
            text=text, finished=finished, logprobs=logprobs, prompt_tokens=len(prompt)
        )

    @torch.no_grad()
    def generate_tokens(
        self, prompts: Sequence[Tokens], sampling: Sampling, only: Sequence[int] | None = None
    ) -> list[Generated]:
        """Generate replies as tokens. `only` limits that to some prompts, and changes no reply."""
        noise = draw_noise(prompts, sampling)
        if only is not None:
            prompts, noise = [prompts[index] for index in only], noise[list(only)]
        stops = self.format.ending_at(sampling.stop)
        if self.sampler:
            return self.sampler.generate(prompts, noise, sampling, stops)
        generate = self._decode if shares_prefixes(self.network) else self._decode_padded

        def replies(indices: list[int]) -> Iterator[tuple[int, Generated]]:
            return generate([prompts[at] for at in indices], noise[indices], sampling, stops)

        return self._within_memory(len(prompts), replies)

    def _decode(
        self, prompts: Sequence[Tokens], noise: Noise, sampling: Sampling, stops: Collection[int]
    ) -> Iterator[tuple[int, Generated]]:
        room = sampling.max_new_tokens - 1  # the last token is never fed back
        more = len(prompts) * (room + 1)
        with self._engine_for(prompts, more, max(map(len, prompts)) + room) as engine:
            batch = Batch(engine, prompts, self._most_rows(BYTES_PER_SAMPLED_LOGIT))
            yield from batch.decode(noise, sampling, stops)

    def _decode_padded(
        self, prompts: Sequence[Tokens], noise: Noise, sampling: Sampling, stops: Collection[int]
    ) -> Iterator[tuple[int, Generated]]:
        whole = [prompt + UNREAD * (sampling.max_new_tokens - 1) for prompt in prompts]
        most = self._most_rows(BYTES_PER_SAMPLED_LOGIT)
        for indices in stock.split_into_batches(whole, self.cache_budget):
            for batch in _up_to(most, [1] * len(whole), indices):
                rows = [prompts[index] for index in batch]
                replies = stock.generate(self.network, rows, noise[batch], sampling, stops)
                yield from zip(batch, replies, strict=True)

    def _most_rows(self, bytes_per_logit: int) -> int:
        return rows_of_logits(self.network.config.get_text_config().vocab_size, bytes_per_logit)

    @contextmanager
    def _engine_for(self, sequences: Sequence[Tokens], more: int, fewest: int) -> Iterator[Engine]:
        """Lend the engine for the sequences and up to so many `more` tokens, with `fewest` at once.

        Work that is broken off leaves slots unwritten, so the engine is kept only if it ends well.
        """
        engine, self._engine = self._engine or Engine(self.network, self.budget), None
        wanted = min(engine.cache.size_with(sequences, more), self.cache_budget)
        engine.cache.grow_to(max(self._room_beside_others(wanted, fewest), fewest))
        yield engine
        self._engine = engine

    def _room_beside_others(self, wanted: int, fewest: int) -> int:
        """Return how many of the wanted tokens fit on the GPU beside the other models' KV caches.

        If those leave less than half of an equal share, the largest is dropped. This one then takes
        no more than its share, so that all have room from their next turn on.
        """
        shape, room = architecture_of(self.network), gpu.room(self.network.device.type)
        if not (shape and room):
            return wanted
        each = shape.cache_bytes_per_token("cuda")
        held = {one: one._engine.cache.nbytes / each for one in _models_in_process if one._engine}
        share = min(wanted, room.for_caches / each / (len(held) + 1))
        while (left := room.for_caches / each - sum(held.values())) < max(share / 2, fewest):
            if not held:
                break
            largest = max(held, key=held.__getitem__)
            largest._engine, wanted = None, int(share)
            del held[largest]
        return min(wanted, int(left))

    def score(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[list[float]]:
        rows = self._in_micro_batches(self._continuations(chats, replies), self._logprobs)
        return [row.tolist() for row in rows]

    def reply_entropies(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[float]:
        """Return the mean entropy, in nats, of the distributions of each reply's tokens."""
        rows = self._in_micro_batches(self._continuations(chats, replies), self._entropies)
        return [row.mean().item() for row in rows]

    def text_entropies(self, texts: Sequence[str]) -> list[float]:
        """Do the same for bare texts, at every position: the start token and the last one too."""
        tokens = [self.format.bare(text) for text in texts]
        whole = [Continuation(sequence[:1], sequence[1:] + UNREAD) for sequence in tokens]
        return [row.mean().item() for row in self._in_micro_batches(whole, self._entropies)]

    def embed(self, chats: Sequence[Chat]) -> Tensor:
        """Return the last hidden state of each chat, which may end with all or part of a reply."""
        last = [Continuation(prompt, UNREAD) for prompt in self.format.prompts(chats)]
        with _without_head(self.network):
            return torch.stack(self._in_micro_batches(last, self._states)).cpu()

    def _continuations(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[Continuation]:
        return self.format.continuations(chats, replies, ends_turn=False)

    @torch.no_grad()
    def _in_micro_batches(
        self,
        continuations: Sequence[Continuation],
        read: Callable[[Sequence[Continuation]], Iterable[Tensor]],
    ) -> list[Tensor]:
        """Return what `read` gives for each, and hold only one micro-batch's logits at a time."""
        most = self._most_rows(BYTES_PER_SCORED_LOGIT)

        def results(indices: list[int]) -> Iterator[tuple[int, Tensor]]:
            waiting = [continuations[index] for index in indices]
            inputs, rows = [one.inputs for one in waiting], [len(one.target) for one in waiting]
            for micro_batch in plan_micro_batches(self.network, inputs, self.budget):
                for batch in _up_to(most, rows, micro_batch):
                    yield from zip(batch, read([waiting[at] for at in batch]), strict=True)

        return self._within_memory(len(continuations), results)

    def _within_memory(
        self, count: int, work: Callable[[list[int]], Iterable[tuple[int, Result]]]
    ) -> list[Result]:
        """Return so many results. If memory runs out, the rest are made in smaller batches.

        `work` takes the indices that are left, and yields each result with its place among those.
        """
        results: dict[int, Result] = {}

        def finish() -> None:
            if waiting := [index for index in range(count) if index not in results]:
                for at, result in work(waiting):
                    results[waiting[at]] = result

        while not fits_in_memory(finish):
            drop_caches()
            self.budget = halved(self.budget)
        return [results[index] for index in range(count)]

    def _logprobs(self, continuations: Sequence[Continuation]) -> Sequence[Tensor]:
        targets = [token for continuation in continuations for token in continuation.target]
        logits, rows = self._outputs(continuations)
        logprobs = logits.log_softmax(1)[rows, targets]
        return logprobs.split([len(continuation.target) for continuation in continuations])

    def _entropies(self, continuations: Sequence[Continuation]) -> Sequence[Tensor]:
        logits, rows = self._outputs(continuations)
        entropies = torch.special.entr(logits.softmax(1), out=logits).sum(1)[rows]
        return entropies.split([len(continuation.target) for continuation in continuations])

    def _states(self, continuations: Sequence[Continuation]) -> Tensor:
        states, rows = self._outputs(continuations)
        return states[rows]

    def _outputs(self, continuations: Sequence[Continuation]) -> tuple[Tensor, list[int]]:
        """Return the network's outputs before the target tokens, and each token's row in them."""
        if not shares_prefixes(self.network):
            outputs = stock.target_logits(self.network, continuations)
            return outputs.float(), list(range(len(outputs)))
        tree = PrefixTree(sequences := [continuation.inputs for continuation in continuations])
        wanted, rows = np.unique(predicting_nodes(tree, continuations), return_inverse=True)
        if self._engine is None:  # nothing to start from, so no KV cache is needed
            count_forward(len(tree))
            outputs = encode(self.network, tree.segments, wanted)
        else:
            with self._engine_for(sequences, len(wanted), len(tree)) as engine:
                outputs = engine.logits_in(tree, sequences, wanted)
        return outputs.float(), rows.tolist()


def drop_caches() -> None:
    """Free the KV caches that this process's models have kept."""
    for model in _models_in_process:
        model._engine = None


batches.BEFORE_EACH.append(drop_caches)


def _up_to(most: float, sizes: Sequence[int], indices: Sequence[int]) -> Iterator[list[int]]:
    """Cut the indices into runs whose sizes add up to at most this much, or of one index."""
    run: list[int] = []
    total = 0
    for index in indices:
        if run and total + sizes[index] > most:
            yield run
            run, total = [], 0
        run.append(index)
        total += sizes[index]
    yield run


@contextmanager
def _without_head(network: PreTrainedModel) -> Iterator[None]:
    """Make the network put out its last hidden states in the place of logits."""
    head = network.get_output_embeddings()
    network.set_output_embeddings(torch.nn.Identity())
    try:
        yield
    finally:
        network.set_output_embeddings(head)
