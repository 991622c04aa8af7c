"""Training resumes only from a checkpoint that is whole."""

import os
from pathlib import Path

import pytest

from whentoask.training.checkpoints import Checkpoints


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 7)])
@pytest.mark.parametrize("file", ["state.pt", "complete"])
def test_damage_to_the_newest_checkpoint_falls_back_by_one(tmp_path, damage, file):
    checkpoints = Checkpoints(tmp_path)
    for step in (8, 9, 10):
        checkpoints.save(step, {"step": step})
    assert checkpoints.load() == {"step": 10}
    damage(checkpoints.path(10) / file)
    assert checkpoints.load() == {"step": 9}
