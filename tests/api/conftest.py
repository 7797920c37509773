import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


# Playwright's event loop holds the thread for as long as this lasts, so it ends with the module.
@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if not found:
        required = os.environ.get("SLACKWATER_REQUIRE_BROWSER") == "1"
        (pytest.fail if required else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if it raises, complains or loads another."""
    tab, troubles = browser.new_page(offline=True), []
    tab.on("pageerror", troubles.append)
    tab.on("console", troubles.append)
    tab.on("request", lambda asked: asked.is_navigation_request() or troubles.append(asked))

    def open_file(path):
        tab.goto(path.as_uri())
        return tab

    yield open_file
    tab.close()
    assert not troubles
