"""Time whentoask against the stock tools, check that they agree, and write results.csv.

Each side runs in a fresh process, one at a time. docs/performance.md has the method.
"""

import argparse
import contextlib
import os
import re
import resource
import shutil
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from whentoask.pipeline.execute import ENVIRONMENT
from whentoask.pipeline.full_size import FORK_SAFE

# For the peers too.
os.environ |= ENVIRONMENT | FORK_SAFE | {"HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}

import arithmetic
import engines
import ours
import pandas as pd
import torch
from apart import import_once, in_fresh_process
from tasks import PRECISIONS, PREFIXES, TASKS, agreement, by_default, suits
from workload import SHAPES, Workload, invented, texts_of, write_adapter, write_random_model

from whentoask.benchmarks.pacific.data import read_dialogues
from whentoask.models.local.loading import use_fastest_matmul
from whentoask.models.source import PRECISION

KEY = ["task", "model", "peer"]  # a GPU's rows have a model of their own
DIALOGUES_ON_A_GPU, PROFILED_DIALOGUES = 32, 4
PROGRAMS = {"engine": ["llama-server", "llama-quantize"], "vllm": ["vllm"]}


class Measured(NamedTuple):
    seconds: float  # without loading
    peak_mb: float  # with loading
    operations: int
    result: dict


def main():
    options = parse_options()
    # Given several, a peer would split each batch between them.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    import_once("tasks")
    dialogues = read_dialogues(options.file)[0] if options.file else invented(60)
    models, best = options.model or [None], {}
    for place, given in enumerate(models):
        tasks = [task for task in options.tasks if suits(task, place, len(models))]
        if not tasks:
            continue
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(temporary)
            model, adapter = given or scratch / options.shape, scratch / "adapter"
            if not given:
                in_fresh_process(
                    write_random_model, options.shape, texts_of(dialogues), model, options.device
                )
            if PREFIXES.keys() & tasks:
                in_fresh_process(write_adapter, model, adapter)
            for task in tasks:
                precision = TASKS[task].precision or PRECISION[options.device]
                usual = DIALOGUES_ON_A_GPU if options.device == "cuda" else TASKS[task].dialogues
                chosen = dialogues[: options.dialogues or usual]
                work = Workload(chosen, model, adapter, scratch, options.device, precision)
                if options.hasty:
                    for peer in TASKS[task].peers:
                        best[task, peer.name] = peer.settings(work)[:1]
                for row in compare(task, work, best):
                    row["data"] = "PACIFIC" if options.file else "invented"
                    record(row, options.out)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", type=Path, nargs="?", help="PACIFIC's validation.json, or else data is invented"
    )
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument("--model", type=Path, nargs="+", help=suits.__doc__)
    weights.add_argument("--shape", choices=SHAPES, default="qwen3-1.7b", help="of random weights")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dialogues", type=int)
    parser.add_argument("--hasty", action="store_true", help="try only each peer's first setting")
    parser.add_argument("--tasks", nargs="+", choices=TASKS)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("results.csv"))
    options = parser.parse_args()
    options.tasks = options.tasks or by_default(options.device, bool(options.model))
    for folder in options.model or ():
        if not any(folder.glob("*.safetensors")):
            parser.error(f"{folder} holds no weights.")
    for task in options.tasks:
        if task not in (*PREFIXES, "vllm") and not (options.model and options.device == "cpu"):
            parser.error(f"{task} needs --model and a CPU.")
        for program in PROGRAMS.get(task.partition("_")[0], ()):
            if not shutil.which(program):
                parser.error(f"{task} needs {program} on the PATH.")
    return options


def compare(task, work, best):
    """Yield a row for each peer. `best` keeps what has been found of the peers."""
    side, on_gpu = TASKS[task].ours, work.device == "cuda"
    peak = peak_of(work.device, work.precision)
    mine = in_fresh_process(measure, side, work)
    print(f"Ours, {task}: {mine.seconds:.1f} s", flush=True)
    few = replace(work, dialogues=work.dialogues[:PROFILED_DIALOGUES])
    profiled = not on_gpu and work.model.name not in SHAPES
    shares = in_fresh_process(arithmetic.where_time_goes, side, few) if profiled else {}
    for peer in (peer for peer in TASKS[task].peers if peer.settings(work)):
        if task in PRECISIONS:  # which share their peer, the slowest side of all
            best[peer.name] = best.get(peer.name) or fastest(peer, work, [{}])
            theirs, setting = best[peer.name]
        else:
            settings = best.get((task, peer.name)) or peer.settings(work)
            theirs, setting = fastest(peer, work, settings)
        best[task, peer.name], rollouts = [setting], theirs.result.pop("rollouts", None)
        checked = mine
        if rollouts:
            checked = in_fresh_process(measure, ours.grpo_replayed, work, rollouts)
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
            "agreement": agreement(peer, checked.result, theirs.result, work.device),
            **{f"time_in_{kind}": round(share, 2) for kind, share in shares.items()},
        }


@cache
def peak_of(device, precision):
    return in_fresh_process(arithmetic.peak, device, precision)


def fastest(peer, work, settings):
    tried = []
    for setting in settings:
        measured = in_fresh_process(measure, peer.side, replace(work, setting=setting))
        print(f"{peer.name}, {setting}: {measured.seconds:.1f} s", flush=True)
        tried.append((measured, setting))
    return min(tried, key=lambda attempt: attempt[0].seconds)


def name_of(device):
    if device == "cuda":
        return torch.cuda.get_device_name()
    return torch.cpu.get_capabilities()["cpu_name"]


def measure(side, work, *extra):
    on_gpu = work.device == "cuda"
    use_fastest_matmul()  # for the peers too
    with contextlib.redirect_stdout(None):
        if on_gpu and not extra and side is not engines.vllm:  # which warms itself up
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


def record(row, path):
    """Print the row, and replace its earlier measurement. All others are kept as they are."""
    print(*(f"{name}={value}" for name, value in row.items()), flush=True)
    as_text = {"dtype": str, "keep_default_na": False}
    earlier = pd.read_csv(path, **as_text).to_dict("records") if path.exists() else []
    rows = {tuple(line[name] for name in KEY): line for line in [*earlier, row]}
    pd.DataFrame(rows.values()).to_csv(path, index=False)


if __name__ == "__main__":
    main()
