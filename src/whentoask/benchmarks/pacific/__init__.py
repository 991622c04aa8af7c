"""PACIFIC's dialogues about financial reports: Su and Healey, *Clarification Is Not Enough*.

Its study is `pacific`. The paper's methods, SFT, DPO and GRPO, are in `methods/finetuning.py`.

benchmark.py    the settings, and the jobs that they call for
data.py         the dialogues, their folds, and the demo's
environment.py  the reward, the prompts and the official scorer
score.py        the metrics
augment.py      synthetic queries for the sweeps
reply_use.py    a test of whether a model uses the user's reply
"""
