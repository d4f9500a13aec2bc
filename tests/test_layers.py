"""Imports point inward, to a core that knows nothing of Kafka, HTTP, disks or the wall clock."""

import ast

import pytest

from tests.services import ROOT

COMPUTING = {
    *("bisect", "collections", "contextlib", "dataclasses", "enum", "functools", "heapq"),
    *("itertools", "json", "math", "typing", "llvmlite", "numba", "numpy", "pydantic"),
    *("mmap", "sys"),  # For anonymous memory.
}
SETTINGS = {"monitor.config", "monitor.errors"}


def imports_of(package):
    for path in (ROOT / "monitor" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                for parts in (name.split(".") for name in names):
                    yield ".".join(parts[: 1 + (parts[0] == "monitor")])


@pytest.mark.parametrize(
    ("package", "inner"),
    [("core", {"monitor.core"}), ("evaluation", {"monitor.core", "monitor.evaluation"})],
)
def test_it_imports_nothing_that_does_input_or_output(package, inner):
    assert set(imports_of(package)) - COMPUTING - SETTINGS == inner
