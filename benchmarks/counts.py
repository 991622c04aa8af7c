"""Compare the work that a run's manifests counted with what `whentoask plan` estimates for it.

Give it the run's own options. It writes a row for each study and one for all, and fails if the
decoding steps or the training tokens of all are off by more than a quarter.
"""

import argparse
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd

from whentoask.core.stored import Manifest, read_stored
from whentoask.pipeline.cluster import timing
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.plan import Plan

TOLERANCE = 0.25
HELD, SHOWN = ["decoding_steps", "tokens_learnt"], ["tokens_encoded"]


def by_job(plan: Plan) -> pd.DataFrame:
    """A row for each job of a local model. One that was resumed counted only its last attempt."""
    estimates, rows = Estimates(plan), []
    for job in plan.jobs.values():
        if not (local := estimates.capacities(job)):
            continue
        row = {"study": job.study, "job": job.name, "jobs": 1, "compared": 0}
        counted = read_stored(job.manifest, Manifest).statistics if job.manifest.exists() else None
        if counted is not None and not counted.get("resumed"):
            planned = timing.counts(job, local)._asdict()
            row["compared"] = 1
            for name in HELD + SHOWN:
                row |= {f"{name}_planned": planned[name], f"{name}_counted": counted.get(name, 0)}
        rows.append(row)
    return pd.DataFrame(rows)


def by_study(jobs: pd.DataFrame) -> pd.DataFrame:
    sums = jobs.groupby("study", sort=False).sum(numeric_only=True)
    sums.loc["all"] = sums.sum()
    table = sums.round().astype(int)
    for name in HELD + SHOWN:
        counted = sums[f"{name}_counted"]
        table[f"{name}_ratio"] = (sums[f"{name}_planned"] / counted.mask(counted == 0)).round(2)
    return table


def misses(table: pd.DataFrame) -> list[str]:
    whole = table.loc["all"]
    pairs = {name: (whole[f"{name}_planned"], whole[f"{name}_counted"]) for name in HELD}
    return [
        f"{name}: {planned:,.0f} were planned, and {counted:,.0f} counted."
        for name, (planned, counted) in pairs.items()
        if abs(planned - counted) > TOLERANCE * counted
    ]


def main() -> None:
    def absolute(name: str) -> Path:
        return Path(name).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*")
    parser.add_argument("--scale", required=True)
    parser.add_argument("--config", type=absolute)
    parser.add_argument("--data", type=absolute)
    parser.add_argument("--directory", type=absolute, default=Path.cwd())
    parser.add_argument("--to", type=absolute, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    with chdir(options.directory):
        jobs = by_job(Plan(options.scale, options.studies, options.config, options.data))
    if jobs.empty or not jobs["compared"].any():
        sys.exit(f"No job of a local model has finished in {options.directory}.")
    table = by_study(jobs)
    table.to_csv(options.to)
    print(table.T.to_string(float_format="{:g}".format))
    sys.exit("\n".join(misses(table)) or None)


if __name__ == "__main__":
    main()
