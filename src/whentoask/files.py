"""Files that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

Record = TypeVar("Record", bound=BaseModel)


@contextmanager
def atomic(destination: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or folder; it is renamed into place on success."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    workshop = destination.with_name(f".partial-{uuid.uuid4().hex}")
    workshop.mkdir()
    try:
        draft = workshop / destination.name
        yield draft
        if draft.is_dir() and destination.is_dir():
            destination.rename(workshop / ".replaced")
        draft.replace(destination)
    finally:
        shutil.rmtree(workshop)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def write_records(path: Path, records: Iterable[BaseModel]) -> None:
    write_text(path, "".join(record.model_dump_json() + "\n" for record in records))


def read_records(path: Path, kind: type[Record]) -> Iterator[Record]:
    with path.open("rb") as lines:
        for line in lines:
            yield kind.model_validate_json(line)
