"""Time whentoask against the stock tools, check that they agree, and write results.csv.

Each side runs in a fresh process, one at a time. docs/performance.md has the method.
"""

import argparse
import contextlib
import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"

import numpy as np
import ours
import pandas as pd
import peers
import torch
from apart import in_fresh_process
from transformers import AutoConfig, AutoModelForCausalLM
from workload import SHAPES, Workload, texts_of, write_adapter, write_random_model

from whentoask.benchmarks.pacific.data import read_dialogues
from whentoask.models.chat import ChatFormat
from whentoask.models.tree import PrefixTree

TASKS = {
    "sft": (ours.sft, {"TRL SFTTrainer": peers.sft}),
    "dpo": (ours.dpo, {"TRL DPOTrainer": peers.dpo}),
    "grpo": (ours.grpo, {"TRL GRPOTrainer": peers.grpo}),
    "evaluate": (
        ours.evaluate,
        {"generate": peers.generate, "generate_batch": peers.generate_batch},
    ),
    "reward": (ours.reward, {"batched forward": peers.reward}),
}
# In bfloat16 rounding alone changes some greedy outputs, most of all with random weights.
TOLERANCE = {"cpu": 1e-3, "cuda": 5e-2}
SAME_TEXTS = {"cpu": 1.0, "cuda": 0.5}


def main():
    options = parse_options()
    # Given several, a peer would split each batch between them.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    multiprocessing.set_forkserver_preload(
        [f"whentoask.training.{name}" for name in ("sft", "dpo", "grpo")]
    )
    dialogues, _ = read_dialogues(options.file)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        model = options.model or scratch / "model"
        if not options.model:
            in_fresh_process(write_random_model, options.shape, texts_of(dialogues), model)
        in_fresh_process(write_adapter, model, scratch / "adapter")
        chosen = dialogues[: options.dialogues]
        work = Workload(
            chosen, model, scratch / "adapter", scratch, options.device, options.peer_batch
        )
        for task in options.tasks:
            for row in compare(task, work):
                print(*(f"{name}={value}" for name, value in row.items()), flush=True)
                record(row, options.out)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="PACIFIC's validation.json")
    weights = parser.add_mutually_exclusive_group(required=True)
    weights.add_argument("--model", type=Path, help="a folder of weights")
    weights.add_argument("--shape", choices=SHAPES, help="random weights of this shape")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dialogues", type=int, default=10)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--peer-batch", type=int, help="try the peers with another batch size")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("results.csv"))
    return parser.parse_args()


def compare(task, work):
    our_side, peer_sides = TASKS[task]
    our_seconds, our_peak, our_result = in_fresh_process(measure, our_side, work)
    if task == "sft":
        report_arithmetic_rate(work, our_seconds)
    for peer, peer_side in peer_sides.items():
        peer_seconds, peer_peak, peer_result = in_fresh_process(measure, peer_side, work)
        if rollouts := peer_result.pop("rollouts", None):
            *_, our_result = in_fresh_process(measure, ours.grpo_replayed, work, rollouts)
        check_agreement(task, our_result, peer_result, work.device)
        yield {
            "task": task,
            "device": torch.cuda.get_device_name() if work.device == "cuda" else "cpu",
            "peer": peer,
            "peer_seconds": round(peer_seconds, 2),
            "our_seconds": round(our_seconds, 2),
            "ratio": round(peer_seconds / our_seconds, 2),
            "peer_peak_mb": round(peer_peak),
            "our_peak_mb": round(our_peak),
        }


def measure(side, work, *extra):
    """Seconds of work, loading excluded; peak megabytes, loading included; and the result."""
    on_gpu = work.device == "cuda"
    with contextlib.redirect_stdout(None):
        if on_gpu and not extra:
            side(work)()  # a rehearsal, since kernels load on first use
        run = side(work, *extra)
        start = time.perf_counter()
        result = run()  # Python numbers and text, so the GPU has finished
        seconds = time.perf_counter() - start
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return seconds, torch.cuda.max_memory_allocated() / 2**20 if on_gpu else resident, result


def check_agreement(task, our_result, peer_result, device):
    for name, theirs in peer_result.items():
        mine = our_result[name]
        if name == "texts":
            same = np.mean([a == b for a, b in zip(mine, theirs, strict=True)])
            agree, detail = same >= SAME_TEXTS[device], f"{same:.0%} identical"
        else:
            # A GRPO loss is zero but for rounding, since its advantages are centred.
            gap = np.max(np.abs(np.subtract(mine, theirs)) / np.maximum(np.abs(theirs), 0.01))
            agree, detail = gap <= TOLERANCE[device], f"relative difference {gap:.1e}"
        print(f"{task} {name}: {detail}", flush=True)
        if not agree:
            raise SystemExit(f"{task}: ours and the peer disagree on {name}.")


def report_arithmetic_rate(work, seconds):
    """With frozen weights, a token costs 4 operations a parameter. Attention is not counted."""
    chat_format = ChatFormat(work.model)
    encoded = [
        chat_format.continuation(example.chat, example.reply, ends_turn=True)
        for example in work.demonstrations()
    ]
    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(work.model))
    body = network.model.num_parameters(exclude_embeddings=True)
    tokens = len(PrefixTree([sequence.inputs for sequence in encoded]))
    targets = sum(len(sequence.target) for sequence in encoded)
    operations = 4 * (tokens * body + targets * network.lm_head.weight.numel())
    print(f"sft: {tokens} tokens at {operations / seconds / 1e12:.3g} TFLOP/s", flush=True)


def record(row, path):
    """Replace the row's earlier measurement, and keep those of other tasks and devices."""
    earlier = pd.read_csv(path).to_dict("records") if path.exists() else []
    rows = {(line["task"], line["device"], line["peer"]): line for line in [*earlier, row]}
    pd.DataFrame(rows.values()).to_csv(path, index=False)


if __name__ == "__main__":
    main()
