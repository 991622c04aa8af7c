"""paper.pdf and report.html. Both templates get their text as data, so it can never be markup."""

import base64
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jinja2
import typst

from whentoask.core.files import atomic, write_text
from whentoask.core.layout import PAPER
from whentoask.report.content import gather


def write_documents(source: Path, destination: Path, studies: Sequence[str] = ()) -> None:
    content = gather(source, destination, studies)
    # Typst reads only below one root, so the sources and the results meet in a third place.
    with tempfile.TemporaryDirectory() as temporary, atomic(destination / "paper.pdf") as draft:
        root = Path(temporary)
        for file in filter(Path.is_file, PAPER.iterdir()):
            shutil.copyfile(file, root / file.name)
        unused = shutil.ignore_patterns("*.pdf", "*.png", "column", "slide")
        shutil.copytree(destination / "figures", root / "figures", ignore=unused)
        write_text(root / "content.json", json.dumps(content))
        typst.compile(root / "main.typ", draft, root=root, ignore_system_fonts=True)

    def embedded(file: str) -> str:
        return (
            "data:image/svg+xml;base64,"
            + base64.b64encode((destination / file).read_bytes()).decode()
        )

    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(PAPER), autoescape=True)
    page = pages.get_template("report.html").render(content, embedded=embedded)
    write_text(destination / "report.html", page)
