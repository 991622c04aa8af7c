"""The GPUs of this machine, and which job has each."""

import logging
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from whentoask.core.errors import UserError

SECONDS_BETWEEN_LOOKS = 1

log = logging.getLogger(__name__)


def query_gpus(*fields: str) -> list[list[str]]:
    """Return these fields of each GPU from NVIDIA's tool, which is quick and needs no torch."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    answer = subprocess.run(query, capture_output=True, text=True)
    rows = (line.split(", ") for line in answer.stdout.splitlines() if not answer.returncode)
    return [row for row in rows if len(row) == len(fields)]


def gpus_here() -> list[float]:
    """Return the gigabytes of each GPU that CUDA_VISIBLE_DEVICES allows."""
    listed = [row for row in query_gpus("index", "uuid", "memory.total") if row[2].isdigit()]
    if not listed:
        return []
    sizes = []
    for name in visible_gpus():
        named = [size for index, uuid, size in listed if name == index or uuid.startswith(name)]
        # A MIG slice is not in this list, and nor is a GPU that a container has renumbered.
        sizes.append(min(map(int, named or (size for *_, size in listed))) / 1024)
    return sizes


def visible_gpus() -> list[str]:
    """Return the GPUs that this process may use, as CUDA_VISIBLE_DEVICES would name them."""
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = (name.strip() for name in allowed.split(","))
        # CUDA reads up to the first entry that names no GPU, such as -1.
        valid = takewhile(lambda name: name.isdigit() or name.startswith(("GPU-", "MIG-")), names)
        return list(dict.fromkeys(valid))
    if gpus := query_gpus("index"):
        return [index for (index,) in gpus]
    import torch  # for a machine without NVIDIA's tool

    return [str(index) for index in range(torch.cuda.device_count())]


@contextmanager
def claim(count: int) -> Iterator[list[str]]:
    """Yield the names of so many GPUs, which no other job of this user gets meanwhile.

    A GPU is held by a lock on a file, so a job that is killed gives its GPUs back.
    """
    if not count:
        yield []
        return
    if len(gpus := visible_gpus()) < count:
        raise UserError(
            f"This job needs {count} {'GPUs' if count > 1 else 'GPU'}, but sees {len(gpus)}. Check "
            "CUDA_VISIBLE_DEVICES; on a cluster, check `gpu_syntax` and `gpu_partition` in the "
            "site file. Or set `device: cpu`."
        )
    # Under Slurm, every job may know its own GPU as 0.
    owner = f"{os.getuid()}-{os.environ.get('SLURM_JOB_ID', 'local')}"
    # Every release uses this name, so that runs of two releases keep off each other's GPUs.
    folder = Path(tempfile.gettempdir(), f"whentoask-cards-{owner}")
    folder.mkdir(exist_ok=True)
    with ExitStack() as locks:
        # One job gathers at a time. So two never hold half of what each needs, and a job that
        # needs several GPUs is not overtaken for ever by those that need one.
        with _lock(folder, "turn"):
            held = _gather(gpus, count, folder, locks)
        log.debug("Using GPU %s", ", ".join(held))
        yield held


def _gather(gpus: Sequence[str], count: int, folder: Path, locks: ExitStack) -> list[str]:
    held: list[str] = []
    has_waited = False
    while True:
        for gpu in (gpu for gpu in gpus if gpu not in held):
            with suppress(Timeout):
                locks.enter_context(_lock(folder, gpu).acquire(blocking=False))
                held.append(gpu)
            if len(held) == count:
                return sorted(held, key=gpus.index)
        if not has_waited:
            log.info("Waiting for a GPU that another job holds")
            has_waited = True
        time.sleep(SECONDS_BETWEEN_LOOKS)


def _lock(folder: Path, name: str) -> FileLock:
    # The kernel frees it when its process dies, which a soft lock's file would outlast.
    return FileLock(folder / name.replace("/", "_"), fallback_to_soft=False)
