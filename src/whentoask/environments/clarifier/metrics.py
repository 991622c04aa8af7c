"""The study's metrics: of held-out questions, and of episodes."""

from __future__ import annotations

from math import comb, nan
from typing import TYPE_CHECKING

import numpy as np

from whentoask.analysis.metrics import ANY, COUNT, DECISION_METRICS, Metric, Resampled, Values, mean

if TYPE_CHECKING:
    import pandas as pd

FAILURES = {
    "wrong_state": "Wrong database",
    "untold": "User not told",
    "limit": "Out of steps",
    "crash": "Unreadable call",
    "overlong": "Outgrew the window",
    "filtered": "Reply filtered",
}
RARE_FAILURES = ("overlong", "filtered")  # reported only by a run that has them


def _pass_hat(k: int) -> Metric:
    """The chance that k trials of a task all succeed. Each of its rows holds that task's value."""

    def chance(rows: pd.DataFrame) -> pd.Series:
        counts = zip(rows["successes"], rows["trials"], strict=True)
        values = [comb(int(c), k) / comb(int(n), k) if n >= k else nan for c, n in counts]
        return rows["trials"] * 0 + np.array(values, dtype=float)

    return mean(f"pass^{k}", chance)


def _by_domain(sample: Resampled) -> Values:
    """The mean of the domains' rates, as in the paper, though retail has more tasks."""
    domains = sample[_domain]
    among = (domains == domain for domain in np.unique(domains))
    return np.mean(
        [sample.total(sample["correct"] * member) / sample.total(member) for member in among], 0
    )


def _domain(rows: pd.DataFrame) -> pd.Series:
    return rows["slice"].rank(method="dense")


def _played(rows: pd.DataFrame) -> pd.Series:
    return rows["steps"].notna()


def _failing(kind: str) -> Metric:
    def reported(rows: pd.DataFrame) -> pd.Series:
        return _played(rows) & (kind not in RARE_FAILURES or (rows["failure"] == kind).any())

    return mean(FAILURES[kind], lambda rows: rows["failure"] == kind, reported).overall()


METRICS = {
    "information_gain": mean("Gain", "gain", bounds=ANY),
    "gain_per_question": mean("Gain if it asks", "gain", "asked", ANY).overall(),
    "brushed_off_rate": mean("Brushed off", "brushed_off").overall(),
    "scripted_success": mean("Scripted agent's success", "scripted_success").overall(),
    "success": mean("Success", "correct"),
    "success_by_domain": Metric("Success, mean of domains", _by_domain, _played, by_slice=False),
    "success_with_change": mean(
        "Success if a change is due", "correct", lambda rows: rows["needs_change"].fillna(False)
    ),
    **{f"pass_{k}": _pass_hat(k) for k in range(1, 5)},
    "steps": mean("Steps", "steps", bounds=COUNT),
    "questions": mean("Questions", "questions", _played, COUNT),
    **{f"{kind}_rate": _failing(kind) for kind in FAILURES},
    **{name: DECISION_METRICS[name].overall() for name in ("ask_rate", "invalid_rate")},
}
HEADLINE = ("information_gain", "ask_rate", "success")
