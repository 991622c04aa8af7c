"""Long work in fixed batches, each kept as soon as it is done, so that a kill loses only one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeVar

from pydantic import BaseModel

from whentoask.core.files import as_line, atomic
from whentoask.core.terminal import progress

Item = TypeVar("Item", covariant=True)
END = b"end\n"  # no line of JSON is this, so a file that was cut short lacks it

# Functions that forget what earlier batches left, such as a KV cache, which a resumed job lacks.
BEFORE_EACH: list[Callable[[], None]] = []


class Counted(Protocol[Item]):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Item]: ...


def resumable(
    what: str,
    items: Counted[Item],
    size: int,
    work: Callable[[Sequence[Item]], Sequence[BaseModel]],
    scratch: Path,
    destination: Path,
) -> int:
    """Write the records that `work` makes of each batch as JSON lines, and return their number.

    A batch's members depend only on `size`, resumed or not: they affect how results round.
    """
    records, waiting = 0, iter(items)
    with progress(what, len(items)) as reach, destination.open("wb") as out:
        for start in range(0, len(items), size):
            batch, part = list(islice(waiting, size)), scratch / f"batch-{start}"
            if (lines := kept(part)) is None:
                for forget in BEFORE_EACH:
                    forget()
                lines = keep(part, work(batch))
            out.write(lines)
            records += lines.count(b"\n")
            reach(start + len(batch))
    return records


def keep(part: Path, records: Iterable[BaseModel]) -> bytes:
    lines = b"".join(map(as_line, records))
    with atomic(part) as draft:
        draft.write_bytes(lines + END)
    return lines


def kept(part: Path) -> bytes | None:
    """Return the lines that `keep` wrote, if all of them are still there."""
    content = part.read_bytes() if part.exists() else b""
    return content.removesuffix(END) if content.endswith(END) else None
