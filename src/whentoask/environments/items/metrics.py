"""The study's metrics. "Conditional" means over the items on which the action was right."""

from whentoask.analysis.metrics import DECISION_METRICS, ERROR_METRICS, mean, right_action

METRICS = {
    **DECISION_METRICS,
    "final_accuracy": mean("Final accuracy", "correct"),
    "final_accuracy_conditional": mean("Final accuracy (cond.)", "correct", among=right_action),
    "exact_match": mean("Exact match", "exact"),
    **ERROR_METRICS,
    "capped_rate": mean("Hit the token cap", "capped"),
}
HEADLINE = ("action_accuracy", "macro_f1", "final_accuracy", "exact_match")
