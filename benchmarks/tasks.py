"""What is compared with what, and how closely the two sides must agree."""

import shutil
from collections.abc import Callable
from typing import NamedTuple

import engines
import numpy as np
import ours
import peers
import torch

TOLERANCE = {"cpu": 1e-3, "cuda": 5e-2}
# In bfloat16, rounding turns near ties, which random weights are full of. So on a GPU two replies
# may part, but only at tokens that are equally likely to within so many nats.
NEAR_TIE = {"cpu": 1e-3, "cuda": 0.25}
METRICS, METRIC_TOLERANCE = ("accuracy", "macro_f1"), 0.05


class Peer(NamedTuple):
    name: str
    side: Callable
    settings: Callable = lambda work: [{}]  # of which the fastest counts
    same_texts: float = 1  # the share of greedy outputs that must be ours, on a CPU


class Task(NamedTuple):
    ours: Callable
    peers: list[Peer]
    precision: str | None = None
    dialogues: int = 4  # on a CPU


ROWS = peers.batches([1, 4], [8])
PREFIXES = {
    "sft": Task(
        ours.sft,
        [
            Peer("TRL, a row a turn", peers.sft, ROWS),
            Peer("TRL, a row a dialogue", peers.sft_by_dialogue, ROWS),
        ],
    ),
    "dpo": Task(ours.dpo, [Peer("TRL", peers.dpo, peers.batches([1, 2], [8]))]),
    "grpo": Task(ours.grpo, [Peer("TRL", peers.grpo, ROWS)]),
    "evaluate": Task(
        ours.evaluate,
        [
            Peer("generate", peers.generate, peers.batches([4, 16], [64])),
            # On a GPU it has been seen to take minutes.
            Peer("generate_batch", peers.generate_batch, peers.batches([256, 1024], [])),
        ],
    ),
    "reward": Task(
        ours.reward, [Peer("batched forward", peers.reward, peers.batches([1, 9], [9]))]
    ),
}
# llama.cpp keeps keys and values in 16 bits, and no two ways of rounding to 8 bits agree.
ENGINES = {
    "engine": Task(
        ours.evaluate, [Peer("llama-server, F32", engines.llama, engines.llama_settings, 0.9)]
    ),
    "engine_int8": Task(
        ours.evaluate,
        [Peer("llama-server, Q8_0", engines.llama, engines.llama_settings, 0.6)],
        "int8",
    ),
}
# On the laptop scale's whole test fold, since a metric needs that many items.
PRECISIONS = {
    name: Task(ours.score, [Peer("our float32", ours.score_in_float32, same_texts=0.6)], name, 60)
    for name in ("int8", "bfloat16")
}
TASKS = (
    PREFIXES | ENGINES | PRECISIONS | {"vllm": Task(ours.evaluate, [Peer("vLLM", engines.vllm)])}
)


def by_default(device, has_weights):
    if device == "cuda":
        return ["sft", "grpo", "evaluate", *(["vllm"] if shutil.which("vllm") else [])]
    if not has_weights:  # random ones have near ties everywhere, which rounding would turn
        return list(PREFIXES)
    has = torch.cpu.get_capabilities()
    fast_in_16_bits = any("bf16" in name and has[name] for name in has)
    return [*PREFIXES, *ENGINES, "int8", *(["bfloat16"] if fast_in_16_bits else [])]


def suits(task, place, models):
    """Of several models, the first is trained, the rest meet engines, and the last is rounded."""
    if task in ENGINES:
        return place > 0 or models == 1
    return place == (models - 1 if task in PRECISIONS else 0)


def agreement(peer, our_result, peer_result, device):
    """Say how closely the two sides agree, and stop if that is not close enough."""
    details, all_agree = [], True
    for name, theirs in peer_result.items():
        mine = our_result[name]
        if name == "texts":
            same = np.mean([a == b for a, b in zip(mine, theirs, strict=True)])
            agree = same >= peer.same_texts if device == "cpu" else "replies" in peer_result
            details.append(f"{same:.0%} of texts")
        elif name == "replies":
            gap = max(map(_gap_until_they_part, mine, theirs))
            agree = gap <= NEAR_TIE[device]
            details.append(f"log-probabilities to {gap:.0e}")
        elif name in METRICS:
            agree = abs(mine - theirs) <= METRIC_TOLERANCE
            details.append(f"{name} {mine:.3f} against {theirs:.3f}")
        else:
            # A GRPO loss is zero but for rounding, since its advantages are centred.
            gap = np.max(np.abs(np.subtract(mine, theirs)) / np.maximum(np.abs(theirs), 0.01))
            agree = gap <= TOLERANCE[device]
            details.append(f"{name} to {gap:.0e}")
        all_agree &= bool(agree)
    if not all_agree:
        raise SystemExit(f"We and {peer.name} disagree: {'; '.join(details)}.")
    return "; ".join(details)


def _gap_until_they_part(ours, theirs):
    """The largest difference in log-probability, up to and including the first other token."""
    gaps = []
    for token, logprob, other, expected in zip(*ours, *theirs, strict=False):
        gaps.append(abs(logprob - expected))
        if token != other:
            break
    return max(gaps)
