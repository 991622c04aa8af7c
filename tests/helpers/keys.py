"""The key of every job of every shipped scale, which keys.lock records. Run this to update it."""

from contextlib import chdir

from whentoask.core.layout import EXAMPLES, PROJECT
from whentoask.pipeline.plan import Plan

LOCK = PROJECT / "keys.lock"
UPDATE = "PYTHONPATH=tests python -m helpers.keys"
PLANS = {
    "demo": {"scale": "demo"},
    "laptop": {"scale": "laptop"},
    "reference": {"scale": "reference"},
    "gpu": {"scale": "gpu"},
    "paper": {"scale": "paper"},
    "paid": {"scale": "paper", "overrides": EXAMPLES / "paid.yaml"},
}


def planned(name):
    """Return the plan's jobs and shared caches, each as the name of its folder."""
    with chdir(PROJECT):
        plan = Plan(**PLANS[name])
    jobs = {f"{job.step} {job.study}/{job.name}" for job in plan.jobs.values()}
    return jobs | {f"cache {folder.name}" for folder in plan.caches}


def locked(name):
    lines = (line.rpartition(" ") for line in LOCK.read_text().splitlines()[1:])
    return {job for job, _, plans in lines if name in plans.split(",")}


def update():
    plans = {}
    for name in PLANS:
        for job in planned(name):
            plans.setdefault(job, []).append(name)
    lines = [f"{job} {','.join(names)}" for job, names in sorted(plans.items())]
    head = f"# Every job's key, and the plans that have it. To update it: {UPDATE}"
    LOCK.write_text("\n".join([head, *lines]) + "\n")


if __name__ == "__main__":
    update()
