"""Time the demo from its first job to its paper, in this tree and in the first release."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from whentoask.core.layout import PROJECT

FIRST_RELEASE = "0ecf15a"
STUDIES = ["pacific", "bace", "apa", "colorgrid", "infogain"]  # all that both trees have


def compare():
    """Return a row of results.csv. It stops if our demo has dropped any of the release's arms."""
    with tempfile.TemporaryDirectory() as temporary:
        release = Path(temporary, "release")
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", PROJECT, release], check=True)
        subprocess.run(["git", "-C", release, "checkout", "--quiet", FIRST_RELEASE], check=True)
        peer_seconds, their_arms = timed(release, Path(temporary, "theirs"))
        our_seconds, our_arms = timed(PROJECT, Path(temporary, "ours"))
    if dropped := their_arms - our_arms:
        raise SystemExit(f"Our demo lacks what the first release's has: {sorted(dropped)}.")
    return {
        "task": "demo",
        "model": "the demo's",
        "peer": f"release {FIRST_RELEASE}",
        "peer_seconds": round(peer_seconds, 2),
        "our_seconds": round(our_seconds, 2),
        "ratio": round(peer_seconds / our_seconds, 2),
        "agreement": f"all {len(their_arms)} of its arms, among our {len(our_arms)}",
    }


def timed(tree, directory):
    """Return the seconds of a first run, without its downloads, and the arms that it reports."""
    directory.mkdir()
    # Each tree's jobs set their own environment, and fetching needs the Hub.
    kept = os.environ.keys() - {"HF_HUB_OFFLINE", "THP_MEM_ALLOC_ENABLE"}
    environment = {name: os.environ[name] for name in kept} | {"PYTHONPATH": str(tree / "src")}

    def whentoask(command):
        line = [sys.executable, "-m", "whentoask", command, *STUDIES, "--directory", directory]
        subprocess.run(line, cwd=tree, env=environment, check=True)

    whentoask("fetch")
    start = time.perf_counter()
    whentoask("run")
    seconds = time.perf_counter() - start
    print(f"The demo of {tree}: {seconds:.0f} s", flush=True)
    metrics = pd.read_csv(directory / "results/demo/metrics.csv", keep_default_na=False)
    arms = metrics[["study", "model", "method", "variant"]]
    return seconds, set(arms.itertuples(index=False, name=None))
