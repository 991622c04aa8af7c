"""Checkpoints by the clock, of which only the complete ones are ever resumed from."""

import shutil
import time
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from whentoask.files import write_text

SECONDS_BETWEEN_CHECKPOINTS = 120
MOST_TIME_SPENT_SAVING = 0.05  # a fully tuned 8B model takes minutes to save
MARK = "complete"


class Checkpoints(TrainerCallback):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.due = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        self.saving_since = 0.0

    def latest(self) -> Path | None:
        complete = [mark.parent for mark in self.folder.glob(f"checkpoint-*/{MARK}")]
        return max(complete, key=lambda path: int(path.name.rpartition("-")[2]), default=None)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.saving_since = time.monotonic()
        control.should_save = self.saving_since >= self.due and state.global_step < state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        newest = self.folder / f"checkpoint-{state.global_step}"
        write_text(newest / MARK, "")
        for older in set(self.folder.glob("checkpoint-*")) - {newest}:
            shutil.rmtree(older)
        now = time.monotonic()
        saving = now - self.saving_since
        self.due = now + max(SECONDS_BETWEEN_CHECKPOINTS, saving / MOST_TIME_SPENT_SAVING)
