"""Time whentoask against the stock tools, check that they agree, and write results.csv.

Each side runs in a fresh process, one at a time. docs/performance.md has the method.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"

import arithmetic
import llama
import numpy as np
import ours
import pandas as pd
import peers
import torch
from apart import in_fresh_process
from workload import SHAPES, Workload, texts_of, write_adapter, write_random_model

from whentoask.benchmarks.pacific.data import read_dialogues
from whentoask.models.source import PRECISION


class Peer(NamedTuple):
    name: str
    side: Callable
    settings: Callable = lambda work: [{}]  # of which the fastest counts
    same_texts: float = 1  # the share of greedy outputs that must be ours, on a CPU


class Task(NamedTuple):
    ours: Callable
    peers: list[Peer]
    precision: str | None = None


ROWS = peers.batches([1, 4], [8])
# llama.cpp keeps keys and values in 16 bits, and no two ways of rounding to 8 bits agree.
ENGINES = {
    "engine": Task(ours.evaluate, [Peer("llama-server, F32", llama.evaluate, llama.settings, 0.9)]),
    "engine_int8": Task(
        ours.evaluate, [Peer("llama-server, Q8_0", llama.evaluate, llama.settings, 0.6)], "int8"
    ),
}
INFERENCE = ENGINES | {
    "int8": Task(
        ours.evaluate, [Peer("our float32", ours.evaluate_in_float32, same_texts=0.6)], "int8"
    )
}
TASKS = {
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
            Peer("generate_batch", peers.generate_batch, peers.batches([256, 1024], [None])),
        ],
    ),
    "reward": Task(
        ours.reward, [Peer("batched forward", peers.reward, peers.batches([1, 9], [9]))]
    ),
    **INFERENCE,
}
TOLERANCE = {"cpu": 1e-3, "cuda": 5e-2}
# In bfloat16 rounding alone changes some greedy outputs, most of all with random weights.
SAME_TEXTS_ON_A_GPU = 0.5
KEY = ["task", "model", "peer"]  # a GPU's rows have a model of their own


class Measured(NamedTuple):
    seconds: float  # without loading
    peak_mb: float  # with loading
    operations: int
    result: dict


def main():
    options = parse_options()
    # Given several, a peer would split each batch between them.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    multiprocessing.set_forkserver_preload(
        [f"whentoask.training.{name}" for name in ("sft", "dpo", "grpo")]
    )
    dialogues, _ = read_dialogues(options.file)
    tasks, best = options.tasks, {}
    for given in options.model or [None]:
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(temporary)
            model, adapter = given or scratch / options.shape, scratch / "adapter"
            if not given:
                in_fresh_process(write_random_model, options.shape, texts_of(dialogues), model)
            if set(tasks) - set(INFERENCE):
                in_fresh_process(write_adapter, model, adapter)
            for task in tasks:
                precision = TASKS[task].precision or PRECISION[options.device]
                chosen = dialogues[: options.dialogues]
                work = Workload(chosen, model, adapter, scratch, options.device, precision)
                for row in compare(task, work, best):
                    print(*(f"{name}={value}" for name, value in row.items()), flush=True)
                    record(row, options.out)
        tasks = [task for task in tasks if task in INFERENCE]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="PACIFIC's validation.json")
    weights = parser.add_mutually_exclusive_group(required=True)
    weights.add_argument(
        "--model",
        type=Path,
        nargs="+",
        help="folders of weights. After the first, only inference runs, with the best settings.",
    )
    weights.add_argument("--shape", choices=SHAPES, help="random weights of this shape")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dialogues", type=int, default=4)
    parser.add_argument("--tasks", nargs="+", choices=TASKS)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("results.csv"))
    options = parser.parse_args()
    # Random weights have near ties everywhere, so rounding would change most of their outputs.
    real = options.model and options.device == "cpu"
    options.tasks = options.tasks or [task for task in TASKS if real or task not in INFERENCE]
    if set(options.tasks) & set(INFERENCE) and not real:
        parser.error(f"{', '.join(INFERENCE)} need --model and a CPU.")
    if set(options.tasks) & set(ENGINES) and not shutil.which("llama-server"):
        parser.error(f"{' and '.join(ENGINES)} need llama-server on the PATH.")
    return options


def compare(task, work, best):
    """Yield a row for each peer. `best` keeps the settings that were found fastest."""
    peak = in_fresh_process(arithmetic.peak, work.device, work.precision)
    mine = in_fresh_process(measure, TASKS[task].ours, work)
    for peer in TASKS[task].peers:
        tried = []
        for setting in best.get((task, peer.name)) or peer.settings(work):
            found = in_fresh_process(measure, peer.side, replace(work, setting=setting))
            print(f"{task}, {peer.name}, {setting}: {found.seconds:.1f} s", flush=True)
            tried.append((found, setting))
        theirs, setting = min(tried, key=lambda attempt: attempt[0].seconds)
        best[task, peer.name], our_result = [setting], mine.result
        if rollouts := theirs.result.pop("rollouts", None):
            our_result = in_fresh_process(measure, ours.grpo_replayed, work, rollouts).result
        yield {
            "task": task,
            "model": re.sub(r"^.*--|-[0-9a-f]{12}$", "", work.model.name),
            "peer": peer.name,
            "peer_setting": " ".join(f"{name} {value}" for name, value in setting.items()),
            "device": in_fresh_process(name_of, work.device),
            "dialogues": len(work.dialogues),
            "peer_seconds": round(theirs.seconds, 2),
            "our_seconds": round(mine.seconds, 2),
            "ratio": round(theirs.seconds / mine.seconds, 2),
            "peak_gflops": round(peak / 1e9),
            "our_share_of_peak": round(mine.operations / mine.seconds / peak, 2),
            "peer_peak_mb": round(theirs.peak_mb),
            "our_peak_mb": round(mine.peak_mb),
            "agreement": agreement(peer, our_result, theirs.result, work.device),
        }


def name_of(device):
    if device == "cuda":
        return torch.cuda.get_device_name()
    return torch.cpu.get_capabilities()["cpu_name"]


def measure(side, work, *extra):
    on_gpu = work.device == "cuda"
    with contextlib.redirect_stdout(None):
        if on_gpu and not extra:
            side(work)()  # a rehearsal, since kernels load on first use
        run = side(work, *extra)
        is_ours = side.__module__ == ours.__name__  # counting must not slow a peer
        with arithmetic.counting() if is_ours else contextlib.nullcontext([]) as operations:
            start = time.perf_counter()
            result = run()  # Python numbers and text, so the GPU has finished
            seconds = time.perf_counter() - start
    resident = result.pop("peak_mb", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    peak_mb = torch.cuda.max_memory_allocated() / 2**20 if on_gpu else resident
    return Measured(seconds, peak_mb, sum(operations), result)


def agreement(peer, our_result, peer_result, device):
    """Say how closely the two sides agree, and stop if that is not close enough."""
    details = []
    for name, theirs in peer_result.items():
        mine = our_result[name]
        if name == "texts":
            same = np.mean([a == b for a, b in zip(mine, theirs, strict=True)])
            agree = same >= (peer.same_texts if device == "cpu" else SAME_TEXTS_ON_A_GPU)
            details.append(f"{same:.0%} of texts")
        else:
            # A GRPO loss is zero but for rounding, since its advantages are centred.
            gap = np.max(np.abs(np.subtract(mine, theirs)) / np.maximum(np.abs(theirs), 0.01))
            agree = gap <= TOLERANCE[device]
            details.append(f"{name} to {gap:.0e}")
        if not agree:
            raise SystemExit(f"We and {peer.name} disagree: {details[-1]}.")
    return "; ".join(details)


def record(row, path):
    """Replace the row's earlier measurement, and keep all others."""
    earlier = pd.read_csv(path).to_dict("records") if path.exists() else []
    rows = {tuple(line[name] for name in KEY): line for line in [*earlier, row]}
    pd.DataFrame(rows.values()).to_csv(path, index=False)


if __name__ == "__main__":
    main()
