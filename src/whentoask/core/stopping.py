"""A signal that ends a command ends all that the command has started."""

import signal
import time
from contextlib import suppress
from functools import partial
from types import FrameType

import psutil

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SECONDS_TO_STOP = 5  # after which what is left is killed. Every step survives that.


class Stopped(BaseException):
    """Raised in the main thread once the command's other processes have ended."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def stop_on_signals(seconds: float = SECONDS_TO_STOP) -> None:
    """Given any `seconds`, the other processes are first interrupted, as by Ctrl-C."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(number, partial(_stop, seconds))


def _stop(seconds: float, number: int, _: FrameType | None) -> None:
    for other in SIGNALS:
        signal.signal(other, signal.SIG_IGN)
    family = _living({psutil.Process()}) - {psutil.Process()}
    _send(family, signal.SIGINT if seconds else signal.SIGKILL)
    deadline = time.monotonic() + seconds
    while family := _living(family):
        if time.monotonic() > deadline:
            _send(family, signal.SIGKILL)
        if time.monotonic() > deadline + SECONDS_TO_STOP:  # such as one that waits for a disk
            break
        time.sleep(0.05)
    raise Stopped(number)


def _living(processes: set[psutil.Process]) -> set[psutil.Process]:
    """Return those that still run, and their children. An orphan is found only if it was known."""
    living = set()
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living |= {process, *process.children(recursive=True)}
    return living


def _send(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
