"""Replications of studies on when a language model should ask instead of answer."""

__version__ = "0.1.0"
