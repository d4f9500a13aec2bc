import contextlib

import pytest
from playwright.sync_api import expect

from tests.conftest import needed
from tests.services.chromium import open_chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running in this thread."""
    with needed(), open_chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a page. A script error or a breach of policy fails it."""
    faults = []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with contextlib.ExitStack() as stack:

        def open_page(url, **options):
            page = stack.enter_context(contextlib.closing(browser.new_page(**options)))
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on("console", note)
            page.asked = []
            page.on("request", lambda request: page.asked.append(request.url))
            page.goto(url)
            return page

        yield open_page
    assert faults == []
