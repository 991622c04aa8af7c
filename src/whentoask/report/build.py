"""The report as `whentoask report` makes it: all of it, or one study's or figure's files again."""

import multiprocessing
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

from whentoask.core.errors import UserError, unknown
from whentoask.core.files import atomic
from whentoask.report.documents import write_documents_of
from whentoask.report.notebooks import run_notebook
from whentoask.report.sections import ACROSS, Section, section_file
from whentoask.report.study_results import study_names
from whentoask.report.summary import summarise


def build_report(source: Path, destination: Path, studies: Sequence[str] = ()) -> None:
    names = study_names(source, studies)
    # The processes share the cores, and their products of matrices are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    workers = min(os.cpu_count() or 1, len(names) + 1)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        results = summarise(source, destination, names, pool.map)
        list(pool.map(run_notebook, [ACROSS, *names], repeat(source), repeat(destination)))
    write_documents_of(results, destination)


def redraw(source: Path, destination: Path, wanted: str) -> list[Path]:
    """Redraw one study or STUDY/EXHIBIT. Nothing else in the destination changes."""
    name, _, exhibit = wanted.partition("/")
    study_names(source, [] if name == ACROSS else [name])
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        run_notebook(name, source, folder, exhibit)
        section = Section.model_validate_json(section_file(folder, name).read_bytes())
        if exhibit and exhibit not in (names := [drawn.name for drawn in section.exhibits]):
            raise UserError(f"{name}: {unknown('exhibit', exhibit, names)}")
        written = []
        for file in sorted(filter(Path.is_file, folder.glob(f"*/{name}/**/*"))):
            written.append(destination / file.relative_to(folder))
            with atomic(written[-1]) as draft:
                draft.write_bytes(file.read_bytes())
    return written
