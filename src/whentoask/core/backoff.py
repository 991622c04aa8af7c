"""Retry with exponential backoff, for endpoints and downloads alike."""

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
    import tenacity  # which imports asyncio and Tornado, and most commands call no server

    stopped, errors = stop or threading.Event(), list[TransientError]()
    doubling = tenacity.wait_exponential(FIRST_WAIT, LONGEST_WAIT)

    def wait(state: tenacity.RetryCallState) -> float:
        errors.append(state.outcome.exception())  # type: ignore[union-attr, arg-type]
        # The jitter keeps concurrent requests from all coming back at the same moment.
        return max(errors[-1].retry_after, doubling(state) * random.uniform(0.5, 1))

    def is_spent(state: tenacity.RetryCallState) -> bool:
        failures = sum(not error.busy for error in errors)
        return failures > retries or state.idle_for + state.upcoming_sleep > 60 * patience_minutes

    def sleep(seconds: float) -> None:
        level = logging.INFO if seconds >= WAIT_WORTH_SAYING else logging.DEBUG
        log.log(level, "Trying %s again in %.0f s: %s", server, seconds, errors[-1])
        pause(seconds, stopped)
        if stopped.is_set():
            raise errors[-1]

    def give_up(state: tenacity.RetryCallState) -> None:
        error, waited = errors[-1], state.idle_for
        told = f", and told to wait {error.retry_after:.0f} more" if error.retry_after else ""
        after = f" (after {waited:.0f} s of trying{told})" if waited or told else ""
        raise TransientError(f"{error}{after}", error.busy) from None

    is_transient = tenacity.retry_if_exception_type(TransientError)
    retrying = tenacity.Retrying(sleep, is_spent, wait, is_transient, retry_error_callback=give_up)
    return retrying(attempt)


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


def pause(seconds: float, stop: threading.Event) -> None:
    stop.wait(seconds)
