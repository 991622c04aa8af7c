"""The study's metrics. "Conditional" means over the queries on which the action was right."""

from whentoask.report.metrics import DECISION_METRICS, mean, right_action

METRICS = DECISION_METRICS | {
    "final_accuracy": mean("Final accuracy", lambda rows: rows["correct"]),
    "final_accuracy_conditional": mean(
        "Final accuracy (cond.)", lambda rows: rows["correct"], among=right_action
    ),
    "exact_match": mean("Exact match", lambda rows: rows["em"]),
    "answer_f1": mean("Answer F1", lambda rows: rows["f1"]),
    "self_contained_accuracy": mean("Self-contained", lambda rows: rows["control_correct"]),
    "self_contained_accuracy_conditional": mean(
        "Self-contained (cond.)", lambda rows: rows["control_correct"], among=right_action
    ),
    "capped_rate": mean("Hit the token cap", lambda rows: rows["capped"]),
    "unjudged_rate": mean("Verdict not readable", lambda rows: rows["unjudged"]),
}
HEADLINE = ("action_accuracy", "macro_f1", "final_accuracy")
