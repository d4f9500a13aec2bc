"""What the command line asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Request:
    file: Path
    labels: Path | None = None
    config: Path | None = None
    task: str | None = None
    # By flag, such as "--score" or "--positive": what it lays over the config.
    overrides: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    no_ids: bool = False
    no_times: bool = False
    time_format: str | None = None
    labels_complete: bool = False
    chunk: int | None = None
    every_ms: int | None = None
    step: int | None = None
    target_recall: float | None = None
