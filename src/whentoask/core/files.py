"""Files that appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, wraps
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

Record = TypeVar("Record", bound=BaseModel)
Result = TypeVar("Result")
PARTIAL = ".partial-"


@contextmanager
def atomic(destination: Path, workshop_name: str = "") -> Iterator[Path]:
    """Yield a path at which to build a file or folder; it is renamed into place on success.

    A sole writer may name its workshop, and so clear what a killed attempt left there.
    """
    workshop = destination.with_name(PARTIAL + (workshop_name or uuid.uuid4().hex))
    shutil.rmtree(workshop, ignore_errors=True)
    workshop.mkdir(parents=True)
    try:
        draft = workshop / destination.name
        yield draft
        flush(draft)
        if draft.is_dir() and destination.is_dir():
            destination.rename(workshop / ".replaced")
        draft.replace(destination)
    finally:
        shutil.rmtree(workshop)


def flush(path: Path) -> dict[str, int]:
    """Force a file, or all of a folder's, onto the disk, and return their sizes.

    A network file system may say only at this point that it is full.
    """
    sizes = {}
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
        sizes[file.relative_to(path).as_posix()] = file.stat().st_size
    return sizes


def share(folder: Path) -> None:
    """Give its files the usual mode, which safetensors does not. A new folder shows the umask."""
    for file in filter(Path.is_file, folder.rglob("*")):
        file.chmod(folder.stat().st_mode & 0o666)


def version_of(path: Path) -> tuple:
    """Return a value that changes whenever a file, or a file in a folder, is written again."""
    files = sorted(path.glob("*")) if path.is_dir() else [path]
    states = ((file, file.stat()) for file in files if file.is_file())
    return path.absolute(), *((file.name, now.st_size, now.st_ctime_ns) for file, now in states)


def per_version(read: Callable[[Path], Result]) -> Callable[[Path], Result]:
    """Cache what is read from a file or folder, which a program may save to between two calls."""
    cached = cache(lambda path, _: read(path))
    return wraps(read)(lambda path: cached(path, version_of(path)))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_records(path: Path, records: Iterable[BaseModel]) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        file.writelines(map(as_line, records))


def write_rows(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write JSON lines that have no record of ours behind them."""
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def as_line(record: BaseModel) -> bytes:
    return record.model_dump_json().encode() + b"\n"


def read_records(path: Path, kind: type[Record]) -> Iterator[Record]:
    with path.open("rb") as lines:
        for line in lines:
            yield kind.model_validate_json(line)


class Records(Generic[Record]):
    """A file's records, or its first few, which can be counted without all being in memory."""

    def __init__(self, path: Path, kind: type[Record], at_most: int | None = None) -> None:
        self.path, self.kind = path, kind
        with path.open("rb") as lines:
            self.count = sum(1 for _ in islice(lines, at_most))

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Record]:
        return islice(read_records(self.path, self.kind), self.count)
