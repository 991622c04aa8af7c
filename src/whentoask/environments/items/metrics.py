"""The study's metrics. "Conditional" means over the items on which the action was right."""

from whentoask.analysis.metrics import (
    ASKING_F1,
    DECISION_METRICS,
    ERROR_METRICS,
    mean,
    right_action,
)
from whentoask.environments.questions.quality import QUALITY_METRICS

METRICS = {
    **DECISION_METRICS,
    "asking_f1": ASKING_F1,
    "final_accuracy": mean("Final accuracy", "correct"),
    "final_accuracy_conditional": mean("Final accuracy (cond.)", "correct", among=right_action),
    "exact_match": mean("Exact match", "exact"),
    "answer_f1": mean("Answer F1", "f1"),
    **QUALITY_METRICS,
    "question_mrr": mean("MRR of the question", "reciprocal_rank").overall(),
    **ERROR_METRICS,
    "unjudged_rate": mean("Verdict not readable", "unjudged").overall(),
    "unreadable_rate": mean("Not readable", "unreadable").overall(),
    "capped_rate": mean("Hit the token cap", "capped"),
}
HEADLINE = ("action_accuracy", "macro_f1", "final_accuracy", "exact_match")
