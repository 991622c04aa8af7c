"""Run a study's notebook with papermill."""

import shutil
import tempfile
from pathlib import Path

import jupytext
import papermill
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec
from traitlets.config import Config

from whentoask.errors import UserError
from whentoask.layout import NOTEBOOKS


def run_notebook(study: str, source: Path, destination: Path) -> None:
    notebook = jupytext.read(NOTEBOOKS / f"{study}.py")
    notebook.metadata.kernelspec = {
        "name": "python3",
        "language": "python",
        "display_name": "Python",
    }
    executed = destination / "notebooks" / f"{study}.ipynb"
    executed.parent.mkdir(parents=True, exist_ok=True)
    for folder in (destination / "figures" / study, destination / "tables" / study):
        shutil.rmtree(folder, ignore_errors=True)  # so that no exhibit of an earlier run lingers
        folder.mkdir(parents=True)

    # Sockets, since kernels that start together race for ports; under /tmp, since their paths
    # must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        config = Config()
        config.KernelManager.transport = "ipc"
        config.KernelManager.ip = f"{sockets}/kernel"
        parameters = {"source": str(source), "destination": str(destination)}
        try:
            papermill.execute_notebook(
                notebook,
                executed,
                parameters,
                progress_bar=False,
                config=config,
                kernel_manager_class="whentoask.report.notebooks.ThisInterpreter",
            )
        except papermill.PapermillExecutionError as error:
            raise UserError(
                f"notebooks/{study}.py failed in cell {error.exec_count}: "
                f"{error.ename}: {error.evalue}\n{error.source}"
            ) from None


class ThisInterpreter(AsyncKernelManager):
    """Ignores installed kernels: a user's own "python3" may be any other environment."""

    @property
    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(**get_kernel_dict())
