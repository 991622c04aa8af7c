"""The stock path, one padded row for each sequence, for models that prefix sharing cannot serve."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel

from whentoask.models.chat import Continuation
from whentoask.models.counters import count_decoding, count_forward
from whentoask.models.interface import Sampling
from whentoask.models.local.decoding import Generated, Noise, choose
from whentoask.models.local.tree import Tokens


def split_into_batches(sequences: Sequence[Tokens], budget: int) -> list[list[int]]:
    """Group indices by length, so that a padded batch has at most `budget` tokens or one row."""
    batches: list[list[int]] = []
    for index in sorted(range(len(sequences)), key=lambda index: len(sequences[index])):
        if not batches or (len(batches[-1]) + 1) * len(sequences[index]) > budget:
            batches.append([])
        batches[-1].append(index)
    return batches


def target_logits(network: PreTrainedModel, continuations: Sequence[Continuation]) -> Tensor:
    """Return the logits that predict each target token, one continuation after another."""
    inputs = _pad_left([continuation.inputs for continuation in continuations], network.device)
    lengths = [len(continuation.target) for continuation in continuations]
    positions = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
    count_forward(positions.numel(), torch.is_grad_enabled())
    logits = network(
        **inputs, position_ids=positions, logits_to_keep=max(lengths), use_cache=False
    ).logits
    return torch.cat([row[-length:] for row, length in zip(logits, lengths, strict=True)])


def generate(
    network: PreTrainedModel,
    prompts: Sequence[Tokens],
    noise: Noise,
    sampling: Sampling,
    stops: Collection[int],
) -> list[Generated]:
    inputs = _pad_left(prompts, network.device)
    steps = iter(noise.T)

    def only_the_chosen(_: Tensor, logits: Tensor) -> Tensor:
        """Leave greedy decoding no choice but the token that the shared path would draw."""
        chosen = choose(logits, next(steps), sampling.temperature)
        return torch.full_like(logits, -torch.inf).scatter(1, chosen[:, None], 0)

    config = GenerationConfig(
        max_new_tokens=sampling.max_new_tokens,
        do_sample=False,
        eos_token_id=list(stops),
        pad_token_id=min(stops),
        output_logits=True,
        return_dict_in_generate=True,
    )
    processors = LogitsProcessorList([only_the_chosen])
    output = network.generate(**inputs, generation_config=config, logits_processor=processors)
    tokens = output.sequences[:, inputs["input_ids"].shape[1] :]
    drawn = zip(output.logits, tokens.T, strict=True)
    logprobs = torch.cat([row.log_softmax(1).gather(1, token[:, None]) for row, token in drawn], 1)
    rows = zip(tokens.tolist(), logprobs.tolist(), strict=True)
    replies = [_until_stop(*row, stops) for row in rows]
    count_forward(output.sequences[:, :-1].numel())
    count_decoding(tokens.shape[1], sum(len(reply.tokens) for reply in replies))
    return replies


def _until_stop(tokens: list[int], logprobs: list[float], stops: Collection[int]) -> Generated:
    end = next((at + 1 for at, token in enumerate(tokens) if token in stops), len(tokens))
    return Generated(tokens[:end], logprobs[:end])


def _pad_left(sequences: Sequence[Tokens], device: torch.device) -> dict[str, Tensor]:
    rows = [torch.tensor(sequence, device=device) for sequence in sequences]
    padded = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side="left")
    return {"input_ids": padded.clamp(min=0), "attention_mask": (padded >= 0).long()}
