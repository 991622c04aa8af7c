"""Pinned data. Each file is checked before it gets its name, so what exists is right."""

import hashlib
import logging
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from whentoask.core import backoff
from whentoask.core.backoff import TransientError
from whentoask.core.credentials import hidden, hide_in_logs
from whentoask.core.errors import UserError
from whentoask.core.files import PARTIAL, atomic
from whentoask.core.layout import CONFIG, PINNED
from whentoask.core.terminal import console
from whentoask.planning.config import DataFile

TIMEOUT_SECONDS = 60
BROKEN_OFF = ("ChunkedEncodingError", "ReadTimeout", "ReadError", "RemoteProtocolError")

log = logging.getLogger(__name__)


class Download(Protocol):
    """Something in resources/ that jobs need, and that is got before any of them starts."""

    @property
    def done(self) -> Path:
        """The file that exists once it is all there."""

    @property
    def gigabytes(self) -> float: ...

    def fetch(self) -> None: ...


def checksum(path: Path, kind: str) -> str:
    digest = hashlib.sha256()
    if kind == "git_blob":
        digest = hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        return f"{kind}:{hashlib.file_digest(file, lambda: digest).hexdigest()}"


@dataclass(frozen=True)
class DataDownload:
    name: str
    file: DataFile
    data_dir: Path | None

    def __str__(self) -> str:
        size = f" ({self.file.bytes / 1e6:.1f} MB)" if self.file.bytes else ""
        return f"{self.name}{size} from {self.data_dir or self.shown_url}"

    @property
    def shown_url(self) -> str:
        return hidden(self.file.url)

    def as_at_hand(self) -> "DataDownload":
        """The repacked form, if that is the one that `--data` holds. Keys record which it was."""
        other, folder = self.file.repacked, self.data_dir
        if (
            other
            and folder
            and (folder / other.name).is_file()
            and not (folder / self.name).exists()
        ):
            pinned = DataFile(url=self.file.url, checksum=other.checksum)
            return DataDownload(other.name, pinned, folder)
        return self

    @property
    def done(self) -> Path:
        # Under its checksum, so that a changed pin can never find the old file.
        return PINNED / self.file.checksum[-12:] / Path(self.name).name

    @property
    def gigabytes(self) -> float:
        return (self.file.bytes or 0) / 1e9

    def fetch(self) -> None:
        with atomic(self.done) as draft:
            if self.file.members:
                self._pack(CONFIG / self.file.members, draft)
            else:
                self._obtain(draft)

    def _obtain(self, draft: Path) -> None:
        if self.data_dir:
            self._check(draft, self._copy(self.data_dir / self.name, draft))
        else:
            self._check(draft, self._download(draft))

    def _pack(self, listing: Path, draft: Path) -> None:
        self._check(listing, str(listing))
        # Under a fixed name, so that a download which fails keeps the files that came before it.
        parts = self.done.with_name(f"{PARTIAL}members")
        with tarfile.open(draft, "w") as archive:
            for digest, name in map(str.split, listing.read_text(encoding="utf-8").splitlines()):
                file = DataFile(url=f"{self.file.url}/{name}", checksum=f"sha256:{digest}")
                if not (parts / digest).exists():
                    with atomic(parts / digest) as part:
                        DataDownload(f"{self.name}/{name}", file, self.data_dir)._obtain(part)
                archive.add(parts / digest, name)
        shutil.rmtree(parts)

    def _check(self, file: Path, origin: str) -> None:
        found = checksum(file, self.file.checksum.partition(":")[0])
        if found != self.file.checksum:
            raise UserError(
                f"{origin} is not the pinned {self.name}:\n"
                f"  expected {self.file.checksum}\n"
                f"  found    {found} ({file.stat().st_size:,} bytes)\n"
                f"Nothing was kept. Download it again from {self.shown_url}, and do not open "
                "and save it, which can change its bytes."
            )

    def _copy(self, source: Path, draft: Path) -> str:
        if not source.is_file():
            raise UserError(
                f"--data {self.data_dir} has no {self.name}. Save {self.shown_url} as {source}, "
                "or leave out --data to have it downloaded."
            )
        shutil.copyfile(source, draft)
        return str(source)

    def _download(self, draft: Path) -> str:
        try:
            backoff.retry(lambda: _request(self.file.url, draft), self.shown_url)
        except (TransientError, UserError) as error:
            raise UserError(
                f"Could not download {self.shown_url} ({error}). Check the network and run again, "
                f"or save that file as DIR/{self.name} on another machine and pass --data DIR."
            ) from None
        return self.shown_url


def _request(url: str, draft: Path) -> None:
    import pooch

    hide_in_logs()
    try:
        download = pooch.HTTPDownloader(progressbar=console.is_terminal, timeout=TIMEOUT_SECONDS)
        download(url, str(draft), None)
    except OSError as error:  # which every error of `requests` is
        log.debug("The download failed", exc_info=True)
        raise as_failure(error) from None


def as_failure(error: Exception) -> Exception:
    """Return a `TransientError` if the server is busy or the transfer broke off."""
    if (response := getattr(error, "response", None)) is not None:
        status = str(response.status_code)
        return backoff.transient(status, response.status_code, response.headers) or UserError(
            status
        )
    name = type(error).__name__
    # Without a network, nothing would come of waiting.
    return TransientError(name) if name in BROKEN_OFF else UserError(name)
