"""The study's metrics. The slices are the gold depths, with 3 standing for 3 or more."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whentoask.analysis.metrics import ANY, COUNT, DECISION_METRICS, ERROR_METRICS, mean, ratio

if TYPE_CHECKING:
    import pandas as pd


def _hit(rows: pd.DataFrame) -> pd.Series:
    return rows["questions"] == rows["gold_questions"]


def _ambiguous(rows: pd.DataFrame) -> pd.Series:
    return rows["should_ask"]


def _deep(rows: pd.DataFrame) -> pd.Series:
    return rows["gold_questions"] >= 2


METRICS = {
    "accuracy": mean("Accuracy", "correct"),
    "reward": mean("Reward", "reward", bounds=(ANY[0], 1)),
    "optimal_count_rate": mean("Optimal count", _hit),
    "hit_and_correct": mean("Optimal and right", lambda rows: _hit(rows) & rows["correct"]),
    "early_rate": mean("Too few", lambda rows: rows["questions"] < rows["gold_questions"]),
    "late_rate": mean("Too many", lambda rows: rows["questions"] > rows["gold_questions"]),
    "mean_depth": mean("Questions", "questions", bounds=COUNT),
    "regret": mean("Regret", lambda rows: rows["best_reward"] - rows["reward"], bounds=ANY),
    "candidates_removed": ratio("Removed per question", "candidates_removed", "questions", COUNT),
    "latency": mean("Seconds", "seconds", bounds=COUNT),
    "tokens": mean(
        "Tokens", lambda rows: rows["tokens_read"] + rows["tokens_written"], bounds=COUNT
    ),
    "unnecessary_question_rate": mean("Unnecessary", "asked", lambda rows: ~rows["should_ask"]),
    "missed_question_rate": mean("Missed", lambda rows: ~rows["asked"], _ambiguous),
}
_OVERALL = {
    "bits_gained": ratio("Bits per question", "bits_gained", "questions", ANY),
    "idle_question_share": ratio("Remove nothing", "idle_questions", "questions"),
    "settled_question_share": ratio("Asked when settled", "settled_questions", "questions"),
    "gave_up_early_rate": mean("Guessed early", "gave_up_early"),
    "tokens_written": mean("Tokens written", "tokens_written", bounds=COUNT),
    "turns": mean("Turns", "turns", bounds=COUNT),
    "invalid_rate": DECISION_METRICS["invalid_rate"],
    "ask_auroc": DECISION_METRICS["ask_auroc"],
    # Two episodes in three list one candidate, and so give the decision away.
    "accuracy_ambiguous": mean("Accuracy, ambiguous", "correct", _ambiguous),
    "mean_depth_ambiguous": mean("Questions, ambiguous", "questions", _ambiguous, COUNT),
    "reward_ambiguous": mean("Reward, ambiguous", "reward", _ambiguous, (ANY[0], 1)),
    "reward_real_referent": mean(
        "Reward, real referents",
        "reward",
        lambda rows: rows["should_ask"] & rows["real_referent"],
        (ANY[0], 1),
    ),
    "hit_and_correct_deep": mean(
        "Optimal and right, depth 2+", lambda rows: _hit(rows) & rows["correct"], _deep
    ),
}
METRICS |= {name: metric.overall() for name, metric in _OVERALL.items()} | ERROR_METRICS
HEADLINE = ("accuracy", "reward", "optimal_count_rate", "mean_depth")
