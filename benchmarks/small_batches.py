"""A producer whose batches hold 1 to 10 records, as those of a busy model server do.

librdkafka sends a request for each batch, and would take minutes over a backlog. This writes
Kafka's Produce request (version 3) itself, with a batch for every partition in each.
"""

import functools
import random
import socket
import struct
import zlib
from collections import Counter, defaultdict, deque

from confluent_kafka import Consumer, TopicPartition
from crc32c import crc32c

from tests.services import eventually

MOST_RECORDS = 10
# The API and its version, a correlation id, no client id, no transaction, no acks, a timeout.
REQUEST_HEADER = struct.pack(">hhihhhi", 0, 3, 0, -1, -1, 0, 60_000)


@functools.cache
def _varint(number):
    """For numbers that are not negative."""
    rest, encoded = number << 1, bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def _sized(data):
    return _varint(len(data)) + data


def _batch(records):
    first_ms, last_ms, count = records[0][0], records[-1][0], len(records)
    checked = struct.pack(">hiqqqhii", 0, count - 1, first_ms, last_ms, -1, -1, -1, count)
    checked += b"".join(
        _sized(
            b"\0%b%b%b%b\0" % (_varint(at_ms - first_ms), _varint(n), _sized(key), _sized(value))
        )
        for n, (at_ms, key, value) in enumerate(records)
    )
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked


def _array(items):
    return struct.pack(">i", len(items)) + b"".join(items)


def _request(batches):
    by_topic = defaultdict(list)
    for (topic, partition), batch in batches.items():
        by_topic[topic.encode()].append(struct.pack(">ii", partition, len(batch)) + batch)
    topics = [struct.pack(">h", len(name)) + name + _array(of) for name, of in by_topic.items()]
    body = REQUEST_HEADER + _array(topics)
    return struct.pack(">i", len(body)) + body


class SmallBatchProducer:
    def __init__(self, topics, partitions):
        self._settings, self._partitions = topics.settings, partitions
        self._queues, self._sent, self._rng = defaultdict(deque), Counter(), random.Random(0)

    def produce(self, topic, value, key, timestamp):
        self._queues[topic, zlib.crc32(key) % self._partitions].append((timestamp, key, value))

    def flush(self, timeout_s):
        self._await_broker(timeout_s)  # A new partition refuses records until it has its leader.
        host, port = self._settings["bootstrap.servers"].split(":")
        with socket.create_connection((host, int(port))) as connection:
            while self._queues:
                connection.sendall(_request({p: self._take(p) for p in list(self._queues)}))
            self._await_broker(timeout_s)
        return 0

    def _take(self, partition):
        queue, count = self._queues[partition], self._rng.randint(1, MOST_RECORDS)
        records = [queue.popleft() for _ in range(min(count, len(queue)))]
        self._sent[partition] += len(records)
        if not queue:
            del self._queues[partition]
        return _batch(records)

    def _await_broker(self, timeout_s):
        consumer = Consumer(self._settings | {"group.id": "unused"})

        def has_all():
            return all(
                consumer.get_watermark_offsets(TopicPartition(*each))[1] == self._sent[each]
                for each in self._sent.keys() | self._queues.keys()
            )

        eventually(has_all, timeout_s)
        consumer.close()
