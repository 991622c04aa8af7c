"""Long work in fixed batches, each kept as soon as it is done, so that a kill loses only one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from whentoask.files import write_records
from whentoask.progress import progress

Item = TypeVar("Item")


def resumable(
    what: str,
    items: Sequence[Item],
    size: int,
    work: Callable[[Sequence[Item]], Sequence[BaseModel]],
    scratch: Path,
    destination: Path,
) -> int:
    """Write the records that `work` makes of each batch as JSON lines, and return their number.

    A batch's members depend only on `size`, resumed or not: in half precision they affect results.
    """
    records = 0
    with progress(what, len(items)) as reach, destination.open("wb") as out:
        for start in range(0, len(items), size):
            part = scratch / f"batch-{start}.jsonl"
            if not part.exists():
                write_records(part, work(items[start : start + size]))
            lines = part.read_bytes()
            out.write(lines)
            records += lines.count(b"\n")
            reach(min(start + size, len(items)))
    return records
