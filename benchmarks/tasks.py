"""What is compared with what, and how closely the two sides must agree."""

import shutil
from collections.abc import Callable
from typing import NamedTuple

import engines
import numpy as np
import ours
import peers
import workload

TOLERANCE = {"float32": 1e-3, "bfloat16": 5e-2}
GRADIENT = {"float32": 1e-3, "bfloat16": 0.3}  # as a vector, so a cosine of at least 0.95
# In bfloat16, rounding turns near ties, which random weights are full of. So two replies may part,
# but only at tokens that are equally likely to within so many nats.
NEAR_TIE = {"float32": 1e-3, "bfloat16": 0.25}
# Where a peer gives no probabilities: the share of the replies that must be the same, or begin so.
SAME = {"float32": ("texts", 0.9), "bfloat16": ("openings", 0.7), "int8": ("openings", 0.5)}
SAME_WORK = 0.15  # how far the numbers of written tokens may then differ


class DisagreementError(Exception):
    pass


class Peer(NamedTuple):
    name: str
    side: Callable
    settings: Callable = lambda work: [{}]  # the likeliest to be the fastest first


class Task(NamedTuple):
    ours: Callable
    peers: list[Peer]  # of which the fastest counts
    models: slice  # of those that are given, on a CPU
    precisions: tuple[str, ...]  # likewise
    requests: Callable | None = None  # if they are not the dialogues' turns


FIRST, SECOND, REST, LAST = slice(1), slice(1, 2), slice(1, None), slice(-1, None)
FLOATS = ("bfloat16", "float32")  # the quicker first, on which the peers' settings are searched
ENGINES = [
    Peer("OpenVINO GenAI", engines.openvino, engines.openvino_settings),
    Peer("llama-server", engines.llama, engines.llama_settings),
]
TASKS = {
    "sft": Task(ours.sft, [Peer("TRL", peers.sft, peers.batches([1, 2], [8, 4]))], FIRST, FLOATS),
    "dpo": Task(ours.dpo, [Peer("TRL", peers.dpo, peers.batches([1], [8]))], FIRST, FLOATS),
    "grpo": Task(ours.grpo, [Peer("TRL", peers.grpo, peers.batches([1, 4], [8]))], FIRST, FLOATS),
    "generate": Task(
        ours.evaluate,
        [Peer("generate", peers.generate, peers.batches([4], [64]))],
        FIRST,
        FLOATS[1:],
    ),
    "reward": Task(
        ours.reward, [Peer("forward", peers.reward, peers.batches([1], [9]))], FIRST, FLOATS[1:]
    ),
    "pacific": Task(ours.evaluate, ENGINES, REST, (*FLOATS, "int8")),
    "ambigqa": Task(ours.evaluate, ENGINES, SECOND, FLOATS[:1], workload.short_prompts),
    "long_replies": Task(ours.evaluate, ENGINES, SECOND, FLOATS[:1], workload.long_replies),
    "simmc": Task(ours.evaluate, ENGINES, SECOND, FLOATS[:1], workload.game),
    "sft_large": Task(
        ours.sft, [Peer("the release, in float32", peers.released_sft)], LAST, FLOATS[:1]
    ),
    "vllm": Task(ours.evaluate, [Peer("vLLM", engines.vllm)], FIRST, ()),
}
WITH_RANDOM_WEIGHTS = ["sft", "dpo", "grpo", "generate", "reward"]
TRAINED = ["sft", "dpo", "grpo", "sft_large"]
COMMANDS = "commands"  # which commands.py times


def by_default(device, has_weights):
    if device == "cuda":
        return ["sft", "dpo", "grpo", "generate", *(["vllm"] if shutil.which("vllm") else [])]
    if not has_weights:  # random ones have near ties everywhere, which rounding would turn
        return WITH_RANDOM_WEIGHTS
    return [*(name for name in TASKS if name not in ("generate", "reward", "vllm")), COMMANDS]


def agreement(peer, our_result, peer_result, precision):
    """Say how closely the two sides agree, and raise if that is not close enough."""
    checks = dict(_checks(our_result, peer_result, precision))
    if not (checks and all(checks.values())):
        raise DisagreementError(f"We and {peer.name} disagree: {'; '.join(checks)}.")
    return "; ".join(checks)


def _checks(mine, theirs, precision):
    if "tokens" in theirs:
        gap = abs(mine["tokens"] / theirs["tokens"] - 1)
        yield f"{mine['tokens']} tokens against {theirs['tokens']}", gap <= SAME_WORK
    if "replies" in theirs:
        gap = np.max(list(map(_gap_until_they_part, mine["replies"], theirs["replies"])))
        yield f"log-probabilities to {gap:.0e}", gap <= NEAR_TIE[precision]
    elif "texts" in theirs:
        name, least = SAME[precision]
        same = np.mean([a == b for a, b in zip(mine[name], theirs[name], strict=True)])
        yield f"{same:.0%} of {name}", same >= least
    else:
        for name, value in theirs.items():
            gaps, limit = np.subtract(mine[name], value), TOLERANCE[precision]
            if name == "gradient":
                gap, limit = np.linalg.norm(gaps) / np.linalg.norm(value), GRADIENT[precision]
            else:  # a GRPO loss is zero but for rounding, since its advantages are centred
                gap = np.max(np.abs(gaps) / np.maximum(np.abs(value), 0.01))
            yield f"{name} to {gap:.0e}", gap <= limit


def _gap_until_they_part(ours, theirs):
    """The largest difference in log-probability, up to and including the first other token."""
    gaps = []
    for token, logprob, other, expected in zip(*ours, *theirs, strict=False):
        gaps.append(abs(logprob - expected))
        if token != other:
            break
    return np.max(gaps)
