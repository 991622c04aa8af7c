"""Replications of studies on when a language model should ask instead of answer."""
