"""paper.pdf and report.html. Both templates get their text as data, so it can never be markup."""

import base64
import json
import shutil
import tempfile
from pathlib import Path

import jinja2
import typst

from whentoask.files import atomic, write_text
from whentoask.layout import PAPER
from whentoask.report.content import gather


def write_documents(source: Path, destination: Path) -> None:
    content = gather(source, destination)
    # Typst reads only below one root, so the sources and the results meet in a third place.
    with tempfile.TemporaryDirectory() as temporary, atomic(destination / "paper.pdf") as draft:
        root = Path(temporary)
        shutil.copytree(PAPER, root, dirs_exist_ok=True)
        shutil.copytree(destination / "figures", root / "figures")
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
