"""A replica's place in its task's consumer group, which says what slots it has."""

import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka.clients import open_consumer

_POLL_MS = 500


class Term(NamedTuple):
    """One generation of the group."""

    slots: frozenset[int]
    credentials: Any  # The broker refuses a transaction that carries stale ones.


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """This consumer reads nothing, and its thread does nothing but poll it.

    kafka-python throws away a join that ends between two polls, so there is never a pause between
    them. It can wedge when partitions are added, so this follows only a topic whose partitions
    never change. A listener that blocks raises, so these do not.
    """

    def __init__(self, config: KafkaConfig, group: str, topic: str, timeout_ms: int) -> None:
        self.term: Term | None = None  # None during a rebalance.
        self.error: Exception | None = None
        self._leaving, self._consumer = threading.Event(), KafkaConsumer
        client = open_consumer(
            config,
            group_id=group,
            session_timeout_ms=timeout_ms,
            heartbeat_interval_ms=min(1000, timeout_ms // 6),
            max_poll_interval_ms=2 * timeout_ms,
            request_timeout_ms=3 * timeout_ms,
            partition_assignment_strategy=(StickyPartitionAssignor,),
            isolation_level="read_uncommitted",
            auto_offset_reset="latest",
        )
        self._thread = threading.Thread(
            target=self._run, args=(client, topic), name="membership", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Leaving, rather than falling silent, hands the slots over at once."""
        self._leaving.set()
        self._thread.join(2)

    def on_partitions_revoked(self, _revoked: Iterable[TopicPartition]) -> None:
        self.term = None

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        slots = frozenset(partition.partition for partition in assigned)
        self.term = Term(slots, self._consumer.group_metadata())

    def _run(self, client: Any, topic: str) -> None:
        try:
            with client as self._consumer:
                self._consumer.subscribe([topic], listener=self)
                while not self._leaving.is_set():
                    self._consumer.poll(_POLL_MS)
                self._consumer.close()
        except Exception as error:
            self.error = error
        self.term = None
