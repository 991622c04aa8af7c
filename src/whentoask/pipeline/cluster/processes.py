"""Run one training step in several processes on one node. The job's own process is rank 0."""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import validate_call

from whentoask.core.cores import usable_cores
from whentoask.core.step import Workspace
from whentoask.pipeline.cluster.guard import guarded

LONGEST_WAIT = timedelta(hours=2)  # for a process that has the slower rollouts, or is saving
SECONDS_TO_FAIL_BY_ITSELF = 20


@contextmanager
def other_ranks(
    world_size: int,
    step: str,
    values: dict[str, Any],
    scratch: Path,
    log: Path,
    give_up: Callable[[str], None],
) -> Iterator[None]:
    """Run the same step in a process for each rank above 0. Those write no result."""
    if world_size == 1:
        yield
        return
    threads = max(int(os.environ.get("OMP_NUM_THREADS") or usable_cores()) // world_size, 1)
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        orders = Path(temporary) / "orders.json"
        task = {"step": step, "values": values, "scratch": str(scratch), "threads": threads}
        orders.write_text(json.dumps(task | {"world_size": world_size}))
        finished = threading.Event()

        def stop_if_it_fails(guard: subprocess.Popen, output: Path) -> None:
            # On GPUs, the others would wait for it until LONGEST_WAIT, deaf to signals.
            if guard.wait() and not finished.wait(SECONDS_TO_FAIL_BY_ITSELF):
                give_up(f"One of the job's processes failed. See {output}")

        for rank in range(1, world_size):
            output = log.with_suffix(f".process-{rank}.log")
            command = [sys.executable, "-m", __name__, str(orders), str(rank)]
            guard = stack.enter_context(guarded(command, {}, output))
            threading.Thread(target=stop_if_it_fails, args=[guard, output], daemon=True).start()
        stack.callback(finished.set)
        with _joined(orders, 0):
            yield


@contextmanager
def _joined(orders: Path, rank: int) -> Iterator[None]:
    """Join the others through a file and the loopback device. accelerate then finds the group."""
    import torch

    task = json.loads(orders.read_bytes())
    os.environ |= dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank))
    os.environ |= dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(task["world_size"]))
    os.environ |= dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], "lo")
    os.environ["OMP_NUM_THREADS"] = str(task["threads"])
    torch.set_num_threads(task["threads"])
    if on_gpus := task["values"]["model"]["device"] == "cuda":
        torch.cuda.set_device(rank)
    torch.distributed.init_process_group(
        "nccl" if on_gpus else "gloo",
        init_method=orders.with_name("meeting").as_uri(),
        timeout=LONGEST_WAIT,
        world_size=task["world_size"],
        rank=rank,
    )
    yield
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def _run_rank(orders: Path, rank: int) -> None:
    task = json.loads(orders.read_bytes())
    step = validate_call(pkgutil.resolve_name(task["step"]))
    with _joined(orders, rank):
        step(Workspace(out=orders.parent, scratch=Path(task["scratch"])), **task["values"])


if __name__ == "__main__":
    _run_rank(Path(sys.argv[1]), int(sys.argv[2]))
