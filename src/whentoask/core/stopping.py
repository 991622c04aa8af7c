"""A signal that ends a command ends all that the command has started."""

import signal
import time
from contextlib import suppress
from types import FrameType

import psutil

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SECONDS_TO_STOP = 5  # after which what is left is killed. Every step survives that.


class Stopped(BaseException):
    """Raised in the main thread once the command's other processes have ended."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def stop_on_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # and not ignored, as by nohup
            signal.signal(number, _stop)


def _stop(number: int, _: FrameType | None) -> None:
    for other in SIGNALS:
        signal.signal(other, signal.SIG_IGN)
    family = _living({psutil.Process()}) - {psutil.Process()}
    _send(family, signal.SIGINT)  # which Ctrl-C would have sent to each
    deadline = time.monotonic() + SECONDS_TO_STOP
    while family := _living(family):
        if time.monotonic() > deadline:
            _send(family, signal.SIGKILL)
        if time.monotonic() > deadline + SECONDS_TO_STOP:  # such as one that waits for a disk
            break
        time.sleep(0.05)
    raise Stopped(number)


def _living(processes: set[psutil.Process]) -> set[psutil.Process]:
    """Return those that still run, and their children. An orphan is found only if it was known."""
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found |= {process, *process.children(recursive=True)}
    return found


def _send(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
