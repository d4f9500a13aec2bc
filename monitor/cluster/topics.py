"""A task's four internal topics: making them, and cutting messages into their records."""

import contextlib
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

from kafka import KafkaAdminClient, TopicPartition
from kafka import errors as kafka_errors
from kafka.protocol.consumer import OffsetSpec

from monitor.cluster.messages import Header, Log, Message, unpack
from monitor.config.cluster import ClusterConfig
from monitor.errors import UserError

# Under every broker's default limit.
RECORD_BYTES = 960_000
_PIECE = struct.Struct("<II")  # Its number, and how many there are.

# Nothing goes by age, or an outage could lose it. Owners delete what they have finished with.
_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED = {
    "cleanup.policy": "compact",
    "min.compaction.lag.ms": "60000",
    "min.cleanable.dirty.ratio": "0.2",
}


class Record(NamedTuple):
    partition: TopicPartition
    key: bytes
    value: bytes | memoryview | None
    timestamp_ms: int | None = None


class Topics:
    """Creates those that are missing. Raises UserError if they do not fit the config."""

    def __init__(self, admin: KafkaAdminClient, group: str, config: ClusterConfig) -> None:
        self._names: dict[Log, str] = {log: f"{group}.{log}" for log in get_args(Log)}
        sizes = {
            n: config.shards if log in ("events", "rows") else 1 for log, n in self._names.items()
        }
        found = self._describe(admin)
        state = self._names["state"]
        if (
            found and state not in found
        ):  # It is made first. Without it, the rest would count twice.
            raise UserError(f"topic {state} is gone; start afresh under another cluster.name")
        for name in sorted(sizes.keys() - found.keys(), key=lambda name: name != state):
            is_state = name == state
            settings = (_COMPACTED if is_state else _KEPT) | {
                "segment.bytes": str((16 if is_state else 128) << 20),
                "message.timestamp.type": "CreateTime",
            }
            factor = config.replication_factor or min(3, len(admin.describe_cluster()["brokers"]))
            topic = {
                "num_partitions": sizes[name],
                "replication_factor": factor,
                "configs": settings,
            }
            with contextlib.suppress(kafka_errors.TopicAlreadyExistsError):
                admin.create_topics({name: topic})
        if len(found) < len(sizes):
            admin.wait_for_topics(list(sizes))
            found = self._describe(admin)
        for name, size in sizes.items():
            if (actual := len(found[name]["partitions"])) != size:
                raise UserError(
                    f"topic {name} has {actual} partitions, and cluster.shards needs {size}; "
                    "put that back, or start afresh under another cluster.name"
                )
        self.ids = " ".join(str(found[name].get("topic_id")) for name in sizes)

    def partition(self, log: Log, number: int = 0) -> TopicPartition:
        return TopicPartition(self._names[log], number)

    def _describe(self, admin: KafkaAdminClient) -> dict[str, Any]:
        found = {}
        for topic in admin.describe_topics(list(self._names.values())):
            error = kafka_errors.for_code(topic["error_code"])
            if error is kafka_errors.NoError:
                found[topic["name"]] = topic
            elif error is not kafka_errors.UnknownTopicOrPartitionError:
                raise error({topic["name"]})
        return found


def size_of(records: Sequence[Record]) -> int:
    return sum(len(record.value or b"") for record in records)


def cut(data: bytes) -> list[memoryview]:
    whole = memoryview(data)
    return [whole[start : start + RECORD_BYTES] for start in range(0, len(data) or 1, RECORD_BYTES)]


def records_of(
    partition: TopicPartition, writer: bytes, message: bytes, timestamp_ms: int | None = None
) -> Iterator[Record]:
    pieces = cut(message)
    for number, piece in enumerate(pieces):
        yield Record(partition, _PIECE.pack(number, len(pieces)) + writer, piece, timestamp_ms)


class Assembler:
    """Puts one partition's messages together again. Different writers' records are mixed."""

    def __init__(self) -> None:
        self._begun: dict[bytes, tuple[int, list[bytes]]] = {}

    @property
    def unfinished(self) -> list[int]:
        return [offset for offset, _ in self._begun.values()]

    def add(self, record: Any) -> tuple[bytearray, int] | None:
        """The message that this record completes, and the offset at which it began."""
        (number, count), writer = _PIECE.unpack_from(record.key), record.key[_PIECE.size :]
        if number == 0:
            self._begun[writer] = record.offset, []
        if writer not in self._begun:
            return None  # Reading began after the start of this message, which is not needed.
        self._begun[writer][1].append(record.value)
        if number + 1 < count:
            return None
        offset, pieces = self._begun.pop(writer)
        return bytearray().join(pieces), offset

    def message(self, record: Any, header: type[Header]) -> Message[Header] | None:
        if (whole := self.add(record)) is None:
            return None
        text, arrays = unpack(whole[0])
        return Message(header.model_validate_json(text), arrays, whole[1], record.offset + 1)


def offsets_of(
    admin: KafkaAdminClient, partitions: Sequence[TopicPartition], spec: int = OffsetSpec.LATEST
) -> list[int]:
    """High watermarks, unless `spec` asks for the earliest offsets or those at a time."""
    found = admin.list_partition_offsets(dict.fromkeys(partitions, spec))
    return [found[partition].offset for partition in partitions]
