"""Accounts for the rows that did not become a pair of their own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from monitor.config.task import Stream
from monitor.core.jit import Array
from monitor.sources.files.base import DataFile

EXAMPLES = 3


@dataclass
class Problem:
    problem: str
    summary: str
    rows: int = 0
    examples: list[dict[str, str]] = field(default_factory=list)


class Account:
    """Of one stream's rows."""

    def __init__(self, stream: Stream, file: DataFile) -> None:
        self.stream, self.file = stream, file
        self.rows = 0
        self.problems: dict[str, Problem] = {}

    def add(
        self,
        name: str,
        summary: str,
        rows: Array,
        detail: Callable[[int], str] = lambda _: "",
        count: int | None = None,
    ) -> None:
        """`rows` are their numbers, or only examples of `count`. `detail` takes an index in it."""
        if count := len(rows) if count is None else count:
            problem = self.problems.setdefault(name, Problem(name, summary))
            problem.rows += count
            for index, row in enumerate(rows[: EXAMPLES - len(problem.examples)].tolist()):
                problem.examples.append({"place": self.place(row), "detail": detail(index)})

    def place(self, row: int) -> str:
        return f"{self.file.unit} {row}"

    def as_json(self) -> dict[str, Any]:
        return {
            "stream": self.stream,
            "file": str(self.file.path),
            "rows": self.rows,
            "problems": [vars(problem) for problem in self.problems.values()],
        }
