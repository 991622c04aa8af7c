"""Metrics of outcomes, and their intervals. Nothing here imports torch."""
