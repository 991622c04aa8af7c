"""The docs' tables follow from the stored results, and their links lead somewhere."""

import re
import runpy

import pytest

from whentoask.core.layout import PROJECT

TABLES = runpy.run_path(str(PROJECT / "scripts/write_tables.py"))
PAGES = [*TABLES["DOCUMENTS"], PROJECT / "config/README.md"]


@pytest.mark.parametrize("page", TABLES["DOCUMENTS"], ids=lambda page: page.name)
def test_no_table_is_stale(page):
    assert page.read_text() == TABLES["current"](page.read_text()), "Run scripts/write_tables.py"


def test_every_generated_table_is_shown_once():
    shown = [marked[2] for page in PAGES for marked in TABLES["MARKED"].finditer(page.read_text())]
    assert sorted(shown) == sorted(TABLES["TABLES"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
