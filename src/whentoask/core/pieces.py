"""A piece: all that is kept of one costly job, in one small file without any benchmark text.

It is gzipped JSON lines. The first has the job's manifest and any learning curve. Each other has a
model's own outputs for one item, as `core.recording` takes them from a transcript.
"""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field

from whentoask.core.errors import UserError
from whentoask.core.files import atomic
from whentoask.core.recording import Fields
from whentoask.core.stored import Manifest, Versioned, check_format

PIECES, SUFFIX = "pieces", ".jsonl.gz"
LONGEST_LINE, MOST_BYTES = 100_000_000, 4_000_000_000  # unpacked


class Head(Versioned):
    manifest: Manifest
    curve: list[dict[str, Any]] = Field([])  # each has a `step`, a `quantity` and its `value`

    @property
    def weights(self) -> list[str]:
        """The hashes of any weights that the job wrote."""
        files = self.manifest.outputs
        return [files[name].sha256 for name in files if name.endswith(".safetensors")]


def piece_of(results: Path, run_folder: str | Path) -> Path:
    """Return the place of a job's piece, from that of its folder: runs/<stage>/<study>/<name>."""
    *_, stage, study, name = Path(run_folder).parts
    return results / PIECES / study / f"{stage}-{name}{SUFFIX}"


def pieces_in(results: Path) -> list[Path]:
    return sorted(results.glob(f"{PIECES}/*/*{SUFFIX}"))


def key_of_piece(path: Path) -> str:
    return path.name.removesuffix(SUFFIX).rpartition("-")[2]


def write_piece(path: Path, head: Head, outputs: Iterable[tuple[str, Fields]]) -> None:
    """`outputs` has each line after the name of the job's file that it was taken from."""
    with (
        atomic(path) as draft,
        draft.open("wb") as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed,  # without a name or a time
    ):
        packed.write(head.model_dump_json().encode() + b"\n")
        for name, line in outputs:
            text = json.dumps({"file": name} | line, ensure_ascii=False, separators=(",", ":"))
            packed.write(text.encode() + b"\n")


def read_head(path: Path) -> Head:
    with _lines_of(path) as lines:
        return _head(path, next(lines, b""))


def read_outputs(path: Path) -> Iterator[tuple[str, Fields]]:
    with _lines_of(path) as lines:
        files = _head(path, next(lines, b"")).manifest.outputs
        for line in map(json.loads, lines):
            if (name := dict.pop(line, "file")) not in files or Path(name).name != name:
                raise ValueError(f"its job wrote no file {name!r:.80}")
            yield name, line


def _head(path: Path, line: bytes) -> Head:
    check_format(path, Versioned.model_validate_json(line).format)
    head = Head.model_validate_json(line)
    check_format(path, head.manifest.format, Manifest.model_fields["format"].default)
    if head.manifest.key != key_of_piece(path):
        raise ValueError("it has another job's name")
    return head


@contextmanager
def _lines_of(path: Path) -> Iterator[Iterator[bytes]]:
    def lines(packed: gzip.GzipFile) -> Iterator[bytes]:
        while line := packed.readline(LONGEST_LINE):
            if packed.tell() > MOST_BYTES or not line.endswith(b"\n"):
                raise ValueError("it is cut short, or too large")
            yield line

    try:
        with gzip.GzipFile(path) as packed:
            yield lines(packed)
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path} is damaged. Delete it, and a run makes it again.") from None
