"""The Chromium on the PATH. As root, Debian's is installed if there is none."""

import contextlib
import os
import shutil

from playwright.sync_api import sync_playwright

from tests.services import UnavailableError, cache_lock, fetch

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@cache_lock()
def _find_chromium():
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    if os.geteuid() != 0:
        raise UnavailableError("the page's tests need chromium on the PATH")
    quietly = {"env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}}
    for command in (["update"], ["install", "--yes", "--no-install-recommends", "chromium"]):
        fetch(["apt-get", *command], "installing chromium", **quietly)
    return shutil.which("chromium")


@contextlib.contextmanager
def open_chromium():
    path = _find_chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        with contextlib.closing(browser):
            yield browser
