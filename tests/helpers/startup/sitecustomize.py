"""What every Python that a test starts does first: go to a warm fork, or else apply its hooks."""

import atexit
import gc

import project_hooks
import warm_start

# As seldom as `whentoask` itself: Snakemake, DVC and a kernel spend their short lives on imports.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
warm_start.hand_over()
project_hooks.install()
