"""What the command line asks for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple


class Request(NamedTuple):
    file: Path
    labels: Path | None
    config: Path | None
    task: str | None
    given: Mapping[str, Any]  # What flags lay over the config, by place.
    no_ids: bool
    no_times: bool
    time_format: str | None
    labels_complete: bool
    chunk: int | None
    every_ms: int | None
    step: int | None
    target_recall: float | None
