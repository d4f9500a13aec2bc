"""How a task is doing, as the routes and the metrics show it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from monitor.config.task import Stream
from monitor.config.values import format_duration
from monitor.core.events import InputId, Position
from monitor.core.snapshot import Snapshot


class PartitionStatus(NamedTuple):
    stream: Stream
    topic: str
    partition: int
    offset: int | None  # The next to be counted.
    end: int


def partition_statuses(
    snapshot: Snapshot, ends: Mapping[InputId, Position]
) -> list[PartitionStatus]:
    saved, statuses = dict(snapshot.ledger.positions), []
    for key, end in ends.items():
        offset = saved[key].offset if key in saved and saved[key].origin == end.origin else None
        topic = snapshot.config.topics[key.stream]
        statuses.append(PartitionStatus(key.stream, topic, key.partition, offset, end.offset))
    return statuses


class Share(NamedTuple):
    """What one replica of a cluster does for a task."""

    is_leader: bool
    shards: int
    ids_held: int


@dataclass(frozen=True)
class Status:
    snapshot: Snapshot
    disk_bytes: int
    skew_s: float
    is_stale: bool
    input_problem: str | None
    storage_problem: str | None
    partitions: list[PartitionStatus]
    share: Share | None = None  # Unless it leads, its snapshot has nothing but the clock.

    @property
    def problem(self) -> str | None:
        limit = format_duration(self.snapshot.config.stale_after_ms)
        behind = f"the counts are over {limit} behind" if self.is_stale else None
        return self.storage_problem or self.input_problem or behind
