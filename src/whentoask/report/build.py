"""Build the report, or one study's part of it, by running its notebooks with papermill."""

import multiprocessing
import os
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jupytext
import papermill
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec
from papermill.translators import PythonTranslator
from traitlets.config import Config

from whentoask.core.errors import UserError, unknown
from whentoask.core.files import write_text
from whentoask.core.layout import NOTEBOOKS
from whentoask.report.documents.render import write_documents
from whentoask.report.folder import ACROSS, Section, report_in
from whentoask.report.statistics.study_results import study_names
from whentoask.report.statistics.summary import summarise

KERNEL = {"name": "python3", "language": "python", "display_name": "Python"}


def build_report(
    source: Path, destination: Path, studies: Sequence[str] = (), force: bool = False
) -> None:
    """Write the statistics, then each notebook's exhibits, then the documents."""
    names = study_names(source, studies)
    # The processes share the cores, and their matmuls are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    workers = min(os.cpu_count() or 1, len(names) + 1)
    with report_in(destination, source, force).staging() as draft:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            results = summarise(source, draft, names, pool.map)
            run = partial(run_notebook, source=source, draft=draft, destination=destination)
            list(pool.map(run, [ACROSS, *names]))
        write_documents(source, draft, results)


def redraw(source: Path, destination: Path, wanted: str, force: bool = False) -> list[Path]:
    """Redraw one study or STUDY/EXHIBIT. Nothing else in the destination changes."""
    name, _, exhibit = wanted.partition("/")
    study_names(source, [] if name == ACROSS else [name])
    with report_in(destination, source, force).staging(whole=False) as draft:
        run_notebook(name, source, draft, destination, exhibit)
        names = [drawn.name for drawn in Section.read(draft, name).exhibits]
        if exhibit and exhibit not in names:
            raise UserError(f"{name}: {unknown('exhibit', exhibit, names)}")
        shutil.rmtree(draft / "notebooks")
        files = sorted(filter(Path.is_file, draft.rglob("*")))
    return [destination / file.relative_to(draft) for file in files]


def run_notebook(
    name: str, source: Path, draft: Path, destination: Path | None = None, only: str = ""
) -> None:
    """Write a notebook and its exhibits into `draft`, from where they may go to `destination`."""
    notebook = jupytext.read(NOTEBOOKS / f"{name}.py")
    notebook.metadata.kernelspec = KERNEL
    for folder in (draft / "figures" / name, draft / "tables" / name):
        shutil.rmtree(folder, ignore_errors=True)  # so that no exhibit of an earlier run lingers
        folder.mkdir(parents=True)

    (folder_of_notebooks := draft / "notebooks").mkdir(exist_ok=True)

    # Sockets, since kernels that start together race for ports; under /tmp, since their paths
    # must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        config = Config()
        config.KernelManager.transport = "ipc"
        config.KernelManager.ip = f"{sockets}/kernel"
        try:
            executed = papermill.execute_notebook(
                notebook,
                None,  # since papermill would fill in any braces in a path
                _parameters(source, draft, only),
                cwd=folder_of_notebooks,
                progress_bar=False,
                config=config,
                shutdown_kernel="immediate",
                kernel_manager_class="whentoask.report.build.ThisInterpreter",
            )
        except papermill.PapermillExecutionError as error:
            raise UserError(
                f"notebooks/{name}.py failed in cell {error.exec_count}: "
                f"{error.ename}: {error.evalue}\n{error.source}"
            ) from None
    _settle(executed, _parameters(source, destination or draft, only))
    write_text(folder_of_notebooks / f"{name}.ipynb", jupytext.writes(executed, "ipynb"))


def _settle(notebook: Any, parameters: dict[str, str]) -> None:
    """Let an executed notebook run again where the user finds it, and drop what varies by run."""
    notebook.metadata.papermill = {"parameters": parameters}
    del notebook.metadata.language_info["version"]
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {"tags": cell.metadata.get("tags", [])}
        if "injected-parameters" in cell.metadata["tags"]:
            cell.source = PythonTranslator.codify(parameters)


def _parameters(source: Path, report: Path, only: str) -> dict[str, str]:
    start = os.path.relpath(source.resolve(), report.resolve() / "notebooks")
    return {"source": start, "destination": "..", "only": only}


class ThisInterpreter(AsyncKernelManager):
    """Ignores installed kernels: a user's own "python3" may be any other environment."""

    @property
    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(**get_kernel_dict())
