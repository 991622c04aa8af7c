"""τ-bench's measure of how reliably an agent succeeds over repeated trials."""

from collections.abc import Iterable, Sequence
from math import comb
from statistics import fmean

from whentoask.errors import UserError


def pass_hat_k(rewards: Iterable[Sequence[float]], k: int) -> float:
    """pass^k, from the rewards of each task's trials: the chance that k trials *all* succeed.

    The mean over tasks of C(c, k) / C(n, k), for c successes in n trials.
    """
    tasks = list(rewards)
    fewest = min(map(len, tasks), default=0)
    if not 1 <= k <= fewest:
        raise UserError(f"pass^{k} needs k between 1 and the fewest trials of a task ({fewest}).")
    return fmean(comb(sum(r == 1 for r in trials), k) / comb(len(trials), k) for trials in tasks)
