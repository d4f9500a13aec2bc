"""The files that a browser is given, and what it may do with them."""

from functools import cache
from importlib import resources

POLICY = (
    "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
)


@cache
def static_files() -> dict[str, str]:
    folder = resources.files("monitor.page") / "static"
    return {file.name: file.read_text("utf-8") for file in folder.iterdir()}
