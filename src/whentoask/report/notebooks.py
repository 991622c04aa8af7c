"""Run a notebook with papermill."""

import os
import shutil
import tempfile
from pathlib import Path

import jupytext
import papermill
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec
from traitlets.config import Config

from whentoask.core.errors import UserError
from whentoask.core.layout import NOTEBOOKS


def run_notebook(name: str, source: Path, destination: Path, only: str = "") -> None:
    notebook = jupytext.read(NOTEBOOKS / f"{name}.py")
    notebook.metadata.kernelspec = {
        "name": "python3",
        "language": "python",
        "display_name": "Python",
    }
    executed = destination.resolve() / "notebooks" / f"{name}.ipynb"
    executed.parent.mkdir(parents=True, exist_ok=True)
    for folder in (destination / "figures" / name, destination / "tables" / name):
        shutil.rmtree(folder, ignore_errors=True)  # so that no exhibit of an earlier run lingers
        folder.mkdir(parents=True)

    # Sockets, since kernels that start together race for ports; under /tmp, since their paths
    # must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        config = Config()
        config.KernelManager.transport = "ipc"
        config.KernelManager.ip = f"{sockets}/kernel"
        # From its own folder, so that the executed notebook runs again in Jupyter.
        start = os.path.relpath(source.resolve(), executed.parent)
        parameters = {"source": start, "destination": "..", "only": only}
        try:
            papermill.execute_notebook(
                notebook,
                executed,
                parameters,
                cwd=executed.parent,
                progress_bar=False,
                config=config,
                shutdown_kernel="immediate",
                kernel_manager_class="whentoask.report.notebooks.ThisInterpreter",
            )
        except papermill.PapermillExecutionError as error:
            raise UserError(
                f"notebooks/{name}.py failed in cell {error.exec_count}: "
                f"{error.ename}: {error.evalue}\n{error.source}"
            ) from None


class ThisInterpreter(AsyncKernelManager):
    """Ignores installed kernels: a user's own "python3" may be any other environment."""

    @property
    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(**get_kernel_dict())
