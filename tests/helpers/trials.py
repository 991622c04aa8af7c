"""pass^k as the report computes it, from the rewards of each task's trials."""

import pandas as pd

from whentoask.analysis.intervals import Bootstrap
from whentoask.benchmarks.taubench.score import METRICS


def pass_hat_k(rewards, k):
    rows = pd.DataFrame(
        {"group": task, "item": f"{task}:{at}", "trials": len(trials), "successes": sum(trials)}
        for task, trials in enumerate(rewards)
        for at in range(len(trials))
    ).assign(model="", method="", variant="", seed=0)
    return Bootstrap(rows["group"], draws=1).estimate(rows, METRICS[f"pass_{k}"]).value
