"""Each measurement has a process of its own, so that its peak memory is its own."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def import_once(module):
    """Fork every process from one that has imported this module, which takes seconds."""
    # That process is not told of this folder, and would pass over the module in silence.
    folders = [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    multiprocessing.set_forkserver_preload([module])


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()
