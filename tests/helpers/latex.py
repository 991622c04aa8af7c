"""Compile generated LaTeX as a user's document would."""

import re
import shutil
import subprocess

import pytest
from pypdf import PdfReader

PREAMBLE = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"


def compiled(folder, files, body=""):
    """The text of a document that inputs these files, and the log."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex: see .ci/run for Debian's packages")
    inputs = "".join(rf"\input{{{file}}}\clearpage" + "\n" for file in files)
    (folder / "test.tex").write_text(f"{PREAMBLE}\n{inputs}{body}\n\\end{{document}}\n")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "test"]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert ended.returncode == 0, ended.stdout[-2000:]
    return text_of(folder / "test.pdf"), ended.stdout


def text_of(pdf):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(pdf).pages).split())


def empty_findings(article):
    """The headings of findings, which are all questions, that another heading follows at once."""
    return re.findall(
        r"\b\d\.\d [^.?]+\?(?= \d\.\d [^.?]+\?| \d (?:What to use|Limits))", text_of(article)
    )
