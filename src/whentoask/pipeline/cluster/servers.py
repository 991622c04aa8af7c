"""Start the servers that a job calls, each on a free loopback port, and always stop them."""

import http.client
import logging
import math
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from whentoask.core.errors import UserError
from whentoask.pipeline.cluster.guard import guarded
from whentoask.planning.arguments import ServerLaunch
from whentoask.planning.jobs import Job

HOST = "127.0.0.1"
QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
# vLLM's workers would otherwise listen to each other on the node's public address.
ON_LOOPBACK = {"VLLM_HOST_IP": HOST, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
# How long each try at a start may take, in units of `startup_minutes`.
PATIENCE = (1, 2)
LOAN = "WHENTOASK_LOAN"  # the variable that holds one

log = logging.getLogger(__name__)


class Loan(BaseModel):
    """The GPUs and the running servers that another process holds for this job."""

    host: str
    gpus: list[str]
    ports: dict[str, int]  # by model
    seconds: float = 0  # of their start, which count towards this job's time


def loan_to_this_job() -> Loan | None:
    return Loan.model_validate_json(os.environ[LOAN]) if LOAN in os.environ else None


class _SlowStartError(UserError):
    """A server was still starting at its deadline."""


@contextmanager
def started(job: Job, gpus: dict[str, list[str]]) -> Iterator[dict[str, int]]:
    """Yield the port of each of the job's servers, once all are ready. `gpus` is by model."""
    with ExitStack() as stack:
        for patience in PATIENCE:
            try:
                ports = _start(job, gpus, patience, stack)
                break
            except _SlowStartError as error:
                if patience == PATIENCE[-1]:
                    raise UserError(f"{error}, or raise `startup_minutes`.") from None
                log.info("%s. Starting it again, with more time.", error)
                stack.close()
        yield ports


def _start(job: Job, gpus: dict[str, list[str]], patience: int, stack: ExitStack) -> dict[str, int]:
    ports, waits = {}, []
    for model, server in job.servers.items():  # all at once, since each takes minutes
        ports[model], minutes = free_port(), patience * server.startup_minutes
        output = job.log.with_suffix(f".server-{len(ports)}.log")
        command = command_of(server, model, ports[model], len(gpus[model]))
        environment = QUIET | ON_LOOPBACK | {"CUDA_VISIBLE_DEVICES": ",".join(gpus[model])}
        # vLLM has a deadline of its own, of ten minutes, which must not come before ours.
        environment["VLLM_ENGINE_READY_TIMEOUT_S"] = str(math.ceil(60 * minutes))
        environment |= dict(server.environment)
        if tools := Path(command[0]).parent.name and Path(command[0]).parent.resolve():
            environment["PATH"] = f"{tools}{os.pathsep}{os.environ['PATH']}"
        log.info("Starting a server for %s, which logs to %s", model, output)
        guard = stack.enter_context(guarded(command, environment, output))
        waits.append((model, guard, ports[model], minutes, output))
    for wait in waits:
        _wait_for(*wait)
    return ports


@contextmanager
def serving(job: Job, gpus: dict[str, list[str]]) -> Iterator[dict[str, Any]]:
    """Yield the job's arguments, with each server's address in its place. `gpus` is by model."""
    if loan := loan_to_this_job():
        log.debug("Using the servers that %s started", loan.host)
    with nullcontext(loan.ports) if loan else started(job, gpus) as ports:
        if ports:
            exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            os.environ["no_proxy"] = f"{exempt},{HOST}" if exempt else HOST
        values = dict(job.values)
        for role, model in job.models.items():
            if not (served := model.served):
                continue
            endpoint = served.value.model_dump()
            if served.server:
                url = f"http://{HOST}:{ports[served.value.model]}/v1"
                endpoint |= {"url": url, "key_variable": None, "price": None}
            field = "endpoint" if model.is_endpoint else "sampler"
            values[role] = values[role] | {field: endpoint, "scratch": str(job.scratch)}
        yield values


def command_of(server: ServerLaunch, model: str, port: int, gpus: int) -> list[str]:
    fields = {"folder": server.folder, "model": model, "port": port, "gpus": max(gpus, 1)}
    words = list(server.command)
    for name, value in fields.items():  # not `format`: an argument may be JSON
        words = [word.replace(f"{{{name}}}", str(value)) for word in words]
    return words


def vllm_programs(jobs: Iterable[Job]) -> set[str]:
    servers = (server for job in jobs for server in job.servers.values() if server.on_gpu)
    programs = {server.command[0] for server in servers}
    return {program for program in programs if Path(program).name == "vllm"}


def interpreters_of(programs: Iterable[str]) -> list[str]:
    """Return the Python of each program that is installed in an environment."""
    installed = filter(None, map(shutil.which, programs))
    pythons = (Path(program).resolve().with_name("python") for program in installed)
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
            raise _SlowStartError(
                f"The server for {model} was not ready after {minutes:g} minutes. See {output}"
            )
        time.sleep(0.5)


def is_healthy(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False


def can_share(job: Job) -> bool:
    """Whether other jobs may use its servers.

    A sampler holds its own job's adapter, and a training job is too long to gain anything.
    """
    has_sampler = any(model.sampler for model in job.models.values())
    return job.stage == "predict" and bool(job.servers) and not has_sampler
