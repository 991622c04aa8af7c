"""Import torch and transformers once for a run, and fork each job from that process.

Those imports take longer than a small job's work. A forked job is still a process of its own, with
the arguments and environment of the command that asked for it, and it ends when that command does.
This module imports only the standard library, since that command should start at once.
"""

import gc
import importlib
import json
import os
import re
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from socketserver import ForkingMixIn, StreamRequestHandler, UnixStreamServer

ADDRESS = "WHENTOASK_FORK_SERVER"  # the variable that holds the socket's path
JOB = re.compile(r"/(runs|outcomes)/")  # but no step of the report, which starts its own processes
PRELOADED = [
    "whentoask.cli",
    "whentoask.pipeline.collect",
    "whentoask.pipeline.execute",
    "whentoask.pipeline.targets",
    "whentoask.models.local.model",
    "whentoask.models.local.loops",
    *(f"whentoask.training.{name}" for name in ("sft", "dpo", "grpo")),
]


def start(environment: dict[str, str]) -> subprocess.Popen[bytes]:
    """Start a server for this process's children. It ends when the result is dropped."""
    os.environ[ADDRESS] = str(Path(tempfile.mkdtemp(prefix="whentoask-"), "socket"))
    # A process that has touched a GPU, or started a pool of threads, is not safe to fork.
    plain = {"CUDA_VISIBLE_DEVICES": "", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", __name__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | environment | plain)


def run_forked(arguments: list[str]) -> int | None:
    """Return the exit status of the job, or None if no server takes it."""
    target = next(filter(JOB.search, arguments), None)
    if ADDRESS not in os.environ or arguments[:1] != ["make"] or not target:
        return None
    with socket.socket(socket.AF_UNIX) as server:
        if server.connect_ex(os.environ[ADDRESS]):
            return None
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the job too
        server.sendall(json.dumps([arguments, str(Path.cwd()), dict(os.environ)]).encode() + b"\n")
        with suppress(ConnectionError):
            if status := server.recv(1):
                return status[0]
    sys.exit(f"Error: the process of {target} was killed, perhaps for want of memory.")


class _Job(StreamRequestHandler):
    def handle(self) -> None:
        sys.argv[1:], folder, environment = json.loads(self.rfile.readline())
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.chdir(folder)
        del environment[ADDRESS]
        os.environ.clear()
        os.environ.update(environment)
        if (torch := sys.modules.get("torch")) and "OMP_NUM_THREADS" in environment:
            torch.set_num_threads(int(environment["OMP_NUM_THREADS"]))
        threading.Thread(target=self._end_with_the_command, daemon=True).start()
        status = _run_command()
        sys.stdout.flush()
        self.request.sendall(bytes([status]))
        os._exit(status)

    def _end_with_the_command(self) -> None:
        with suppress(ConnectionError):
            self.request.recv(1)
        os._exit(1)


class _Server(ForkingMixIn, UnixStreamServer):
    max_children = request_queue_size = 1024  # Snakemake sets the real limit


def _run_command() -> int:
    try:
        runpy.run_module("whentoask", run_name="__main__")
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        return int(bool(ending.code))
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def _serve(address: Path) -> None:
    def end_with_the_run() -> None:
        os.read(0, 1)
        address.unlink()
        address.parent.rmdir()
        os._exit(0)

    server = _Server(str(address), _Job)  # first, so that early jobs wait for the imports
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_run, daemon=True).start()
    gc.disable()
    for module in PRELOADED:
        with suppress(Exception):  # a job that needs the module meets the error, and explains it
            importlib.import_module(module)
    gc.freeze()
    gc.enable()
    server.serve_forever()


if __name__ == "__main__":
    _serve(Path(os.environ[ADDRESS]))
