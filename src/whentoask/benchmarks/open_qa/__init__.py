"""Open-domain questions: Kim et al., *Aligning Language Models to Explicitly Handle Ambiguity*.

Its study is `apa`. The method is in `methods/apa/`, and its baselines in `methods/prompting.py`.

benchmark.py    the settings, and the jobs that they call for
data.py         AmbigQA, SituatedQA and the Ambig* sets: their readers, samples and rebuilding
environment.py  the prompts, the one-turn episode, its reward, and the paper's five cases and F1s
score.py        the metrics
"""
