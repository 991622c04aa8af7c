"""A model in this process. Prefixes are shared within a call, and with the last generation."""

from collections.abc import Sequence

import torch
from transformers import PreTrainedModel

from whentoask.models import stock
from whentoask.models.attention import shares_prefixes
from whentoask.models.chat import ChatFormat, Continuation
from whentoask.models.decoding import Generated, decode, draw_noise, with_room
from whentoask.models.encoded import EncodedTree
from whentoask.models.interface import Chat, Completion, Sampling
from whentoask.models.likelihood import plan_passes, predicting_nodes, score_pass
from whentoask.models.loading import load_network, tokens_per_pass
from whentoask.models.source import ModelSource
from whentoask.models.tree import Tokens
from whentoask.step import Statistics

# A token's keys and values take a thirtieth or less of the room of its activations.
PASSES_PER_GENERATION = 32


class LocalModel:
    can_steer = True

    def __init__(self, network: PreTrainedModel, chat_format: ChatFormat, budget: int) -> None:
        self.network, self.format, self.budget = network, chat_format, budget
        self._last: EncodedTree | None = None

    @classmethod
    def load(cls, source: ModelSource) -> "LocalModel":
        assert source.folder is not None
        network = load_network(source)
        chat_format = ChatFormat(source.folder, source.thinking)
        return cls(network, chat_format, tokens_per_pass(network, source))

    def describe(self) -> Statistics:
        return {"shared_prefixes": shares_prefixes(self.network), "tokens_per_pass": self.budget}

    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> list[Completion]:
        prompts = [self.format.prompt(chat, room=sampling.max_new_tokens) for chat in chats]
        return [self.completion(reply) for reply in self.generate_tokens(prompts, sampling)]

    def completion(self, reply: Generated) -> Completion:
        return Completion(
            text=self.format.decode(reply.tokens),
            finished=reply.tokens[-1] in self.format.stops,
            logprobs=reply.logprobs,
        )

    @torch.no_grad()
    def generate_tokens(self, prompts: Sequence[Tokens], sampling: Sampling) -> list[Generated]:
        branches, noise = with_room(prompts, sampling), draw_noise(prompts, sampling)
        replies: dict[int, Generated] = {}
        for batch in plan_passes(self.network, branches, PASSES_PER_GENERATION * self.budget):
            if shares_prefixes(self.network):
                self._last = self._encoded([branches[index] for index in batch])
                generated = decode(self._last, noise[batch], sampling, self.format.stops)
            else:
                rows = [prompts[index] for index in batch]
                generated = stock.generate(
                    self.network, rows, noise[batch], sampling, self.format.stops
                )
            replies.update(zip(batch, generated, strict=True))
        return [replies[index] for index in range(len(prompts))]

    @torch.no_grad()
    def score(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[list[float]]:
        continuations = [
            self.format.continuation(chat, reply, ends_turn=False)
            for chat, reply in zip(chats, replies, strict=True)
        ]
        scores: dict[int, list[float]] = {}
        sequences = [continuation.inputs for continuation in continuations]
        for batch in plan_passes(self.network, sequences, self.budget):
            logprobs = self._score_pass([continuations[index] for index in batch])
            scores.update(zip(batch, (row.tolist() for row in logprobs), strict=True))
        return [scores[index] for index in range(len(continuations))]

    def _score_pass(self, continuations: Sequence[Continuation]) -> Sequence[torch.Tensor]:
        if self._last is None:
            return score_pass(self.network, continuations, self.budget).logprobs
        encoded = self._encoded([continuation.inputs for continuation in continuations])
        logits = encoded.logits(predicting_nodes(encoded.tree, continuations)).float()
        targets = [token for continuation in continuations for token in continuation.target]
        logprobs = logits.log_softmax(1)[range(len(targets)), targets]
        return logprobs.split([len(continuation.target) for continuation in continuations])

    def _encoded(self, sequences: Sequence[Tokens]) -> EncodedTree:
        return EncodedTree(self.network, sequences, self.budget, earlier=self._last)
