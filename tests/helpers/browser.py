"""report.html in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def opened(file, width=1200):
    """Yield the page. It must ask for nothing but itself, and raise no error or dialog."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    requests, problems = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        for event in ("pageerror", "dialog", "console"):
            page.on(event, lambda problem: problems.append(problem))
        page.goto(file.as_uri())
        yield page
        browser.close()
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
    assert not problems
