"""The study's metrics. "On requests" means on the rounds where the clarification run asked."""

from whentoask.analysis.metrics import DECISION_METRICS, auroc, mean

METRICS = {
    "accuracy": mean("Accuracy", "correct"),  # of the answers that were given
    "confidence": mean("Confidence", "confidence"),
    "request_rate": mean("Request rate", "asked"),
    "relaxed_accuracy": mean("Relaxed accuracy", lambda rows: rows["correct"].fillna(True)),
    "accuracy_on_requests": mean("Accuracy on requests", "correct", among="requested"),
    "confidence_on_requests": mean("Confidence on requests", "confidence", among="requested"),
    "relevant_rate": mean("Relevant requests", "relevant").overall(),
    "uncertainty_auroc": auroc("AUROC for asking", lambda rows: -rows["confidence"], "requested"),
    "confidence_auroc": auroc(
        "AUROC for being right", "confidence", lambda rows: rows["correct"].fillna(False)
    ),
    "overconfidence": mean(
        "Confidence less accuracy",
        lambda rows: rows["confidence"] - rows["correct"].astype(float),
        bounds=(-1, 1),
    ).overall(),
    "invalid_rate": DECISION_METRICS["invalid_rate"].overall(),
}
HEADLINE = ("accuracy", "confidence", "request_rate", "relaxed_accuracy")
