"""A shard in a replica's hands: restoring it from Kafka, and what it has yet to commit."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, TopicPartition

from monitor.cluster.messages import Routed, ShardHead, unpack_rows
from monitor.cluster.shard import Shard
from monitor.cluster.topics import Assembler, Record, Topics, offsets_of, records_of
from monitor.cluster.wire import in_background, open_reader, read_until
from monitor.config.kafka import KafkaConfig
from monitor.config.task import TaskConfig
from monitor.core.join.join import RowChanges
from monitor.errors import UserError
from monitor.store.paging import FileMemory

_RESTORING = threading.Semaphore(2)  # Each has its fetches in memory.


class HeldShard:
    """It outlives a rebalance or a failed commit, as long as nobody else has written its head."""

    def __init__(
        self,
        kafka: KafkaConfig,
        config: TaskConfig,
        admin: KafkaAdminClient,
        topics: Topics,
        head: ShardHead,
        folder: Path,
    ) -> None:
        self.number = head.counted.shard
        self.events, self.rows = (topics.partition(log, self.number) for log in ("events", "rows"))
        self._note(head, head.commit)
        self.offset, self._assembler = self.resume, Assembler()  # Of the next record of `events`.
        self.unsaved: list[Record] = []
        self.has_saved = False  # Until then, its rows may be older than today's horizon.
        self._attempt: tuple[ShardHead, str] | None = None  # Their head, and which commit tried.
        self._is_closed = False
        (end,) = offsets_of(admin, [self.rows]) if head.commit else (0,)
        self._opening = in_background(lambda: self._restore(kafka, config, head, end, folder))

    @property
    def shard(self) -> Shard | None:
        """None while it is being restored. Raises what that raised."""
        return self._opening.result() if self._opening.done() else None

    @property
    def has_failed(self) -> bool:
        return self._opening.done() and self._opening.exception() is not None

    @property
    def ids_held(self) -> int | None:
        """As last committed. None until it is open. Any thread may ask."""
        return self._ids_held if self._opening.done() and not self.has_failed else None

    def carries_on_from(self, head: ShardHead) -> bool:
        """A commit that seemed to fail may have gone through."""
        if self._attempt and self._attempt[1] == head.commit:
            self.note_saved()
        return head.commit == self._commit and not self.has_failed

    def receive(self, record: Any) -> None:
        assert self.shard
        if routed := self._assembler.message(record, Routed):
            self.shard.receive(routed)
        self.offset = record.offset + 1

    def take_turn(
        self, counts: TopicPartition, writer: bytes, commit: str, most: int
    ) -> ShardHead | None:
        """Fills `unsaved`, unless it is still full, and returns the head that goes with it."""
        if self._attempt:
            head = self._attempt[0]
        elif self.shard and self.shard.backlog.has_caught_up:
            message, rows, head = self.shard.take(self._assembler.unfinished, most)
            self.unsaved = list(records_of(counts, writer, message))
            self.unsaved += records_of(self.rows, writer, rows, head.released_ms) if rows else ()
        else:
            return None
        self._attempt = head, commit
        return head

    def note_saved(self) -> None:
        if self._attempt:
            self._note(*self._attempt)
            self.unsaved, self._attempt, self.has_saved = [], None, True

    def _note(self, head: ShardHead, commit: str) -> None:
        self._commit, self.resume = commit, head.bookmark.resume
        self.clock_ms, self._ids_held = head.counted.clock_ms, head.counted.ids_held

    def close(self) -> None:
        self._is_closed = True
        if not self.has_failed and self.shard:
            self.shard.join.close()

    def _restore(
        self, kafka: KafkaConfig, config: TaskConfig, head: ShardHead, end: int, folder: Path
    ) -> Shard:
        with _RESTORING:
            memory = FileMemory(folder) if config.ids_on_disk else None
            shard = Shard(config, head, self._read_rows(kafka, end) if end else (), memory)
        if shard.join.rows_held != head.counted.ids_held:
            raise UserError(
                f"partition {self.number} of {self.rows.topic} gives {shard.join.rows_held:,} ids, "
                f"and {head.counted.ids_held:,} were committed; "
                "start afresh under another cluster.name"
            )
        return shard

    def _read_rows(self, kafka: KafkaConfig, end: int) -> Iterator[RowChanges]:
        assembler = Assembler()
        with open_reader(kafka) as consumer:
            consumer.assign([self.rows])
            consumer.seek_to_beginning()
            for record in read_until(consumer, self.rows, end):
                if self._is_closed or record.offset >= end:
                    return
                if message := assembler.add(record):
                    yield unpack_rows(message[0])
