"""How long to wait before asking a server again, for endpoints and downloads alike."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

Result = TypeVar("Result")
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0  # seconds
RETRIES, PATIENCE_MINUTES = 6, 30.0
BUSY = (429, 503, 529)  # the server works, and wants to be asked later
WAIT_WORTH_SAYING = 10  # seconds

log = logging.getLogger(__name__)


class TransientError(Exception):
    """A failure that may not happen again."""

    def __init__(self, reason: str, busy: bool = False, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.busy, self.retry_after = busy, retry_after


def transient(reason: str, status: int, headers: Mapping[str, str]) -> TransientError | None:
    """Return the error to raise for this HTTP status, or None if asking again is of no use."""
    if status in (*BUSY, 408, 409) or (status >= 500 and status != 501):
        return TransientError(reason, status in BUSY, retry_after(headers))
    return None


def retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds that a response asks for, as a number or as a date, or else 0."""
    readings: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ]
    for read in readings:
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := read()):
                return max(seconds, 0)
    return 0


def retry(
    attempt: Callable[[], Result],
    server: str,
    retries: int = RETRIES,
    patience_minutes: float = PATIENCE_MINUTES,
    stop: threading.Event | None = None,
) -> Result:
    """Return what `attempt` returns, trying again after each `TransientError`.

    A busy server uses up none of the `retries`, only the patience. Setting `stop` ends a wait.
    """
    stop, failures, waited, usual = stop or threading.Event(), 0, 0.0, FIRST_WAIT
    while True:
        try:
            return attempt()
        except TransientError as error:
            failures += not error.busy
            # The jitter keeps concurrent requests from all coming back at the same moment.
            seconds = max(error.retry_after, usual * random.uniform(0.5, 1))
            if failures > retries or waited + seconds > 60 * patience_minutes:
                asked = f", and told to wait {error.retry_after:.0f} more" * (error.retry_after > 0)
                after = f" (after {waited:.0f} s of trying{asked})" * bool(waited or asked)
                raise TransientError(f"{error}{after}", error.busy) from None
            level = logging.INFO if seconds >= WAIT_WORTH_SAYING else logging.DEBUG
            log.log(level, "Trying %s again in %.0f s: %s", server, seconds, error)
            pause(seconds, stop)
            if stop.is_set():
                raise
            waited, usual = waited + seconds, min(2 * usual, LONGEST_WAIT)


def pause(seconds: float, stop: threading.Event) -> None:
    stop.wait(seconds)
