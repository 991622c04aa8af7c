"""The report as `whentoask report` makes it: all of it, or one study's or figure's files again."""

import multiprocessing
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from whentoask.core.errors import UserError, unknown
from whentoask.report.documents import write_documents_of
from whentoask.report.folder import report_in
from whentoask.report.notebooks import run_notebook
from whentoask.report.sections import ACROSS, Section, section_file
from whentoask.report.study_results import study_names
from whentoask.report.summary import summarise


def build_report(
    source: Path, destination: Path, studies: Sequence[str] = (), force: bool = False
) -> None:
    names = study_names(source, studies)
    # The processes share the cores, and their products of matrices are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    workers = min(os.cpu_count() or 1, len(names) + 1)
    with report_in(destination, source, force).staging() as draft:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            results = summarise(source, draft, names, pool.map)
            run = partial(run_notebook, source=source, draft=draft, destination=destination)
            list(pool.map(run, [ACROSS, *names]))
        write_documents_of(results, draft)


def redraw(source: Path, destination: Path, wanted: str, force: bool = False) -> list[Path]:
    """Redraw one study or STUDY/EXHIBIT. Nothing else in the destination changes."""
    name, _, exhibit = wanted.partition("/")
    study_names(source, [] if name == ACROSS else [name])
    with report_in(destination, source, force).staging(whole=False) as draft:
        run_notebook(name, source, draft, destination, exhibit)
        section = Section.model_validate_json(section_file(draft, name).read_bytes())
        if exhibit and exhibit not in (names := [drawn.name for drawn in section.exhibits]):
            raise UserError(f"{name}: {unknown('exhibit', exhibit, names)}")
        shutil.rmtree(draft / "notebooks")
        files = sorted(filter(Path.is_file, draft.rglob("*")))
    return [destination / file.relative_to(draft) for file in files]
