"""The study's metrics, all from the counts n1 to n5 of the five cases."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whentoask.analysis.metrics import (
    DECISION_METRICS,
    ERROR_METRICS,
    Metric,
    Resampled,
    Values,
    mean,
)


def _counts(sample: Resampled, column: str) -> list[Values]:
    return [sample.total(sample[column] == case) for case in range(1, 6)]


def _f1_u(sample: Resampled, column: str = "case") -> Values:
    _, n2, n3, n4, n5 = _counts(sample, column)
    return 2 * n3 / np.maximum((n2 + n3 + n4) + (n3 + n4 + n5), 1)


def _f1_a(sample: Resampled, column: str = "case") -> Values:
    n1, n2, _, _, n5 = _counts(sample, column)
    return 2 * n1 / np.maximum((n1 + n5) + (n1 + n2), 1)


def _moved(before: int, after: int) -> Callable[[Resampled], Values]:
    """Return a metric: the share of one case's items that are in another case after training."""

    def share(sample: Resampled) -> Values:
        were = sample["case_before"] == before
        return sample.total(were & (sample["case"] == after)) / sample.total(were)

    return share


def _share_of(case: int, label: str) -> Metric:
    return mean(label, lambda rows: rows["case"] == case)


def _with_a_case(metric: Metric) -> Callable[[Any], Any]:
    return lambda rows: metric.applies(rows) & rows["case"].notna()


_mcr, _var = _moved(3, 5), _moved(2, 1)
_METRICS = {
    "f1_u": Metric("F1u", _f1_u),
    "f1_a": Metric("F1a", _f1_a),
    "unambiguous_accuracy": mean("Unambiguous accuracy", "correct", lambda r: ~r["should_ask"]),
    "mcr": Metric("MCR", _mcr),
    "var": Metric("VAR (ours)", _var),
    "oap": Metric("OAP (ours)", lambda sample: _var(sample) * (1 - _mcr(sample))),
    "case_1": _share_of(1, "1: rightly asks"),
    "case_2": _share_of(2, "2: fails to ask"),
    "case_3": _share_of(3, "3: right answer"),
    "case_4": _share_of(4, "4: wrong answer"),
    "case_5": _share_of(5, "5: needlessly asks"),
    "f1_u_strict": Metric("F1u, strict match", partial(_f1_u, column="case_by_strict_match")),
    "f1_a_strict": Metric("F1a, strict request", partial(_f1_a, column="case_by_strict_request")),
    "capped_rate": mean("Hit the token cap", "capped"),
}
# Another program's predictions may have no answers, and then no case.
_OF_CASES = {
    name: replace(metric, applies=_with_a_case(metric)) for name, metric in _METRICS.items()
}
METRICS = {
    name: metric.overall()
    for name, metric in (_OF_CASES | DECISION_METRICS | ERROR_METRICS).items()
}
HEADLINE = ("f1_u", "f1_a", "mcr")
