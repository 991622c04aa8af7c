"""The GPUs of this machine, and which job has each."""

import fcntl
import logging
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path

from whentoask.core.errors import UserError

SECONDS_BETWEEN_LOOKS = 1

log = logging.getLogger(__name__)


def query_gpus(*fields: str) -> list[list[str]]:
    """Return these fields of each card from NVIDIA's tool, which is quick and needs no torch."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    answer = subprocess.run(query, capture_output=True, text=True)
    rows = (line.split(", ") for line in answer.stdout.splitlines() if not answer.returncode)
    return [row for row in rows if len(row) == len(fields)]


def gpus_here() -> list[float]:
    """Return the gigabytes of each card that CUDA_VISIBLE_DEVICES allows."""
    cards = [row for row in query_gpus("index", "uuid", "memory.total") if row[2].isdigit()]
    sizes = []
    for name in visible_gpus() if cards else ():
        named = [size for index, uuid, size in cards if name == index or uuid.startswith(name)]
        # A MIG slice is not in this list, and nor is a card that a container has renumbered.
        sizes.append(min(map(int, named or (size for *_, size in cards))) / 1024)
    return sizes


def visible_gpus() -> list[str]:
    """Return the cards that this process may use, as CUDA_VISIBLE_DEVICES would name them."""
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = (name.strip() for name in allowed.split(","))
        # CUDA reads up to the first entry that names no card, such as -1.
        valid = takewhile(lambda name: name.isdigit() or name.startswith(("GPU-", "MIG-")), names)
        return list(dict.fromkeys(valid))
    if cards := query_gpus("index"):
        return [index for (index,) in cards]
    import torch  # for a machine without NVIDIA's tool

    return [str(index) for index in range(torch.cuda.device_count())]


@contextmanager
def claim(count: int) -> Iterator[list[str]]:
    """Yield the names of so many cards, which no other job of this user gets meanwhile.

    A card is held by a lock on a file, so a job that is killed gives its cards back.
    """
    if not count:
        yield []
        return
    if len(cards := visible_gpus()) < count:
        raise UserError(
            f"This job needs {count} GPU{'s' * (count > 1)}, but sees {len(cards)}. Check "
            "CUDA_VISIBLE_DEVICES; on a cluster, check `gpu_syntax` and `gpu_partition` in the "
            "site file. Or set `device: cpu`."
        )
    # Under Slurm, every job may know its own card as 0.
    owner = f"{os.getuid()}-{os.environ.get('SLURM_JOB_ID', 'local')}"
    folder = Path(tempfile.gettempdir(), f"whentoask-cards-{owner}")
    folder.mkdir(exist_ok=True)
    with ExitStack() as locks:
        # One job gathers at a time. So two never hold half of what each needs, and a job that
        # needs several cards is not overtaken for ever by those that need one.
        with (folder / "turn").open("a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            held = _gather(cards, count, folder, locks)
        log.debug("Using GPU %s", ", ".join(held))
        yield held


def _gather(cards: Sequence[str], count: int, folder: Path, locks: ExitStack) -> list[str]:
    held: list[str] = []
    has_waited = False
    while True:
        for card in (card for card in cards if card not in held):
            with ExitStack() as attempt:
                lock = attempt.enter_context((folder / card.replace("/", "_")).open("a"))
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                locks.push(attempt.pop_all())
            held.append(card)
            if len(held) == count:
                return sorted(held, key=cards.index)
        if not has_waited:
            log.info("Waiting for a GPU that another job holds")
            has_waited = True
        time.sleep(SECONDS_BETWEEN_LOOKS)
