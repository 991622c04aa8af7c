"""Checkpoints by the clock, of which only those that are still whole are ever resumed from."""

import json
import logging
import shutil
import time
from pathlib import Path
from typing import Any

import torch

from whentoask.core.files import flush, write_text
from whentoask.training import costs

MARKER = "complete"  # written last, with the size of every other file
STATE = "state.pt"

log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, folder: Path, size: float = 0) -> None:
        """`size` is about the bytes of one checkpoint, which tell what the first will cost."""
        self.folder, self.asked_at, self.has_saved = folder, time.monotonic(), False
        self._start_interval(costs.seconds_to_save(size))

    def path(self, step: int) -> Path:
        return self.folder / f"checkpoint-{step}"

    def latest(self) -> Path | None:
        latest = next(iter(self._only_the_whole()), None)
        if latest:
            log.info("Resuming from %s", latest.name)
        return latest

    def foresee(self, share_done: float) -> None:
        """Bring the first checkpoint forward if this attempt's share shows that the job is long."""
        whole = (time.monotonic() - self.saved_at) / share_done
        if not self.has_saved and whole >= costs.seconds_between_checkpoints(self.seconds_saving):
            self.next_at = self.saved_at + costs.seconds_until_first_checkpoint(self.seconds_saving)

    def is_due(self) -> bool:
        self.asked_at = time.monotonic()
        return self.asked_at >= self.next_at

    def is_worth_saving(self) -> bool:
        """Return whether the work since the last checkpoint took longer than saving it would."""
        self.asked_at = time.monotonic()
        return self.asked_at - self.saved_at >= self.seconds_saving

    def mark_complete(self, step: int) -> None:
        write_text(self.path(step) / MARKER, json.dumps(flush(self.path(step))))
        log.debug("Checkpoint after step %d", step)
        for older in self._only_the_whole()[costs.CHECKPOINTS_KEPT :]:
            shutil.rmtree(older)
        self.has_saved = True
        self._start_interval(time.monotonic() - self.asked_at)

    def save(self, step: int, state: dict[str, Any]) -> None:
        """Save a checkpoint of a trainer whose whole state is tensors and plain values."""
        self.path(step).mkdir(parents=True, exist_ok=True)
        torch.save(state, self.path(step) / STATE)
        self.mark_complete(step)

    def load(self) -> dict[str, Any] | None:
        latest = self.latest()
        return torch.load(latest / STATE, weights_only=True) if latest else None

    def _start_interval(self, seconds_saving: float) -> None:
        self.saved_at, self.seconds_saving = time.monotonic(), seconds_saving
        self.next_at = self.saved_at + costs.seconds_between_checkpoints(seconds_saving)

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
        sizes = json.loads((checkpoint / MARKER).read_bytes())
        return all((checkpoint / name).stat().st_size == size for name, size in sizes.items())
    except (FileNotFoundError, ValueError):
        return False
