"""The one rule for writing into a user's folder.

We replace or delete only files that we wrote and that are unchanged. A receipt in the folder has
the size and hash of each. A command builds its files apart, and the rule is applied to all of them
before the first is put in place.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from whentoask.core.checksums import Files, matches, read_checksums, record, verify, write_checksums
from whentoask.core.errors import UserError, listing
from whentoask.core.files import PARTIAL, atomic
from whentoask.core.terminal import held_back

RECEIPTS = ".whentoask"


@dataclass(frozen=True)
class Destination:
    """The files that one command has in a folder."""

    folder: Path
    writer: str  # names the receipt. Another writer's files count as the user's.
    force: bool = False
    inputs: Sequence[Path] = ()  # the files and folders that the command reads
    claims: Sequence[str] = ()  # patterns of names that must be this writer's, or else be absent

    @property
    def receipt(self) -> Path:
        return self.folder / RECEIPTS / f"{self.writer}.json"

    @property
    def _next_receipt(self) -> Path:
        """It stands beside the last one while files are put in place, in case of a kill."""
        return self.receipt.with_suffix(".next")

    @property
    def committed_receipt(self) -> Path:
        """It is for a folder of which git holds only some files, and follows those."""
        return self.receipt.with_suffix(".committed.json")

    def written(self) -> Files:
        return read_receipt(self.receipt)

    def is_whole(self) -> bool:
        """Whether the last delivery is there, just as it was made."""
        files, was_killed = self.written(), self._next_receipt.exists()
        return bool(files) and not was_killed and verify(self.folder, files) is None

    def check(self, new: Files | None = None, whole: bool = True) -> set[str]:
        """Refuse unless the rule allows these `new` files. Return the names that would go.

        A `whole` delivery also deletes what is left of the last one.
        """
        new, known = new or {}, [self.written(), read_receipt(self._next_receipt)]
        known.append(read_receipt(self.committed_receipt))
        names = set(new)
        if whole:
            claimed = (path for pattern in self.claims for path in self.folder.glob(pattern))
            names.update(*known, (path.relative_to(self.folder).as_posix() for path in claimed))
        for folder in {self.receipt.parent, *((self.folder / name).parent for name in names)}:
            if not (nearest := _nearest(folder)).is_dir():
                raise UserError(f"{nearest} is in the way: a folder is needed there.")
        names = {name for name in names if os.path.lexists(self.folder / name)}
        lost = []
        for name in sorted(names):
            path, records = self.folder / name, [files[name] for files in known if name in files]
            if not path.is_file():
                raise UserError(f"{path} is in the way, and is not a file. Nothing was written.")
            self.refuse_input(path)
            if path.stat().st_size and not matches(path, [*records, new.get(name)]):
                self.refuse_input(path, within=True)
                lost.append(f"{path} {'has been changed' if records else 'is not one of them'}.")
        if lost and not self.force:
            heading = "This command replaces only the files that it wrote, and that are unchanged."
            advice = "Nothing was written. Move those files, write elsewhere, or pass --force."
            raise UserError(f"{listing(heading, lost)}\n{advice}")
        return names - new.keys()

    @contextmanager
    def staging(self, whole: bool = True) -> Iterator[Path]:
        """Yield an empty folder in which to build the files, and deliver them on success."""
        self.check(whole=whole)
        workshop = tempfile.TemporaryDirectory(prefix=PARTIAL, dir=_nearest(self.folder))
        with held_back(), workshop as temporary:
            (draft := Path(temporary, "draft")).mkdir()  # which has the usual mode
            yield draft
            self.deliver(draft, record(draft, [draft]), whole, move=True)

    def deliver(self, source: Path, new: Files, whole: bool = True, move: bool = False) -> None:
        """Put these files of `source` in place."""
        stale = self.check(new, whole)
        if killed := read_receipt(self._next_receipt):  # some of whose files may have arrived
            arrived = (name for name in killed if verify(self.folder, {name: killed[name]}) is None)
            write_checksums(self.receipt, self.written() | {name: killed[name] for name in arrived})
        write_checksums(self._next_receipt, new if whole else self.written() | new)
        for name in new:
            with atomic(self.folder / name) as draft:
                (shutil.move if move else shutil.copyfile)(source / name, draft)
        for name in stale:
            (self.folder / name).unlink()
            with suppress(OSError):  # which stops at the first folder that still has something
                os.removedirs((self.folder / name).parent)
        if committed := read_receipt(self.committed_receipt):
            renewed = {name: new.get(name, committed[name]) for name in committed}
            write_checksums(self.committed_receipt, renewed)
        self._next_receipt.replace(self.receipt)

    def refuse_input(self, path: Path, within: bool = False) -> None:
        """Refuse a file that is an input or, with `within`, one that lies in an input folder."""
        places = path.resolve().parents if within else [path]
        for given in filter(Path.exists, self.inputs):
            if any(map(given.samefile, places)):
                raise UserError(f"This command reads {path}, so it cannot write there too.")


@contextmanager
def writing(path: Path, force: bool = False, inputs: Iterable[Path | None] = ()) -> Iterator[Path]:
    """Yield a path at which to build one file, and deliver that on success."""
    destination = Destination(path.parent, f"file-{path.name}", force, [*filter(None, inputs)])
    if path.is_dir() or not path.name:
        raise UserError(f"--to {path} is a folder. Name the file to write.")
    if path.exists():  # before any work
        destination.refuse_input(path)
        if path.stat().st_size and path.name not in destination.written():
            destination.refuse_input(path, within=True)
    with destination.staging() as draft:
        yield draft / path.name


def strangers(folder: Path, written: Files, besides: Iterable[str] = ()) -> list[Path]:
    """Return the files in one of the workflow's own folders that are not as it wrote them."""
    others = set(besides)
    return [
        path
        for path in sorted(filter(Path.is_file, folder.rglob("*")))
        if (name := path.relative_to(folder).as_posix()) not in others
        and path.stat().st_size
        and not matches(path, [written.get(name)])
    ]


def read_receipt(receipt: Path) -> Files:
    """A receipt that is damaged, or that points out of its folder, vouches for nothing."""
    files = read_checksums(receipt) or {}
    outside = any(Path(name).is_absolute() or ".." in Path(name).parts for name in files)
    return {} if outside else files


def _nearest(path: Path) -> Path:
    """Return the path, or else the nearest of its parents that exists."""
    return next(filter(os.path.lexists, [path.absolute(), *path.absolute().parents]))
