"""Real browsers on real pages. Needs chromium and pdftotext on the path, and for one file Firefox."""

import functools
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.pages import gallery


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    gallery.write_inputs(folder)
    return folder


@pytest.fixture(scope="session")
def written(inputs):
    """The path of the gallery's page of that name."""
    return functools.cache(lambda name: gallery.write(name, inputs))


@pytest.fixture(scope="session")
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium, written):
    """Open a page of the gallery. An error, a breach of its content policy or a request fails the test."""
    faults, pages = [], []

    def open_page(name, width=1280, **options):
        page, address = (
            chromium.new_page(viewport={"width": width, "height": 800}, **options),
            written(name).as_uri(),
        )
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults
