"""SIMMC 2.1 as a reference game: Khebour and Krishnaswamy, *When to Ask, When to Answer*.

Its study is `bace`. The paper's method, BACE, is in `methods/critics/`, beside ArCHer.

benchmark.py    the settings, and the jobs that they call for
data.py         the episodes in SIMMC's files, their folds, and the demo's shop
game.py         the rules, the scripted shopper and the reward (`GameState.reward`)
environment.py  the prompts, and the features that BACE's critic reads
solvers.py      the gold questions for SFT and DPO, and the policies that need no model
methods.py      the prompting baselines, and the steps that evaluate a policy
score.py        the metrics
"""
