"""Train PACIFIC's SFT in bfloat16, compare it with the stored float32, and write precision.csv.

Both sides have the laptop scale's items and three seeds, and the stored run's settings. Both are
evaluated in float32. It fails if a metric's means lie further apart than float32's seeds do.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from whentoask.core.layout import REFERENCE
from whentoask.pipeline.plan import Plan
from whentoask.report.statistics.study_results import StudyResults

MODEL, SEEDS = "SmolLM2-135M-Instruct", [0, 1, 2]
NARROW = {"models": {MODEL: {"training_precision": "bfloat16"}}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="for the run, which goes on where it stopped")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options, others = parser.parse_known_args()  # which go to `whentoask run`
    options.directory.mkdir(parents=True, exist_ok=True)
    config = options.directory.resolve() / "bfloat16.yaml"
    config.write_text(json.dumps(as_in_the_reference(config) | NARROW))
    command = [sys.executable, "-m", "whentoask", "run", "pacific", "--scale", "laptop"]
    command += ["--config", config, "--directory", options.directory, *others]
    subprocess.run(command, check=True)

    results = {"float32": REFERENCE, "bfloat16": options.directory / "results/laptop"}
    table = pd.concat(
        {name: by_seed(folder) for name, folder in results.items()}, names=["trained"]
    )
    table.round(4).to_csv(options.out)
    print(table.round(3))
    stored = table.loc["float32"]
    apart = (table.loc["bfloat16"].mean() - stored.mean()).abs() > stored.max() - stored.min()
    if apart.any():
        sys.exit(f"These differ by more than float32's seeds do: {', '.join(apart.index[apart])}.")


def as_in_the_reference(file):
    """Write a config of SFT alone, and make sure that it plans the stored float32 training."""
    index = StudyResults(REFERENCE, "pacific").index
    # Stored settings that name no snapshots are of a run that kept its last step.
    sft = {"snapshots": 0} | index.settings["sft"]
    stored = {"sft": sft, "ask_weight": index.settings["ask_weight"]}
    alone = {"methods": ["sft"], "thresholds": False, "sweeps": None, "reply_use": None}
    config = {"studies": {"pacific": stored | alone}}
    file.write_text(json.dumps(config))
    job = next(job for job in Plan("laptop", ["pacific"], file).jobs.values() if job.tuning)
    if not any(job.key in str(run.folder) for run in index.runs):
        sys.exit(f"The stored reference lacks {job.name}, so it had other settings.")
    return config


def by_seed(results):
    rows = pd.read_parquet(results / "outcomes/pacific/outcomes.parquet").query(
        "dataset == 'pacific' and method == 'sft' and variant == '' and seed in @SEEDS"
    )
    return pd.DataFrame(
        {
            "seed": seed,
            "auroc": roc_auc_score(own["should_ask"], own["ask_score"]),
            "action_accuracy": (own["asked"] == own["should_ask"]).mean(),
            "final_accuracy": own["correct"].mean(),
        }
        for seed, own in rows.groupby("seed")
    ).set_index("seed")


if __name__ == "__main__":
    main()
