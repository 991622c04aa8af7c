"""What every notebook imports. Only the server in `kernels` imports this module."""

import gc
import os
from importlib import import_module

import matplotlib
import pandas as pd

MODULES = [
    "whentoask.report.documents.evidence",
    "whentoask.report.figures.diagrams",
    "whentoask.report.figures.heat_maps",
    "whentoask.report.kernels",
    "ipykernel.debugger",
    "ipykernel.kernelapp",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_svg",
    "pandas.io.formats.html",
    "pyarrow.dataset",
    "pyarrow.pandas_compat",
    "pyarrow.parquet",
]

# Imports make millions of lasting objects, which the collector need never look through.
gc.set_threshold(100_000)
for module in MODULES:
    import_module(module)
gc.freeze()
# Each library would have chosen this, had it been imported in a kernel.
matplotlib.use(os.environ.get("MPLBACKEND") or "module://matplotlib_inline.backend_inline")
pd.set_option("display.max_columns", 20)
