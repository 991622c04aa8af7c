"""Whether what earlier runs wrote is still whole, and what in their folders is not theirs."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from whentoask.core import checksums
from whentoask.core.destination import strangers
from whentoask.core.errors import UserError
from whentoask.core.stored import Checksums, Manifest, NewerFormatError, read_stored
from whentoask.core.terminal import say
from whentoask.planning import audit
from whentoask.planning.jobs import MANIFEST
from whentoask.report.folder import ITEMS
from whentoask.report.outdated import MARK

SET_ASIDE = "set-aside"
COLLECTED = ["index.json", "outcomes.parquet", "curves.parquet", audit.FILE, ITEMS, MARK]
COLLECTED += ["manifests/*.json"]


def verify_run(folder: Path) -> str | None:
    """Say what is wrong with a job's folder. One that is absent or empty has just not been made."""
    if not (folder / MANIFEST).exists():
        return f"{MANIFEST} is missing" if any(folder.glob("*")) else None
    if (manifest := _manifest_in(folder)) is None:
        return f"{MANIFEST} cannot be read"
    return checksums.verify(folder, manifest.outputs, memo_of(folder))


def memo_of(folder: Path) -> Path:
    """Return the file which notes that a job's outputs have been hashed."""
    return folder.parents[3] / "logs" / "verified" / folder.name


def strangers_in_run(folder: Path) -> list[Path]:
    """Return the files in a job's folder that the job did not write as they now are."""
    if (manifest := _manifest_in(folder)) is None:
        return strangers(folder, {})
    if manifest.format == 1:  # which does not list its outputs
        return []
    if checksums.verify(folder, manifest.outputs, memo_of(folder)):
        return strangers(folder, manifest.outputs, besides=[MANIFEST])
    return strangers(folder, {}, besides=[MANIFEST, *manifest.outputs])


def strangers_in_outcomes(folder: Path) -> list[Path]:
    """Return the files among a study's outcomes that were not collected as they now are."""
    for stamp in folder.glob("*.key"):
        with suppress(UserError):
            return strangers(
                folder, read_stored(stamp, Checksums).files, besides=[stamp.name, MARK]
            )
    if not (folder / "index.json").exists():
        return strangers(folder, {})
    # Without its checksums, a folder is known only by the names that a run gives its files.
    ours = [path for pattern in COLLECTED for path in folder.glob(pattern)]
    return strangers(folder, {}, besides=[path.relative_to(folder).as_posix() for path in ours])


def set_aside(files: Sequence[Path], folder: Path, results: Path) -> None:
    """Move these files out of a folder that is about to be made again."""
    if not files:
        return
    (results / SET_ASIDE).mkdir(exist_ok=True)
    place = Path(tempfile.mkdtemp(prefix=f"{folder.name}-", dir=results / SET_ASIDE))
    for file in files:
        (moved := place / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        file.rename(moved)
    say(f"What had been changed in {folder}, or added to it, is now in {place}.")


def _manifest_in(folder: Path) -> Manifest | None:
    try:
        return read_stored(folder / MANIFEST, Manifest)
    except NewerFormatError:
        raise
    except UserError:
        return None
