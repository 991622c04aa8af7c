"""Checkpoints by the clock, of which only those that are still whole are ever resumed from."""

import json
import logging
import shutil
import time
from pathlib import Path
from typing import Any

import torch

from whentoask.core.files import flush, write_text

SECONDS_BETWEEN_CHECKPOINTS = 120
MOST_TIME_SPENT_SAVING = 0.05  # a fully tuned 8B model takes minutes to save
KEPT = 2  # so that damage to the newest costs one interval
SEAL = "complete"  # written last, with the size of every other file
STATE = "state.pt"

log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.next_at = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        self.asked_at = time.monotonic()

    def path(self, step: int) -> Path:
        return self.folder / f"checkpoint-{step}"

    def latest(self) -> Path | None:
        found = next(iter(self._only_the_whole()), None)
        if found:
            log.info("Resuming from %s", found.name)
        return found

    def is_due(self) -> bool:
        self.asked_at = time.monotonic()
        return self.asked_at >= self.next_at

    def seal(self, step: int) -> None:
        write_text(self.path(step) / SEAL, json.dumps(flush(self.path(step))))
        log.debug("Checkpoint after step %d", step)
        for older in self._only_the_whole()[KEPT:]:
            shutil.rmtree(older)
        now = time.monotonic()
        saving = now - self.asked_at
        self.next_at = now + max(SECONDS_BETWEEN_CHECKPOINTS, saving / MOST_TIME_SPENT_SAVING)

    def save(self, step: int, state: dict[str, Any]) -> None:
        """Save a checkpoint of a trainer whose whole state is tensors and plain values."""
        self.path(step).mkdir(parents=True, exist_ok=True)
        torch.save(state, self.path(step) / STATE)
        self.seal(step)

    def load(self) -> dict[str, Any] | None:
        latest = self.latest()
        return torch.load(latest / STATE, weights_only=True) if latest else None

    def _only_the_whole(self) -> list[Path]:
        """Delete the others, and return these, newest first."""
        whole = []
        for path in self.folder.glob("checkpoint-*"):
            if _is_whole(path):
                whole.append(path)
            else:
                log.info("Discarding %s, which is incomplete", path.name)
                shutil.rmtree(path)
        return sorted(whole, key=lambda path: -int(path.name.rpartition("-")[2]))


def _is_whole(checkpoint: Path) -> bool:
    try:
        sizes = json.loads((checkpoint / SEAL).read_bytes())
        return all((checkpoint / name).stat().st_size == size for name, size in sizes.items())
    except (FileNotFoundError, ValueError):
        return False
