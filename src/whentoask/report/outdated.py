"""Whether a study's stored results are still those of its data and settings.

The report computes no key. It reads a mark that a run leaves when it finds the results outdated,
and it compares the user's data files with what they were.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from whentoask.core import seals
from whentoask.core.errors import UserError
from whentoask.core.stored import Seal, read_stored

MARK = "outdated.txt"  # beside the outcomes, with which it travels and is replaced
OUTDATED = "outdated"
WHY = "the study's data, settings or code have changed since it ran"


class Origin(Seal):
    """The options of the run that collected a study, and its data `files` by their full paths.

    This stays among the logs, since it names places on the user's machine.
    """

    overrides: list[Path]
    data: Path | None
    without: list[str]


def origin_file(source: Path, study: str) -> Path:
    return source / "logs" / "origins" / f"{study}.json"


def read_origin(source: Path, study: str) -> Origin | None:
    with suppress(UserError):
        return read_stored(origin_file(source, study), Origin)
    return None


def data_has_changed(source: Path, study: str) -> bool:
    """A file that has only moved, with its folder or without, says nothing."""
    files = origin.files if (origin := read_origin(source, study)) else {}
    present = (Path(name) for name in files if Path(name).is_file())
    return any(not seals.matches(path, [files[str(path)]]) for path in present)


def is_outdated(source: Path, study: str) -> bool:
    return (source / "outcomes" / study / MARK).exists() or data_has_changed(source, study)


def advice(study: str) -> str:
    return f"The results of {study} are outdated: {WHY}. Run {study} again to renew them."


def with_outdated(stamp: str, names: Iterable[str]) -> str:
    """Add to a figure's or a table's stamp that these results are outdated."""
    outdated = ", ".join(dict.fromkeys(names))
    return "; ".join(filter(None, [stamp, outdated and f"{OUTDATED}: {outdated}"]))
