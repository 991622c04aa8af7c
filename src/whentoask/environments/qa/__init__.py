"""Ask, then answer: a model answers a question, or asks about it first."""
