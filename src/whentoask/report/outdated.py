"""Whether a study's stored results are still those of its data and settings.

The report computes no key. It reads a mark that a run leaves when it finds the results outdated,
and it compares the user's data files with what they were.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from whentoask.core.checksums import matches
from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.core.stored import Checksums, read_stored

MARK = "outdated.txt"  # beside the outcomes, with which it travels and is replaced
OUTDATED = "outdated"
WHY = "the study's data, settings or code have changed since it ran"


class Origin(Checksums):
    """The options of the run that collected a study, and its data `files`.

    This stays among the logs, since it names places on the user's machine.
    """

    overrides: list[Path]
    data: Path | None
    without: list[str]

    def with_paths(self, change: Callable[[Path], Path]) -> Self:
        changes = {
            "files": {str(change(Path(name))): record for name, record in self.files.items()},
            "overrides": list(map(change, self.overrides)),
            "data": self.data and change(self.data),
        }
        return self.model_copy(update=changes)


def write_origin(source: Path, study: str, origin: Origin) -> None:
    """What lies in the working directory is stored by its way from `source`, to move with it."""

    def portable(path: Path) -> Path:
        is_near = path.is_relative_to(Path.cwd()) and source.resolve().is_relative_to(Path.cwd())
        return Path(os.path.relpath(path, source.resolve())) if is_near else path

    text = origin.with_paths(portable).model_dump_json(indent=1)
    write_text(_origin_file(source, study), text + "\n")


def _origin_file(source: Path, study: str) -> Path:
    return source / "logs" / "origins" / f"{study}.json"


def read_origin(source: Path, study: str) -> Origin | None:
    with suppress(UserError):
        origin = read_stored(_origin_file(source, study), Origin)
        return origin.with_paths(lambda path: (source / path).resolve())
    return None


def data_has_changed(source: Path, study: str) -> bool:
    """A file that is no longer there says nothing."""
    files = origin.files if (origin := read_origin(source, study)) else {}
    present = (Path(name) for name in files if Path(name).is_file())
    return any(not matches(path, [files[str(path)]]) for path in present)


def is_outdated(source: Path, study: str) -> bool:
    return (source / "outcomes" / study / MARK).exists() or data_has_changed(source, study)


def advice(study: str) -> str:
    return f"The results of {study} are outdated: {WHY}. Run {study} again to renew them."


def with_outdated(stamp: str, names: Iterable[str]) -> str:
    """Add to a figure's or a table's stamp that these results are outdated."""
    outdated = ", ".join(dict.fromkeys(names))
    return "; ".join(filter(None, [stamp, outdated and f"{OUTDATED}: {outdated}"]))
