"""Two processes take the steps that one would, as copies (DDP) and as shards (FSDP)."""

import json
import multiprocessing
import os
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers.project import cold
from helpers.tiny import write_adapter
from helpers.toy_tasks import train_in_processes
from safetensors.torch import load_file

from whentoask.core.step import Workspace

pytestmark = pytest.mark.slow

# Steps of three groups, then one of two, in passes that do not divide evenly between the processes.
STEPS = {"learning_rate": 1e-3, "groups_per_step": 3, "epochs": 2}
ROLLOUTS = STEPS | {"rollouts": 4, "epochs": 1}
SCORED = {"scored": True, "snapshots": 3}
CASES = {
    "sft": ("sft", STEPS | SCORED),
    "sft in full": ("sft", STEPS | SCORED | {"tuning": "full"}),
    "dpo": ("dpo", STEPS),
    "dpo in full": ("dpo", STEPS | {"tuning": "full"}),
    "grpo": ("grpo", ROLLOUTS | SCORED),
    "dapo in full": (
        "grpo",
        ROLLOUTS | {"tuning": "full", "token_level": True, "updates_per_batch": 2, "resamples": 1},
    ),
}


@pytest.fixture(scope="module")
def runs(tiny, tmp_path_factory):
    after_sft = {"source": {"tuned": [str(write_adapter(tiny(), tmp_path_factory.mktemp("sft")))]}}
    cases = {
        name: (method, settings | (after_sft if name in ("dpo", "grpo") else {}))
        for name, (method, settings) in CASES.items()
    }
    model = {"folder": str(tiny()), "device": "cpu", "tokens_per_pass": 48}
    outputs = []
    with pytest.MonkeyPatch.context() as patch, cold("-m whentoask"):  # the second process
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        for count in (1, 2):
            out = tmp_path_factory.mktemp("out")
            space = Workspace(out, out.with_name(f"{out.name}-scratch"))
            space.scratch.mkdir()
            process = multiprocessing.get_context("spawn").Process(
                target=train_in_processes, args=(count, space, model, cases)
            )
            process.start()
            process.join()
            assert process.exitcode == 0, [log.read_text() for log in space.scratch.glob("*.log")]
            outputs.append(space.out)
    return outputs


@pytest.mark.parametrize("case", CASES)
def test_two_processes_match_one(runs, case):
    one, two = (folder / case for folder in runs)
    statistics = json.loads((two / "statistics.json").read_text())
    assert (statistics["processes"], statistics["resumed"]) == (2, True)
    assert statistics["sharded"] == (case in ("sft in full", "dpo in full"))

    curves = [pd.read_json(folder / "curve.json") for folder in (one, two)]
    quantities = ["step", "loss", "grad_norm", "reward", "rewards/margins", "development_score"]
    compared = curves[0].columns.intersection(quantities)
    assert curves[0]["grad_norm"].min() > 0
    pd.testing.assert_frame_equal(*(curve[compared] for curve in curves), atol=1e-4, rtol=1e-3)
    # Adam magnifies the rounding of a gradient near zero, but to far less than one step.
    weights = [load_file(next(folder.glob("*.safetensors"))) for folder in (one, two)]
    torch.testing.assert_close(*weights, atol=2e-4, rtol=0)


@pytest.mark.parametrize("case", ["sft", "sft in full", "grpo"])
def test_two_processes_save_the_snapshots_that_one_does(runs, case):
    one, two = (
        sorted((folder.with_name(f"{folder.name}-scratch") / case).glob("snap*/*/*.safetensors"))
        for folder in runs
    )
    assert len(one) == len(two) == 4
    for ours, theirs in zip(one, two, strict=True):
        torch.testing.assert_close(load_file(ours), load_file(theirs), atol=2e-4, rtol=0)
