"""Time whentoask against the stock tools, check that they agree, and write results.csv.

Each side runs in a fresh process, one at a time. docs/performance.md has the method.
"""

import argparse
import contextlib
import gc
import importlib.util
import os
import re
import resource
import shutil
import signal
import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from whentoask.pipeline.execute import ENVIRONMENT
from whentoask.pipeline.full_size import FORK_SAFE

# For the peers too.
os.environ |= ENVIRONMENT | FORK_SAFE | {"HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}

import arithmetic
import commands
import engines
import ours
import pandas as pd
import torch
from apart import import_once, in_fresh_process
from tasks import (
    COMMANDS,
    ENGINES,
    TASKS,
    TRAINED,
    WITH_RANDOM_WEIGHTS,
    DisagreementError,
    agreement,
    by_default,
)
from workload import SHAPES, Workload, invented, texts_of, write_adapter, write_random_model

from whentoask.benchmarks.pacific.data import read_dialogues
from whentoask.models.counters import counting
from whentoask.models.local import cpu
from whentoask.models.local.cpu import has_bfloat16
from whentoask.models.source import PRECISION

KEY = ["task", "model", "precision", "on"]
DIALOGUES = {"cpu": 16, "cuda": 96}  # the file's last, since the code is tuned on its first
PROFILED = 4  # dialogues


class Measured(NamedTuple):
    seconds: float  # without loading
    peak_mb: float  # with loading
    counts: dict
    result: dict
    compiled: bool  # whether numba had to, which only a machine's first run does


class TooSlowError(Exception):
    """A peer has taken longer than another one, or than itself with another setting."""


def main():
    options = parse_options()
    # Given several, a peer would split each batch between them.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    import_once("tasks")
    best, failures = {}, []
    with tempfile.TemporaryDirectory() as temporary:
        for task, work in plan(options, Path(temporary)):
            try:
                row = compare(task, work, best, options.hasty)
            except DisagreementError as error:  # it gets no row, and the others are still timed
                failures.append(f"{task}, {work.model.name}, {work.precision}: {error}")
                print(failures[-1], flush=True)
            else:
                record(row | {"data": "real" if options.file else "invented"}, options.out)
        if COMMANDS in options.tasks:
            release = commands.tree_of(commands.RELEASE, Path(temporary, "release"))
            for row in commands.compare(release, options.data):
                ratio = round(row["peer_seconds"] / row["our_seconds"], 2)
                about = {
                    "on": "cpu",
                    "peer": "the release",
                    "device": name_of("cpu"),
                    "ratio": ratio,
                }
                record(dict.fromkeys(KEY, "") | row | about, options.out)
    if failures:
        raise SystemExit("\n".join(failures))


def plan(options, scratch):
    """Yield each task with its work, for each of its models and precisions."""
    device, models = options.device, options.model
    dialogues = read_dialogues(options.file)[0] if options.file else invented(DIALOGUES[device])
    chosen = dialogues[-(options.dialogues or DIALOGUES[device]) :]
    if not models:
        models = [scratch / options.shape]
        in_fresh_process(write_random_model, options.shape, texts_of(chosen), models[0], device)
    for name in (name for name in options.tasks if name != COMMANDS):
        task = TASKS[name]
        precisions = options.precisions or [
            precision
            for precision in (task.precisions if device == "cpu" else [PRECISION[device]])
            if precision != "bfloat16" or device != "cpu" or has_bfloat16()
        ]
        with contextlib.chdir(scratch):  # where the benchmarks are prepared
            requests = task.requests and task.requests(options.data)
        for model in models[task.models] or models:
            adapter = scratch / f"{model.name}-adapter"
            if name in TRAINED and not adapter.exists():
                in_fresh_process(write_adapter, model, adapter)
            work = Workload(chosen, model, adapter, scratch, device, "", requests, options.file)
            yield from ((name, replace(work, precision=precision)) for precision in precisions)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", type=Path, nargs="?", help="PACIFIC's validation.json, or else data is invented"
    )
    parser.add_argument(
        "--data", type=lambda given: Path(given).resolve(), help="as for whentoask's commands"
    )
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument(
        "--model", type=Path, nargs="+", help="the first meets TRL, and the rest meet the engines"
    )
    weights.add_argument("--shape", choices=SHAPES, default="qwen3-1.7b", help="of random weights")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dialogues", type=int)
    parser.add_argument("--hasty", action="store_true", help="try only each peer's first setting")
    parser.add_argument("--tasks", nargs="+", choices=[*TASKS, COMMANDS])
    parser.add_argument("--precisions", nargs="+", choices=engines.LLAMA, help="for every task")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("results.csv"))
    options = parser.parse_args()
    options.tasks = options.tasks or by_default(options.device, bool(options.model))
    for folder in options.model or ():
        if not any(folder.glob("*.safetensors")):
            parser.error(f"{folder} holds no weights.")
    for name in set(options.tasks) - {*WITH_RANDOM_WEIGHTS, COMMANDS}:
        if name == "vllm":
            if not shutil.which("vllm"):
                parser.error("vllm needs that program on the PATH.")
        elif not (options.model and options.file and options.device == "cpu"):
            parser.error(f"{name} needs PACIFIC's file, --model and a CPU.")
        elif TASKS[name].peers is ENGINES and not (
            shutil.which("llama-server") and importlib.util.find_spec("openvino_genai")
        ):
            parser.error(f"{name} needs llama-server on the PATH, and the package openvino-genai.")
    return options


def compare(task, work, best, hasty):
    """Return the task's row. `best` has the fastest peers and settings of earlier rows."""
    side, peak = TASKS[task].ours, peak_of(work.device, work.precision)
    mine = in_fresh_process(measure, side, work)
    checked = mine = in_fresh_process(measure, side, work) if mine.compiled else mine
    print(f"Ours, {task}, {work.model.name}, {work.precision}: {mine.seconds:.1f} s", flush=True)
    theirs, peer, setting = fastest(task, work, best, hasty)
    if rollouts := theirs.result.pop("rollouts", None):
        checked = in_fresh_process(measure, ours.grpo_replayed, work, rollouts)
    shares = {}
    if work.device == "cpu" and work.model.name not in SHAPES:
        few = replace(work, dialogues=work.dialogues[:PROFILED])
        shares = in_fresh_process(arithmetic.where_time_goes, side, few)
    operations = arithmetic.operations(work.model, mine.counts)
    return {
        "task": task,
        "model": re.sub(r"^.*--|-[0-9a-f]{12}$", "", work.model.name),
        "precision": work.precision,
        "on": work.device,
        "peer": peer.name,
        "peer_setting": ", ".join(f"{name} {value}" for name, value in setting.items()),
        "device": in_fresh_process(name_of, work.device),
        "conversations": len(work.requests().conversations),
        "peer_seconds": round(theirs.seconds, 2),
        "our_seconds": round(mine.seconds, 2),
        "ratio": round(theirs.seconds / mine.seconds, 2),
        "peak_gflops": round(peak / 1e9),
        "our_share_of_peak": round(operations / mine.seconds / peak, 2),
        "peer_peak_mb": round(theirs.peak_mb),
        "our_peak_mb": round(mine.peak_mb),
        "agreement": agreement(peer, checked.result, theirs.result, work.precision),
        **{f"time_in_{kind}": round(share, 2) for kind, share in shares.items()},
    }


@cache
def peak_of(device, precision):
    return in_fresh_process(arithmetic.peak, device, precision)


def fastest(task, work, best, hasty):
    """Return the fastest peer's measurement, that peer and its setting.

    An attempt is stopped once it cannot win. Settings are searched on a task's first row, and
    a peer that has lost in one precision is not tried in it again with a larger model.
    """
    found, limit = None, 0
    for peer in best.get((task, work.precision)) or TASKS[task].peers:
        settings = best.get((task, peer.name)) or peer.settings(work)
        best[task, peer.name] = settings[:1]
        for setting in settings[:1] if hasty else settings:
            tried = replace(work, setting=setting)
            if measured := in_fresh_process(partial(measure, limit=limit), peer.side, tried):
                found, limit = (measured, peer, setting), measured.seconds
                best[task, peer.name] = [setting]
            print(f"{peer.name}, {setting}: {'' if measured else 'over '}{limit:.1f} s", flush=True)
    best[task, work.precision] = [found[1]]
    return found


def name_of(device):
    if device == "cuda":
        return torch.cuda.get_device_name()
    return torch.cpu.get_capabilities()["cpu_name"]


def measure(side, work, *extra, limit=0):
    """Return None if the work takes more seconds than a `limit`."""
    on_gpu = work.device == "cuda"
    if not on_gpu:
        cpu.prepare()  # for the peers too
    gc.freeze()  # as in a job, whose collector never goes through what was imported
    signal.signal(signal.SIGALRM, _give_up)
    with contextlib.redirect_stdout(None), contextlib.suppress(TooSlowError):
        if on_gpu and not extra and side is not engines.vllm:  # which warms itself up
            side(work)()  # a rehearsal, since kernels load on first use
            gc.collect()
        run = side(work, *extra)
        with counting() as counts, _compilations(work.device) as compiled:
            signal.setitimer(signal.ITIMER_REAL, limit)
            start = time.perf_counter()
            result = run()  # Python numbers and text, so the GPU has finished
            seconds = result.pop("seconds", time.perf_counter() - start)
            signal.setitimer(signal.ITIMER_REAL, 0)
        resident = result.pop("peak_mb", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
        peak_mb = torch.cuda.max_memory_allocated() / 2**20 if on_gpu else resident
        return Measured(seconds, peak_mb, counts, result, bool(compiled))
    return None


@contextlib.contextmanager
def _compilations(device):
    """Yield a list that grows whenever numba compiles."""
    if device == "cuda":
        yield []
    else:
        from numba.core.event import install_recorder

        with install_recorder("numba:compile") as recorder:
            yield recorder.buffer


def _give_up(*_):
    raise TooSlowError


def record(row, path):
    """Print the row, and replace its earlier measurement. All others are kept as they are."""
    print(*(f"{name}={value}" for name, value in row.items()), flush=True)
    as_text = {"dtype": str, "keep_default_na": False}
    earlier = pd.read_csv(path, **as_text).to_dict("records") if path.exists() else []
    rows = {tuple(line[name] for name in KEY): line for line in [*earlier, row]}
    pd.DataFrame(rows.values(), dtype=object).to_csv(path, index=False)


if __name__ == "__main__":
    main()
