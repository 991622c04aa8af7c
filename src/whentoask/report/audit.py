"""The audit's results, as the report and `whentoask audit` show them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from whentoask.analysis.intervals import Bootstrap
from whentoask.analysis.metrics import ASKING_F1, DECISION_METRICS
from whentoask.report.wording import with_interval

SHOWN = [DECISION_METRICS["macro_f1"], ASKING_F1, DECISION_METRICS["ask_auroc"]]
CAPTION = (
    "How well the label for asking can be told without a model. Each shortcut is fitted on "
    "training data alone. A star marks the best by cross-validation there, which is the “Best "
    "shortcut” of other tables. In a rule, 0 stands for any number."
)


def audit_table(decisions: pd.DataFrame, rules: Mapping[str, Any]) -> pd.DataFrame:
    """`rules` are the statistics of the audit's job."""
    lines = []
    for dataset, tried in decisions.assign(seed=0).groupby("dataset", sort=False):
        bootstrap, shown = Bootstrap(tried["group"]), set()
        for name, rows in tried.groupby("shortcut", sort=False):
            # Where all training labels agree, every kind of shortcut comes out as the constant.
            if (rule := rules[f"{name} on {dataset}"]) in shown and not rows["best"].any():
                continue
            shown.add(rule)
            estimates = {metric.label: bootstrap.estimate(rows, metric) for metric in SHOWN}
            rule += " *" * bool(rows["best"].any())
            lines.append(
                {"Data set": dataset, "Shortcut": rule[0].upper() + rule[1:]}
                | {key: with_interval(one.value, *one.interval()) for key, one in estimates.items()}
            )
    return pd.DataFrame(lines)
