"""The article, its supplement and the web page. Each gets its text as data, never as markup."""

import base64
import hashlib
import json
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, cast

import jinja2
import typst

from whentoask.core.files import atomic, write_text
from whentoask.core.layout import PAPER
from whentoask.report.browsing import items_behind
from whentoask.report.content import gather
from whentoask.report.study_results import StudyResults, read_studies

TYPESET = {"paper.pdf": "main.typ", "supplement.pdf": "supplement.typ"}


def write_documents(source: Path, destination: Path) -> None:
    write_documents_of(read_studies(source), destination)


def write_documents_of(studies: Sequence[StudyResults], destination: Path) -> None:
    content = gather(studies, destination)
    # Typst reads only below one root, so the sources and the results meet in a third place.
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(shutil.copytree(PAPER, Path(temporary, "paper"), copy_function=shutil.copyfile))
        root.chmod(0o700)
        unused = shutil.ignore_patterns("*.pdf", "*.png", "column", "slide")
        shutil.copytree(destination / "figures", root / "figures", ignore=unused)
        write_text(root / "content.json", json.dumps(content))
        typeset = partial(typst.compile, root=root, ignore_system_fonts=True)
        with ThreadPoolExecutor() as pool:
            pdfs = {name: pool.submit(typeset, root / main) for name, main in TYPESET.items()}
            _write_page(content, studies, destination)
    for name, pdf in reversed(pdfs.items()):  # the paper last, since it marks the end
        with atomic(destination / name) as draft:
            draft.write_bytes(cast(bytes, pdf.result()))


def _write_page(
    content: dict[str, Any], studies: Sequence[StudyResults], destination: Path
) -> None:
    def embedded(file: str) -> str:
        return (
            "data:image/svg+xml;base64,"
            + base64.b64encode((destination / file).read_bytes()).decode()
        )

    items = {}
    for study, results in zip(content["studies"], studies, strict=True):
        cells = [cell for one in study["exhibits"] for line in one["arms"] for cell in line]
        cells += [claim["arm"] for claim in study["claims"]]
        items[study["id"]] = items_behind(results, cells)
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(PAPER), autoescape=True)
    script, style = ((PAPER / f"report.{kind}").read_text("utf-8") for kind in ("js", "css"))
    # The page's policy lets this one script run, and lets nothing be fetched.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = pages.get_template("report.html").render(
        content, embedded=embedded, items=items, script=script, style=style, digest=digest
    )
    write_text(destination / "report.html", page)
