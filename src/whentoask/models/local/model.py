"""A model in this process. Prefixes are shared within a call, and with the last generation."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from whentoask.core.step import Statistics
from whentoask.core.text.reasoning import without_reasoning
from whentoask.models import tool_calls
from whentoask.models.architecture import (
    BYTES_PER_SAMPLED_LOGIT,
    BYTES_PER_SCORED_LOGIT,
    LOGIT_BYTES,
    tokens_per_cache,
)
from whentoask.models.chat import ChatFormat, Continuation, format_of
from whentoask.models.checks import FirstReplies
from whentoask.models.counters import count_forward
from whentoask.models.interface import Chat, Completion, Sampling, first_words_by_scoring
from whentoask.models.local import gpu, stock
from whentoask.models.local.attention import run_nodes, shares_prefixes
from whentoask.models.local.decoding import EncodedTree, Generated, decode, draw_noise, with_room
from whentoask.models.local.gpu import fits_in_memory, halved
from whentoask.models.local.likelihood import plan_micro_batches, predicting_nodes
from whentoask.models.local.loading import (
    architecture_of,
    load_network,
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
        self._last: EncodedTree | None = None
        self._first_budget = budget
        _models_in_process.add(self)

    @classmethod
    def load(cls, source: ModelSource, network: PreTrainedModel | None = None) -> "LocalModel":
        """Give the source's `network` if it is loaded already."""
        network = network or load_network(source)
        budget = tokens_per_pass(network, source)
        return cls(network, format_of(source), budget, sampler_of(source), source.reply_tokens)

    def describe(self) -> Statistics:
        return {"shared_prefixes": shares_prefixes(self.network), "tokens_per_pass": self.budget}

    @property
    def cache_budget(self) -> int:
        """The number of tokens that one batch of generation may keep in its KV cache."""
        shape, room = architecture_of(self.network), gpu.room(self.network.device.type)
        tokens = tokens_per_cache(shape, self._first_budget, room)
        return tokens * self.budget // self._first_budget

    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> list[Completion]:
        if sampling.tools:
            return tool_calls.generate_in_words(self, chats, sampling)
        prompts = [self.format.prompt(chat, room=sampling.max_new_tokens) for chat in chats]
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
        return Completion(
            text=text, finished=finished, logprobs=reply.logprobs, prompt_tokens=len(prompt)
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
        branches = with_room(prompts, sampling)

        def replies(batch: list[int]) -> list[Generated]:
            if not shares_prefixes(self.network):
                rows = [prompts[index] for index in batch]
                return stock.generate(self.network, rows, noise[batch], sampling, stops)
            tree = PrefixTree([branches[index] for index in batch])
            self._make_room_for(tree)
            self._last = EncodedTree(self.network, tree, self.budget, self._last, replaces=True)
            return decode(self._last, noise[batch], sampling, stops)

        def batches(waiting: Sequence[Tokens]) -> list[list[int]]:
            return plan_micro_batches(self.network, waiting, self.cache_budget, strictly=True)

        logits = [BYTES_PER_SAMPLED_LOGIT] * len(branches)
        return self._in_batches(branches, logits, batches, replies)

    def _make_room_for(self, tree: PrefixTree) -> None:
        """Drop the other models' KV caches, if the GPU has no room for them beside this tree's."""
        shape, room = architecture_of(self.network), gpu.room(self.network.device.type)
        others = [model for model in _models_in_process if model is not self and model._last]
        if shape and room and others:
            wanted = len(tree) * shape.cache_bytes_per_token("cuda")
            kept = sum(other._last.nbytes for other in others if other._last)
            if wanted + kept > room.for_caches:
                for other in others:
                    other._last = None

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
        last = [Continuation(self.format.prompt(chat), UNREAD) for chat in chats]
        with _without_head(self.network):
            return torch.stack(self._in_micro_batches(last, self._states)).cpu()

    def _continuations(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[Continuation]:
        pairs = zip(chats, replies, strict=True)
        return [self.format.continuation(chat, reply, ends_turn=False) for chat, reply in pairs]

    @torch.no_grad()
    def _in_micro_batches(
        self,
        continuations: Sequence[Continuation],
        read: Callable[[Sequence[Continuation]], Iterable[Tensor]],
    ) -> list[Tensor]:
        """Return what `read` gives for each, and hold only one micro-batch's logits at a time."""
        return self._in_batches(
            [continuation.inputs for continuation in continuations],
            [BYTES_PER_SCORED_LOGIT * len(target) for _, target in continuations],
            lambda waiting: plan_micro_batches(self.network, waiting, self.budget),
            lambda batch: read([continuations[index] for index in batch]),
        )

    def _in_batches(
        self,
        sequences: Sequence[Tokens],
        logits: Sequence[int],
        split: Callable[[Sequence[Tokens]], list[list[int]]],
        work: Callable[[list[int]], Iterable[Result]],
    ) -> list[Result]:
        """Return each sequence's result. If memory runs out, the rest go in smaller batches.

        `logits` has the bytes that each sequence takes for each word of the vocabulary.
        """
        results: dict[int, Result] = {}
        most = LOGIT_BYTES / self.network.config.get_text_config().vocab_size

        def finish(waiting: list[int]) -> None:
            for rows in split([sequences[at] for at in waiting]):
                for batch in _up_to(most, logits, [waiting[row] for row in rows]):
                    results.update(zip(batch, work(batch), strict=True))

        indices = range(len(sequences))
        while not fits_in_memory(partial(finish, [at for at in indices if at not in results])):
            drop_caches()
            self.budget = halved(self.budget)
        return [results[index] for index in indices]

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
        tree = PrefixTree([continuation.inputs for continuation in continuations])
        wanted, rows = np.unique(predicting_nodes(tree, continuations), return_inverse=True)
        if self._last is None:  # nothing to start from, so no KV cache is needed
            count_forward(len(tree))
            outputs = run_nodes(self.network, tree, np.arange(len(tree)), wanted)
        else:
            outputs = EncodedTree(self.network, tree, self.budget, self._last).logits(wanted)
        return outputs.float(), rows.tolist()


def drop_caches() -> None:
    """Free the KV caches that this process's models have kept."""
    for model in _models_in_process:
        model._last = None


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
