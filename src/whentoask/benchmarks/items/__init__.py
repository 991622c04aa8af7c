"""Plain lists of questions with their answers: a user's own file, or a released data set.

It follows no one paper. Its studies are `own` and `matrix`, and its methods are in `methods/`.

benchmark.py    the settings, and the jobs that they call for (`data/items/` reads the files)
released.py     Abg-CoQA, AmbigQA's readings, IGLU and IN3
environment.py  the prompts and the reward (the episode is `environments/qa/clarify_then_answer.py`)
score.py        the metrics
"""
