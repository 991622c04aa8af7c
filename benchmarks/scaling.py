"""Time predicting, scoring and reporting on N items and on ten times as many.

The model is tiny and random, so that the product's own work is not hidden behind the model's.
Each stage runs in a fresh process, and its imports are not timed.
"""

import argparse
import csv
import json
import os
import resource
import tempfile
import time
from pathlib import Path

import pandas as pd
from apart import in_fresh_process

from whentoask.workflow.plan import Plan

STAGES = ("predict", "score", "report")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("scaling.csv"))
    options = parser.parse_args()
    lines = []
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        in_fresh_process(write_model, root / "model")
        for count in (options.items, 10 * options.items):
            folder = write_study(root / str(count), count, root / "model")
            in_fresh_process(measure, folder, "prepare")
            lines += [(stage, count, *in_fresh_process(measure, folder, stage)) for stage in STAGES]
    table = pd.DataFrame(lines, columns=["stage", "items", "seconds", "peak_mb"])
    table["ratio"] = table["seconds"] / table.groupby("stage")["seconds"].transform("first")
    table.round(2).to_csv(options.out, index=False)
    print(table.round(2).to_string(index=False))


def write_model(folder):
    from workload import write_random_model

    write_random_model("tiny", [row["question"] for row in map(item, range(100))], folder)


def item(number):
    vague = number % 3 == 0
    return {
        "question": f"What did shop {number} earn{'' if vague else ' in May'}?",
        "ambiguous": vague,
        "answer": number % 97,
        "reply": "In May." * vague,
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
    from whentoask.cluster.needs import Estimates
    from whentoask.report.build import build_report
    from whentoask.workflow.collect import collect
    from whentoask.workflow.execute import execute

    if stage == "predict":
        import whentoask.models.local  # noqa: F401
    os.chdir(folder)
    plan = Plan("demo", ["own"], Path("config.yaml"))
    start = time.perf_counter()
    for job in (job for job in plan.jobs.values() if job.stage == stage):
        execute(job, Estimates(plan).of(job))
    if stage == "report":
        collect(plan, "own")
        build_report(plan.results, plan.results)
    whose = resource.RUSAGE_CHILDREN if stage == "report" else resource.RUSAGE_SELF
    return time.perf_counter() - start, resource.getrusage(whose).ru_maxrss >> 10


if __name__ == "__main__":
    main()
