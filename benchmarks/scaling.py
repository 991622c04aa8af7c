"""Time predicting, scoring and reporting on N items and on ten times as many.

The model is tiny and random, so that the product's own work is not hidden behind the model's.
Each stage runs in a fresh process, and its imports are not timed. The two sizes run side by side,
since the speed of a shared machine drifts.
"""

import argparse
import csv
import json
import os
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import forkserver
from pathlib import Path

import numpy as np
import pandas as pd
from apart import in_fresh_process

from whentoask.pipeline.plan import Plan

STAGES = {"predict": 7, "score": 3, "report": 2}  # repeats of the small size, to last about as long


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("scaling.csv"))
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    small, large = options.items, 10 * options.items
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2) as pool:
        root = Path(temporary)
        in_fresh_process(write_model, root / "model")
        lines = [
            (stage, count, *measured)
            for stage in STAGES
            for count, measured in zip((small, large), _both(pool, root, stage, small), strict=True)
        ]
    table = pd.DataFrame(lines, columns=["stage", "items", "seconds", "peak_mb"])
    table["ratio"] = table["seconds"] / table.groupby("stage")["seconds"].transform("first")
    table.round(2).to_csv(options.out, index=False)
    print(table.round(2).to_string(index=False))


def _both(pool, root, stage, small):
    """The small size's mean over its repeats, and the large size, taken side by side."""

    def mean_of(count, repeats):
        folders = [root / f"{count}-{at}" for at in range(repeats)]
        for folder in (size_folder for size_folder in folders if not size_folder.exists()):
            write_study(folder, count, root / "model")
        return np.mean([in_fresh_process(measure, folder, stage) for folder in folders], axis=0)

    return pool.map(mean_of, (small, 10 * small), (STAGES[stage], 1))


def write_model(folder):
    from workload import write_random_model

    write_random_model("tiny", [row["question"] for row in map(item, range(100))], folder)


def item(number):
    # Of five digits and scattered, so that items are as long and share as much at either size.
    vague, shop = number % 3 == 0, f"{number * 7919 % 100_000:05}"
    return {
        "question": f"What did shop {shop} earn{'' if vague else ' in May'}?",
        "ambiguous": vague,
        "answer": number % 97,
        "reply": "In May." if vague else "",
        "group": number // 3,
        "split": "test",
    }


def write_study(folder, count, model):
    folder.mkdir()
    with (folder / "shops.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, item(0))
        writer.writeheader()
        writer.writerows(map(item, range(count)))
    own = {"datasets": {"shops": {"path": "shops.csv"}}, "models": ["tiny"]}
    config = {"models": {"tiny": {"path": str(model)}}}
    config["studies"] = {"own": own | {"methods": ["ambig_aware"]}}
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder


def measure(folder, stage):
    """Seconds, and the peak memory in MB of the process that did the work."""
    from whentoask.pipeline.cluster.needs import Estimates
    from whentoask.pipeline.collect import collect
    from whentoask.pipeline.execute import execute
    from whentoask.report.build import build_report

    if stage == "predict":
        import whentoask.models.local  # noqa: F401
    os.chdir(folder)
    plan = Plan("demo", ["own"], Path("config.yaml"))

    def run(chosen):
        for job in (job for job in plan.jobs.values() if job.stage == chosen):
            execute(job, Estimates(plan).of(job))

    run("prepare")
    start = time.perf_counter()
    run(stage)
    if stage == "report":
        collect(plan, "own")
        build_report(plan.results, plan.results)
    seconds = time.perf_counter() - start
    forkserver._forkserver._stop()  # since its kernels count as children only once it has ended
    whose = resource.RUSAGE_CHILDREN if stage == "report" else resource.RUSAGE_SELF
    return seconds, resource.getrusage(whose).ru_maxrss >> 10


if __name__ == "__main__":
    main()
