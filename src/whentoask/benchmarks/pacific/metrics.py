"""The study's metrics. "Conditional" means over the queries on which the action was right."""

from whentoask.analysis.metrics import DECISION_METRICS, ERROR_METRICS, mean, right_action
from whentoask.environments.questions.quality import QUALITY_METRICS

METRICS = DECISION_METRICS | {
    "final_accuracy": mean("Final accuracy", "correct"),
    "final_accuracy_conditional": mean("Final accuracy (cond.)", "correct", among=right_action),
    "exact_match": mean("Exact match", "em"),
    "answer_f1": mean("Answer F1", "f1"),
    "self_contained_accuracy": mean("Self-contained", "control_correct"),
    "self_contained_accuracy_conditional": mean(
        "Self-contained (cond.)", "control_correct", among=right_action
    ),
    "unreadable_rate": mean("Not readable", "unreadable"),
    "capped_rate": mean("Hit the token cap", "capped"),
    "unjudged_rate": mean("Verdict not readable", "unjudged"),
    **QUALITY_METRICS,
    **ERROR_METRICS,
}
HEADLINE = ("action_accuracy", "macro_f1", "final_accuracy")
