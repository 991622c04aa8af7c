"""The whole report in one go, as `whentoask report` makes it."""

from pathlib import Path

from whentoask.report.documents import write_documents
from whentoask.report.notebooks import run_notebook
from whentoask.report.study_results import read_studies
from whentoask.report.summary import summarise


def build_report(source: Path, destination: Path) -> None:
    summarise(source, destination)
    for results in read_studies(source):
        run_notebook(results.study, source, destination)
    write_documents(source, destination)
