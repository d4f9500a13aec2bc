"""Makes one kafka-python consumer return fetched bytes, through its private parts.

No public call returns raw batches, and building a Python object for each record costs ten times
as much as all the rest of our work. Connections, leaders, epochs, errors and positions remain
kafka-python's. The tests hold this file to the stock `poll()`.
"""

from collections.abc import Callable
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from monitor.sources.kafka.batches import AbortedTransaction, Fetch


class _RawPartitionRecords:
    """Stands in for `Fetcher.PartitionRecords`. Its one record is the whole Fetch."""

    def __init__(
        self,
        fetch_offset: int,
        partition: TopicPartition,
        records: Any,
        aborted_transactions: list[Any] | None,
        on_drain: Callable[[Any], None],
        **_unused: Any,
    ) -> None:
        self.topic_partition = partition
        self.next_fetch_offset = fetch_offset
        self.leader_epoch = -1
        self.bytes_read = records.size_in_bytes()
        self._on_drain = on_drain
        aborted = [
            AbortedTransaction(t.first_offset, t.producer_id) for t in aborted_transactions or ()
        ]
        self._fetch: Fetch | None = Fetch(records._buffer, fetch_offset, aborted)

    def __bool__(self) -> bool:
        return self._fetch is not None

    def take(self, _most: int | None = None) -> list[Fetch]:
        fetch = self._fetch
        self.drain()
        if fetch is None or fetch.next_offset == self.next_fetch_offset:
            return []
        self.next_fetch_offset, self.leader_epoch = fetch.next_offset, fetch.leader_epoch
        return [fetch]

    def drain(self) -> None:
        if self._fetch is not None:
            self._fetch = None
            self._on_drain(self)


class RawFetcher:
    """Takes over a consumer's `poll()`."""

    def __init__(self, consumer: KafkaConsumer) -> None:
        self._consumer, self._fetcher = consumer, consumer._fetcher
        self._fetcher.PartitionRecords = _RawPartitionRecords
        # No more is asked for of these. The consumer's own `pause` would also hold back what has
        # been fetched, and so keep the whole response in memory.
        self.paused: set[TopicPartition] = set()
        fetchable = self._fetcher._fetchable_partitions
        self._fetcher._fetchable_partitions = lambda: [
            p for p in fetchable() if p not in self.paused
        ]

    def poll(self, timeout_ms: int, broker_wait_ms: int) -> list[tuple[TopicPartition, Fetch]]:
        """`broker_wait_ms` is how long the broker may sit on a fetch that finds nothing."""
        self._fetcher.config["fetch_max_wait_ms"] = broker_wait_ms
        must_wait = not self._fetcher._completed_fetches  # If not, the poll asks for more itself.
        polled = self._consumer.poll(timeout_ms, max_records=1 << 30)
        if polled and must_wait:
            self._fetcher.send_fetches()  # The next bytes travel while these are decoded.
        return [(partition, fetch) for partition, fetches in polled.items() for fetch in fetches]
