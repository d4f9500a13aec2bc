"""How a task is doing, as the routes and the metrics show it."""

from dataclasses import dataclass
from typing import NamedTuple

from monitor.config.task import Stream
from monitor.config.values import format_duration
from monitor.core.task import Snapshot


class PartitionStatus(NamedTuple):
    stream: Stream
    topic: str
    partition: int
    offset: int | None  # The next to be counted.
    end: int


@dataclass(frozen=True)
class Status:
    snapshot: Snapshot
    disk_bytes: int
    skew_s: float
    is_stale: bool
    input_problem: str | None
    storage_problem: str | None
    partitions: list[PartitionStatus]

    @property
    def problem(self) -> str | None:
        limit = format_duration(self.snapshot.config.stale_after_ms)
        behind = f"the counts are over {limit} behind" if self.is_stale else None
        return self.storage_problem or self.input_problem or behind
