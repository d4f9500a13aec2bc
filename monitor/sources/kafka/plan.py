"""Works out where to read each partition from, and what has been lost since the last read."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from kafka import KafkaAdminClient, TopicPartition
from kafka import errors as kafka_errors
from kafka.protocol.consumer import OffsetSpec

from monitor.config.task import Stream
from monitor.core.arrival import EARLIEST_MS
from monitor.core.events import PUSHED, Delivery, Gap, GapCause, InputId, Position


class InputError(Exception):
    """An input cannot be read until someone acts. The message says how."""


class Topic(NamedTuple):
    name: str
    topic_id: str
    partitions: frozenset[int]


def describe_topics(admin: KafkaAdminClient, names: Mapping[Stream, str]) -> dict[Stream, Topic]:
    found = {topic["name"]: topic for topic in admin.describe_topics(sorted(set(names.values())))}
    topics = {}
    for stream, name in names.items():
        error = kafka_errors.for_code(found[name]["error_code"])
        if error is kafka_errors.UnknownTopicOrPartitionError:
            raise InputError(f'topic "{name}" does not exist; create it, or mend {stream}.topic')
        if error is not kafka_errors.NoError:
            raise error({name})
        partitions = frozenset(each["partition_index"] for each in found[name]["partitions"])
        topics[stream] = Topic(name, str(found[name].get("topic_id")), partitions)
    return topics


class Logs:
    """A task's partitions on one cluster, as far as they are this replica's to read."""

    def __init__(
        self,
        admin: KafkaAdminClient,
        names: Mapping[Stream, str],
        owns: Callable[[InputId], bool] = lambda _: True,
    ) -> None:
        self._admin = admin
        self.cluster_id: str = admin.describe_cluster()["cluster_id"]
        self.topics = describe_topics(admin, names)
        self.partitions = {
            InputId(stream, number): TopicPartition(topic.name, number)
            for stream, topic in self.topics.items()
            for number in sorted(topic.partitions)
            if owns(InputId(stream, number))
        }

    def origin(self, stream: Stream) -> str:
        """Offsets mean something only within one incarnation of a topic."""
        return f"{self.cluster_id}/{self.topics[stream].name}/{self.topics[stream].topic_id}"

    def have_changed(self) -> bool:
        names = {stream: topic.name for stream, topic in self.topics.items()}
        return describe_topics(self._admin, names) != self.topics

    def ends(self) -> dict[InputId, int]:
        """High watermarks. They count open transactions, so that those read as lag."""
        return self.offsets(self.partitions, OffsetSpec.LATEST)

    def offsets(self, keys: Iterable[InputId], spec: int) -> dict[InputId, int]:
        wanted = {key: self.partitions[key] for key in keys}
        found = self._admin.list_partition_offsets(dict.fromkeys(wanted.values(), spec))
        return {key: found[partition].offset for key, partition in wanted.items()}


def plan_starts(
    logs: Logs,
    positions: Mapping[InputId, Position],
    truncated: set[TopicPartition],
    expected_cluster: str | None,
    needed_from_ms: int,
    is_first_start: bool,
) -> list[Delivery]:
    """A delivery with no events for each partition, giving its position and any gap before it.

    Where a saved offset is missing or void, reading starts at `needed_from_ms`: anything older is
    of no use on a first start, and behind the clock on a later one.
    """
    origins = {(key.stream, p.origin) for key, p in positions.items() if key.partition != PUSHED}
    _check_cluster(
        logs.cluster_id, {_cluster_of(origin) for _, origin in origins}, expected_cluster
    )
    streams = {stream for stream, _ in origins}
    ends = logs.ends()
    firsts = logs.offsets(logs.partitions, OffsetSpec.EARLIEST)
    starts: dict[InputId, tuple[int, Gap | None]] = {}
    by_time: dict[InputId, GapCause | None] = {}
    for key, partition in logs.partitions.items():
        origin = logs.origin(key.stream)
        is_added = (key.stream, origin) in origins
        saved = positions.get(key, Position(origin, 0) if is_added else None)
        if saved is None:
            by_time[key] = None if is_first_start or key.stream in streams else "topic_added"
        elif saved.origin != origin:
            is_same_cluster = _cluster_of(saved.origin) == logs.cluster_id
            by_time[key] = "topic_replaced" if is_same_cluster else "cluster_replaced"
        elif saved.offset > ends[key] or partition in truncated:
            by_time[key] = "log_truncated"
        elif saved.offset < firsts[key]:
            starts[key] = firsts[key], Gap("retention", firsts[key] - saved.offset)
        else:
            starts[key] = saved.offset, None
    datable = logs.offsets(by_time, EARLIEST_MS)
    for key, found in logs.offsets(by_time, max(EARLIEST_MS, needed_from_ms)).items():
        if found < 0:  # All is older, unless no timestamp can be believed at all.
            found = firsts[key] if datable[key] < 0 else ends[key]
        offset, cause = max(firsts[key], found), by_time[key]
        if cause == "topic_added":
            gap = Gap(cause, offset - firsts[key]) if offset > firsts[key] else None
        else:
            gap = Gap(cause) if cause or offset == firsts[key] > 0 else None
        starts[key] = offset, gap
    return [
        Delivery(key, Position(logs.origin(key.stream), offset), gap=gap)
        for key, (offset, gap) in starts.items()
    ]


def _cluster_of(origin: str) -> str:
    return origin.rsplit("/", 2)[0]


def _check_cluster(actual: str, stored: set[str], expected: str | None) -> None:
    if expected is not None and actual != expected:
        raise InputError(
            f"the brokers belong to cluster {actual}, and kafka.cluster_id is {expected}; "
            "mend that or kafka.bootstrap_servers"
        )
    if expected is None and (others := stored - {actual}):
        raise InputError(
            f"the brokers belong to cluster {actual}, and the state was built from cluster "
            f"{min(others)}; mend kafka.bootstrap_servers, or set kafka.cluster_id to {actual} "
            "if the move is intended"
        )
