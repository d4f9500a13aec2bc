"""A replica's clients for the internal topics."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka import errors as kafka_errors

from monitor.cluster.membership import Term
from monitor.cluster.topics import RECORD_BYTES, Record
from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka.clients import open_consumer, open_producer

Result = TypeVar("Result")

_STUCK_S = 90.0
_COMMIT_WITHIN_S = 30.0


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a daemon thread, as kafka-python's calls cannot be interrupted."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="cluster-io", daemon=True).start()
    return future


def open_reader(config: KafkaConfig) -> contextlib.AbstractContextManager[KafkaConsumer]:
    return open_consumer(
        config, max_partition_fetch_bytes=8 << 20, fetch_max_bytes=32 << 20, fetch_max_wait_ms=200
    )


def read_until(consumer: KafkaConsumer, partition: TopicPartition, end: int) -> Iterator[Any]:
    """Given the high watermark, this waits for every transaction that has written before it."""
    position, moved_at = consumer.position(partition, 10_000), time.monotonic()
    while position is None or position < end:
        yield from consumer.poll(100).get(partition, ())
        before, position = position, consumer.position(partition, 10_000)
        if position != before:
            moved_at = time.monotonic()
        elif time.monotonic() - moved_at > _STUCK_S:
            raise kafka_errors.KafkaTimeoutError(f"{partition.topic} does not move")


@contextlib.contextmanager
def open_writer(config: KafkaConfig, name: str, timeout_ms: int) -> Iterator[KafkaProducer]:
    """Aborts any transaction that an earlier writer of this name left open."""
    with open_producer(
        config,
        transactional_id=name,
        transaction_timeout_ms=timeout_ms,
        batch_size=RECORD_BYTES,
        max_request_size=16 << 20,
        linger_ms=1000,  # Each transaction is flushed.
        retry_backoff_ms=10,
        metrics_enabled=False,
    ) as producer:
        producer.init_transactions()
        yield producer


def commit(
    producer: KafkaProducer,
    records: Sequence[Record],
    offsets: Mapping[TopicPartition, int],
    term: Term,
) -> None:
    """All or nothing, and nothing if the group has moved on from `term`.

    Every record is in its log before the broker checks the term. So an owner in a later term, who
    reads up to the high watermark, cannot miss a transaction that passed.
    """

    def transact() -> None:
        producer.begin_transaction()
        sent = [
            producer.send(partition.topic, value, key, None, partition.partition, timestamp_ms)
            for partition, key, value, timestamp_ms in records
        ]
        producer.flush()
        for future in sent:
            future.get()
        positions = {partition: OffsetAndMetadata(at, "", -1) for partition, at in offsets.items()}
        producer.send_offsets_to_transaction(positions, term.credentials)
        producer.commit_transaction()

    try:
        in_background(transact).result(_COMMIT_WITHIN_S)
    except TimeoutError:
        raise kafka_errors.KafkaTimeoutError("a transaction did not end") from None
