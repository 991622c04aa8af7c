"""The benchmarks outside the workflow, as the Python interface, `eval` and Inspect use them.

`named` finds a benchmark and prepares its splits. `scoring` turns a program's predictions into
outcomes, and `evaluation` runs one model's jobs. `standing` sets either beside the baselines.
"""
