"""Child processes that cannot outlive their job, even if the job is killed with SIGKILL.

Between the two stands this module, run as a script. It waits on a pipe whose other end only the job
holds, so the kernel tells it of the job's end, however that came about.
"""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import psutil

SECONDS_TO_STOP = 10


@contextmanager
def guarded(
    command: Sequence[str], environment: Mapping[str, str], log: Path | None = None
) -> Iterator[subprocess.Popen]:
    """Yield the guard, which ends when the command does, and with the same status.

    Without a log, the command prints where this process does.
    """
    if log:
        log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") if log else nullcontext() as output:
        guard = subprocess.Popen(
            [sys.executable, "-m", __name__, *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=os.environ | dict(environment),
            start_new_session=True,  # out of reach of a signal to the job's whole group
        )
    with guard:  # which closes the pipe, and waits
        yield guard


def watch(command: Sequence[str]) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    family: set[psutil.Process] = set()  # remembered, since an orphan is nobody's child
    try:
        while True:
            job_ended = select.select([sys.stdin], [], [], 0.2)[0]
            family.update(psutil.Process().children(recursive=True))
            if job_ended or child.poll() is not None:
                return int(child.returncode != 0)
    finally:
        for stop in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(child.pid, stop)
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(stop)
            psutil.wait_procs(family, SECONDS_TO_STOP)


if __name__ == "__main__":
    sys.exit(watch(sys.argv[1:]))
