"""Su and Healey: does a model that has learnt when to ask also answer well afterwards?"""

from whentoask.benchmarks.pacific.scorer import score_answer

__all__ = ["score_answer"]
