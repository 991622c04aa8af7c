"""How an episode goes: what the model sees, who replies, when it ends, and what it earns.

rollout.py has the `Environment` protocol and the loop that plays it, trivial.py the policies that
need no model, and qa/ what all benchmarks of questions share. An environment that serves only one
benchmark is in that benchmark's folder.
"""
