"""A run in which `whentoask show` looks for transcripts."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from whentoask.core.files import Record, read_records
from whentoask.core.stored import Arm


class Found(NamedTuple):
    folder: Path
    inputs: dict[str, Path]  # the files that it read, by the name of the step's argument
    dataset: str
    arm: Arm
    asked: dict[str, bool]  # the items that are wanted, and whether each asked

    def read(self, file: str, kind: type[Record]) -> Iterator[Record]:
        """Yield a file's records, or nothing if this run is of another step or data set."""
        if (self.folder / file).exists():
            yield from read_records(self.folder / file, kind)
