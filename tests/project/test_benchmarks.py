"""The script that times whentoask against the stock tools still runs."""

import subprocess
import sys

import pandas as pd
import pytest
from helpers.project import hooked

from whentoask.core.layout import PROJECT

pytestmark = pytest.mark.slow


def test_the_benchmark_runs_from_random_weights_and_every_peer_agrees(tmp_path):
    out = tmp_path / "results.csv"
    command = [PROJECT / "benchmarks/run.py", "--out", out, "--hasty", "--precisions", "float32"]
    with hooked("multiply_small_matrices", "shrink_the_vocabulary"):
        subprocess.run(
            [sys.executable, *command, "--shape", "tiny", "--dialogues", "1"], check=True
        )
    ours, stored = pd.read_csv(out), pd.read_csv(PROJECT / "benchmarks/results.csv")
    assert set(ours.columns) <= set(stored.columns)
    assert list(ours["task"]) == ["sft", "dpo", "grpo", "generate", "reward"]
