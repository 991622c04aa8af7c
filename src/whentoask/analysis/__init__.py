"""Metrics of outcomes, and their intervals. Nothing here imports torch."""

LEVEL = 0.95  # of an interval, unless it is adjusted for many claims
FEWEST_GROUPS = 20  # of the items that intervals resample together, such as dialogues
