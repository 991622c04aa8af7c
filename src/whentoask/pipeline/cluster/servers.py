"""Start the servers that a job calls, each on a free loopback port, and always stop them."""

import http.client
import logging
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError
from whentoask.pipeline.cluster.guard import guarded
from whentoask.planning.jobs import SERVED, Job

HOST = "127.0.0.1"
QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}

log = logging.getLogger(__name__)


@contextmanager
def serving(job: Job, gpus: dict[str, list[str]]) -> Iterator[dict[str, Any]]:
    """Yield the job's arguments, with each server's address in its place. `gpus` is by model."""
    with ExitStack() as stack:
        started: dict[str, tuple[subprocess.Popen, int, Path]] = {}
        for model, server in job.servers.items():  # all at once, since each takes minutes
            port = free_port()
            output = job.log.with_suffix(f".server-{len(started) + 1}.log")
            command = command_of(server, model, port, len(gpus[model]))
            environment = QUIET | {"CUDA_VISIBLE_DEVICES": ",".join(gpus[model])}
            environment |= server.get("environment", {})
            if tools := Path(command[0]).parent.name and Path(command[0]).parent.resolve():
                environment["PATH"] = f"{tools}{os.pathsep}{os.environ['PATH']}"
            log.info("Starting a server for %s, which logs to %s", model, output)
            started[model] = (
                stack.enter_context(guarded(command, environment, output)),
                port,
                output,
            )
        for model, (process, port, output) in started.items():
            _wait_for(model, process, port, job.servers[model]["startup_minutes"], output)
            exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            os.environ["no_proxy"] = f"{exempt},{HOST}" if exempt else HOST

        values = dict(job.values)
        for (role, source), key in product(job.models.items(), SERVED):
            endpoint = dict(source.get(key, {}))
            if endpoint.pop("server", None):
                url = f"http://{HOST}:{started[endpoint['model']][1]}/v1"
                endpoint |= {"url": url, "key_variable": None, "price": None}
            if endpoint:
                values[role] = source | {key: endpoint, "scratch": str(job.scratch)}
        yield values


def command_of(server: dict[str, Any], model: str, port: int, gpus: int) -> list[str]:
    fields = {"folder": server["folder"], "model": model, "port": port, "gpus": max(gpus, 1)}
    words = list(server["command"])
    for name, value in fields.items():  # not `format`: an argument may be JSON
        words = [word.replace(f"{{{name}}}", str(value)) for word in words]
    return words


def vllm_programs(jobs: Iterable[Job]) -> set[str]:
    servers = (server for job in jobs for server in job.servers.values() if server["on_gpu"])
    programs = {server["command"][0] for server in servers}
    return {program for program in programs if Path(program).name == "vllm"}


def interpreters_of(programs: Iterable[str]) -> list[str]:
    """Return the Python of each program that is installed in an environment."""
    found = filter(None, map(shutil.which, programs))
    pythons = (Path(program).resolve().with_name("python") for program in found)
    return sorted(str(python) for python in pythons if python.exists())


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def _wait_for(model: str, guard: subprocess.Popen, port: int, minutes: float, output: Path) -> None:
    deadline = time.monotonic() + 60 * minutes
    while not is_healthy(port):
        if guard.poll() is not None:
            raise UserError(f"The server for {model} stopped before it was ready. See {output}")
        if time.monotonic() > deadline:
            raise UserError(
                f"The server for {model} was not ready after {minutes:g} minutes. See {output}, "
                "or raise `startup_minutes`."
            )
        time.sleep(0.5)


def is_healthy(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
