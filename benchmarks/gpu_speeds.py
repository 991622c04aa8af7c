"""Measure the speeds on which `plan` rests its GPU-hours, and write gpu_speeds.csv.

The model is the gpu scale's own, with random weights and an adapter, on a GPU that is held to that
scale's memory. The prompts are random tokens, as many as an average dialogue of PACIFIC has.
"""

import argparse
import os
import random
import time
from functools import partial
from pathlib import Path
from unittest import mock

from whentoask.models.architecture import GPU_MEMORY_VARIABLE
from whentoask.pipeline.execute import ENVIRONMENT
from whentoask.pipeline.plan import GPU_SCALE_GB

os.environ |= ENVIRONMENT | {GPU_MEMORY_VARIABLE: str(GPU_SCALE_GB)}

import numpy as np
import pandas as pd
import torch

from whentoask.models.architecture import GPU_TOKENS_PER_PASS
from whentoask.models.chat import Continuation
from whentoask.models.counters import LEARNT, counting
from whentoask.models.interface import Sampling
from whentoask.models.local import engine, kernels
from whentoask.models.local.likelihood import plan_micro_batches, score_micro_batch
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.planning.config import load_config
from whentoask.planning.rehearsal import StandIn
from whentoask.training.loop import TrainableModel
from whentoask.training.settings import AdapterConfig

MODEL, PROMPT_TOKENS = "Qwen3-4B-Instruct", 850
DECODED, NEW_TOKENS = [48, 4], 48  # replies in a batch, and the tokens of each


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument(
        "--config", type=Path, help="changes to the gpu scale, such as to its shape"
    )
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    stand_in = StandIn.of(
        MODEL, load_config("gpu", [*filter(None, [options.config])]).models[MODEL], full_size=True
    )
    if not stand_in.done.exists():
        stand_in.fetch()
    source = ModelSource(folder=stand_in.done.parent, device=options.device)
    table = pd.DataFrame(measurements(source), columns=["what", "value", "unit"])
    table["device"] = torch.cuda.get_device_name() if options.device == "cuda" else "cpu"
    table.round(1).to_csv(options.out, index=False)
    print(table.round(1).to_string(index=False))


def measurements(source):
    seconds, policy = timed(lambda: TrainableModel(source, AdapterConfig(), seed=0))
    yield "loading", seconds, "s"
    draw = random.Random(0)
    prompts = [tuple(draw.choices(range(300, 4000), k=PROMPT_TOKENS)) for _ in range(48)]

    learn(policy, prompts[:8])  # kernels load on first use
    with counting() as done:
        seconds, _ = timed(lambda: learn(policy, prompts[:16]))
    yield "training", done[LEARNT] / seconds, "tokens/s"

    def generate(count, tokens, model=None):
        model = model or LocalModel(policy.network.eval(), policy.format, GPU_TOKENS_PER_PASS)
        return model, model.generate_tokens(prompts[:count], Sampling(tokens))

    generate(8, 3)
    yield "encoding", len(prompts) * PROMPT_TOKENS / timed(lambda: generate(48, 1))[0], "tokens/s"
    for count in DECODED:
        yield from both_ways(partial(generate, count), count)


def both_ways(generate, count):
    """Time a call whose prompts are in the cache. The first such call records the graph."""
    model, logprobs = generate(NEW_TOKENS)[0], []
    for way, is_paged in [("", True), (", without Triton", False)]:
        switch = {"has_paged_attention": lambda device, on=is_paged: on and device.type == "cuda"}
        with mock.patch.multiple(kernels, **switch), mock.patch.multiple(engine, **switch):
            generate(NEW_TOKENS if is_paged else 2, model)
            seconds, (_, replies) = timed(lambda: generate(NEW_TOKENS, model))
        logprobs.append(np.mean([np.mean(reply.logprobs) for reply in replies]))
        yield f"decoding {count} replies{way}", 1000 * seconds / NEW_TOKENS, "ms a step"
    # Rounding turns a random model's near ties, so the two are compared by their likelihood.
    if not np.isclose(*logprobs, rtol=0.02):
        raise SystemExit(f"The two ways of decoding disagree: {logprobs}")


def learn(policy, prompts):
    examples = [Continuation(prompt[:-50], prompt[-50:]) for prompt in prompts]
    for rows in plan_micro_batches(policy.network, [one.inputs for one in examples], policy.budget):
        with torch.autocast(policy.source.device, torch.bfloat16, policy.in_mixed_precision):
            scores = score_micro_batch(policy.network, [examples[at] for at in rows], policy.budget)
        torch.cat(list(scores.logprobs)).sum().backward()


def timed(function):
    start = time.perf_counter()
    result = function()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


if __name__ == "__main__":
    main()
