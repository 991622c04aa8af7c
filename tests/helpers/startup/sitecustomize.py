"""Every Python that a test starts looks for garbage as seldom as `whentoask` itself does.

Snakemake, DVC and a notebook's kernel spend most of their short lives on imports.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
