"""The report's processes and Jupyter kernels, all forked from one that has done the imports.

Those imports take longer than most notebooks do. Each kernel is still a process of its own, so no
notebook sees what another has left.
"""

import asyncio
import multiprocessing
import os
import tempfile
import threading
from contextlib import suppress
from functools import cache
from multiprocessing import forkserver, util
from multiprocessing.context import ForkServerContext
from typing import Any

from ipykernel.kernelspec import get_kernel_dict
from jupyter_client import AsyncKernelManager, LocalProvisioner
from jupyter_client.kernelspec import KernelSpec

SHORT_FOLDER = "/tmp"  # for sockets, whose paths must be short
SERVER_VARIABLES = {
    "PYTHONSAFEPATH": "1",  # or a user's file could stand in for one of those imports
    "OPENBLAS_NUM_THREADS": "1",  # the processes share the cores, and their matmuls are small
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",  # or the kernel's unused debugger warns at its import
    # glibc then keeps what is freed, and the next array or image needs no new pages.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


@cache
def warm_context() -> ForkServerContext:
    """Start the server from which this context's processes are forked."""
    forkserver.set_forkserver_preload(["whentoask.report.preloaded"])
    folder, environment = tempfile.tempdir, dict(os.environ)
    tempfile.tempdir = SHORT_FOLDER
    _set_environment(SERVER_VARIABLES | environment)
    try:
        util.get_temp_dir()
        forkserver.ensure_running()
    finally:
        tempfile.tempdir = folder
        _set_environment(environment)
    return multiprocessing.get_context("forkserver")


class ThisInterpreter(AsyncKernelManager):
    """Ignores installed kernels: a user's own "python3" may be any other environment."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.provisioner = _Forking(kernel_spec=self.kernel_spec, parent=self)

    @property
    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(**get_kernel_dict())


class _Forking(LocalProvisioner):
    process: Any = None

    async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
        arguments = cmd[cmd.index("-f") :], options.get("cwd"), dict(options["env"])
        self.process = warm_context().Process(target=_run_kernel, args=arguments)
        self.process.start()
        self.pid = self.process.pid
        return self.connection_info

    async def poll(self) -> int | None:
        return self.process.exitcode if self.process else 0

    async def wait(self) -> int | None:
        while (status := await self.poll()) is None:
            await asyncio.sleep(0.01)
        self.process = None
        return status

    async def send_signal(self, signum: int) -> None:
        if await self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signum)


def _run_kernel(arguments: list[str], folder: str | None, environment: dict[str, str]) -> None:
    from ipykernel.kernelapp import IPKernelApp

    def end_with_the_command() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    os.chdir(folder or ".")
    _set_environment(environment)
    threading.Thread(target=end_with_the_command, daemon=True).start()
    # Without a parent, the kernel would print how to connect to it.
    IPKernelApp.launch_instance(arguments, parent_handle=os.getppid())


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
