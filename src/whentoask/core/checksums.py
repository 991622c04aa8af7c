"""Checksums of the files that a step wrote: their sizes and hashes, and how to verify them."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.core.stored import Checksums, FileRecord, NewerFormatError, read_stored

Files = dict[str, FileRecord]  # by their paths below one folder


def record(root: Path, paths: Iterable[Path]) -> Files:
    """Return the checksums of these files, and of all that are in these folders."""
    files = sorted(file for path in paths for file in [path, *path.rglob("*")] if file.is_file())
    return {file.relative_to(root).as_posix(): record_of(file) for file in files}


def verify(root: Path, files: Files, memo: Path | None = None) -> str | None:
    """Return None if each file matches its checksum, or else the fault of the first that does not.

    `memo` remembers the times of the files that passed, so that weights are hashed only once.
    """
    for name, recorded in files.items():
        if not (root / name).is_file():
            return f"{name} is missing"
        if (size := (root / name).stat().st_size) != recorded.bytes:
            return f"{name} has {size:,} bytes, and had {recorded.bytes:,}"
    if memo and memo.is_file() and memo.read_text() == _times(root, files):
        return None
    for name, recorded in files.items():
        if record_of(root / name) != recorded:
            return f"{name} has changed"
    if memo:
        remember(root, files, memo)
    return None


def remember(root: Path, files: Files, memo: Path) -> None:
    with suppress(OSError):  # `status` should work on results that one may only read
        write_text(memo, _times(root, files))


def matches(path: Path, records: Iterable[FileRecord | None]) -> bool:
    """Whether the file has one of these checksums. It is read only if its size fits."""
    alike = [one for one in records if one and one.bytes == path.stat().st_size]
    return bool(alike) and record_of(path) in alike


def write_checksums_of(checksum_file: Path, root: Path, paths: Iterable[Path]) -> None:
    write_checksums(checksum_file, record(root, paths))


def write_checksums(checksum_file: Path, files: Files) -> None:
    write_text(checksum_file, Checksums(files=files).model_dump_json(indent=1) + "\n")


def read_checksums(checksum_file: Path) -> Files | None:
    """Return None if the file is missing or damaged. One in a newer format is an error."""
    try:
        return read_stored(checksum_file, Checksums).files
    except NewerFormatError:
        raise
    except UserError:
        return None


def verify_stored(checksum_file: Path, root: Path) -> str | None:
    """Verify the files below `root` against the checksums that a file holds."""
    files = read_checksums(checksum_file)
    return f"{checksum_file.name} cannot be read" if files is None else verify(root, files)


def record_of(path: Path) -> FileRecord:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return FileRecord(bytes=path.stat().st_size, sha256=digest)


def _times(root: Path, files: Files) -> str:
    return "".join(
        f"{recorded.sha256} {(root / name).stat().st_mtime_ns}\n"
        for name, recorded in files.items()
    )
