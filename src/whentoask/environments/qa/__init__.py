"""Ask, then answer: a model answers a question, or asks about it first.

clarify_then_answer.py has the episode and its reward, and benchmark.py plans its jobs.
"""
