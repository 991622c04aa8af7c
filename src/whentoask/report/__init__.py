"""From stored outcomes to metrics, verdicts, figures and the paper. Never imports torch.

`build` runs the whole: `statistics` first, then the notebooks with `figures`, then `documents`.
The rule for a verdict opens `statistics/verdicts.py`.
"""
