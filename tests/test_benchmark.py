import subprocess
import sys

import pandas as pd
import pytest

from whentoask.core.layout import PROJECT

pytestmark = pytest.mark.slow


def test_the_benchmark_runs_from_random_weights_and_every_peer_agrees(shared, tmp_path):
    out = tmp_path / "results.csv"
    command = [PROJECT / "benchmarks/run.py", shared / "data/pacific/validation.json", "--out", out]
    subprocess.run([sys.executable, *command, "--shape", "tiny", "--dialogues", "3"], check=True)
    ours, stored = pd.read_csv(out), pd.read_csv(PROJECT / "benchmarks/results.csv")
    assert list(ours.columns) == list(stored.columns)
    assert set(ours["peer"]) == set(stored[~stored["task"].str.contains("engine|int8")]["peer"])
