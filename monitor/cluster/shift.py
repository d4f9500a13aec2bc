"""What a replica does for a task during one generation of the group."""

import queue
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka import errors as kafka_errors
from structlog.typing import FilteringBoundLogger

from monitor.cluster.held_shard import HeldShard
from monitor.cluster.leader import Leader
from monitor.cluster.membership import Term
from monitor.cluster.messages import Counted, Head, RouterHead
from monitor.cluster.pace import Pace
from monitor.cluster.router import Router
from monitor.cluster.shard import first_head
from monitor.cluster.state import LEADER, ItemKey, Lead, State
from monitor.cluster.topics import Assembler, Record, Topics, offsets_of, records_of, size_of
from monitor.cluster.wire import commit, read_until
from monitor.config.kafka import KafkaConfig
from monitor.config.task import STREAMS, TaskConfig
from monitor.core.catalog import Names, reconcile_classes
from monitor.core.events import Delivery, Layout
from monitor.core.snapshot import Snapshot
from monitor.daemon.rejections import RejectionLog
from monitor.daemon.watch import hand_over
from monitor.decode.decoder import Decoder
from monitor.errors import UserError
from monitor.sources.kafka.problems import explain_error
from monitor.sources.kafka.reader import KafkaReader

_TRIM_EVERY_S = 60.0


@dataclass
class Seat:
    """What a replica keeps from one shift to the next."""

    name: str
    config: TaskConfig
    kafka: KafkaConfig
    shards: int
    folder: Path
    now_ms: Callable[[], int]
    rejections: RejectionLog
    log: FilteringBoundLogger
    held: dict[int, HeldShard] = field(default_factory=dict)
    writer: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    commits: int = 0
    pace: Pace = field(default_factory=Pace)

    @property
    def leading_slot(self) -> int:
        """Different tasks are led from different slots, and so by different replicas."""
        return zlib.crc32(self.name.encode()) % self.shards


@dataclass
class Clients:
    admin: KafkaAdminClient
    consumer: KafkaConsumer
    producer: KafkaProducer
    topics: Topics


def catch_up(
    state: State, admin: KafkaAdminClient, consumer: KafkaConsumer, config: TaskConfig
) -> list[str]:
    """Reads the state log to its end. Returns the classes by code, or raises UserError."""
    consumer.assign([state.partition])
    consumer.seek(state.partition, state.offset)
    (end,) = offsets_of(admin, [state.partition])
    for record in read_until(consumer, state.partition, end):
        state.read(record)
    head, arrays = state.lead
    if (head.commit and head.topics != state.topics) or head.arrays != len(arrays):
        raise UserError(
            f"{state.partition.topic} has lost records, or another of the cluster's topics was "
            "replaced; start afresh under another cluster.name"
        )
    return reconcile_classes(head.ledger.names.classes, config)


class Shift:
    """Routers and the leader start from what is committed. Shards carry on where they can."""

    def __init__(self, seat: Seat, clients: Clients, state: State, term: Term) -> None:
        self._seat, self._clients, self._state, self.term = seat, clients, state, term
        self._topics, self._reading = clients.topics, {state.partition}
        self._classes = catch_up(state, clients.admin, clients.consumer, seat.config)
        self._take_shards()
        self.leader: Leader | None = None
        self._counts, self._counts_assembler = self._topics.partition("counts"), Assembler()
        self._lead = state.lead  # As last committed.
        if seat.leading_slot in term.slots:
            self.leader = Leader(seat.config, seat.shards, *state.lead)
            self._read_from(self._counts, state.lead.head.bookmark.resume)
        self._inbox: queue.SimpleQueue[Sequence[Layout | Delivery]] = queue.SimpleQueue()
        self._has_events, self._trimmed_at = False, time.monotonic()
        self._router: Router | None = None
        self.reader: KafkaReader | None = None
        # At the very first start, the leader's replica alone chooses where each input begins.
        self._is_first, self._has_routed = len(state.routers) < seat.shards, False
        if slots := range(seat.shards * bool(self.leader)) if self._is_first else term.slots:
            self._start_router(slots)

    @property
    def is_busy(self) -> bool:
        """Whether any replica has events that the leader has yet to count."""
        clock_ms = self._state.lead.head.clock_ms
        routers = self._state.routers.values()
        return self._has_events or any(head.last_event_ms > clock_ms for head in routers)

    @property
    def is_over(self) -> bool:
        """The first one ends once every input has its place, so that all may take their share."""
        return self._is_first and (self._has_routed or bool(self._state.routers))

    def read(self, until: float) -> None:
        """Takes in what Kafka has, up to that moment."""
        for held in self._seat.held.values():
            if held.events not in self._reading and held.shard:
                self._read_from(held.events, held.offset)
        while (left_s := until - time.monotonic()) > 0:
            for partition, records in self._clients.consumer.poll(1000 * left_s, 10_000).items():
                for record in records:
                    self._receive(partition, record)
        if self._router:
            self._router.follow(
                self._state.lead.head.clock_ms, self.is_busy, self._seat.pace.in_flight
            )
            for _ in range(self._inbox.qsize()):
                messages, now_ms = self._inbox.get_nowait(), self._seat.now_ms()
                self._has_events |= hand_over(messages, self._router, self._seat.rejections, now_ms)

    def commit(self) -> Snapshot | None:
        """Has each part take its turn, and commits it all. Gives the leader's snapshot, if any."""
        seat = self._seat
        seat.commits += 1
        stamp = Head(commit=f"{seat.writer}-{seat.commits}", topics=self._topics.ids)
        records, snapshot, lead = list(self._router_records(stamp)), None, self._lead
        most = seat.pace.events // max(1, len(seat.held))
        for held in seat.held.values():
            if head := held.take_turn(self._counts, seat.writer.encode(), stamp.commit, most):
                records += [*held.unsaved, *self._head_records(("shard", held.number), head, stamp)]
        if self.leader and self.leader.backlog.has_caught_up:
            routers, unfinished = self._state.routers.values(), self._counts_assembler.unfinished
            snapshot, led, arrays = self.leader.take(routers, unfinished, seat.now_ms())
            lead = Lead(led, arrays)
            records += self._state.array_records(lead.arrays, self._lead.arrays)
            records += self._head_records(LEADER, lead.head, stamp)
        if records:
            offsets = {held.events: held.resume for held in seat.held.values()}
            began_at = time.monotonic()
            commit(self._clients.producer, records, offsets, self.term)
            seat.pace.note(size_of(records), time.monotonic() - began_at)
        for held in seat.held.values():
            held.note_saved()
        self._lead, self._has_events = lead, False
        if time.monotonic() - self._trimmed_at > _TRIM_EVERY_S:
            self._trim()
        return snapshot

    def close(self) -> None:
        if self.reader:
            self.reader.stop()

    def _take_shards(self) -> None:
        seat, clients = self._seat, self._clients
        heads = {n: self._state.shard(n) or first_head(n, self._classes) for n in self.term.slots}
        kept = {}
        for number, held in seat.held.items():
            if number in heads and held.carries_on_from(heads[number]):
                kept[number] = held
            else:
                held.close()
        seat.held = kept
        for number in sorted(heads.keys() - kept.keys()):
            held = HeldShard(
                seat.kafka, seat.config, clients.admin, self._topics, heads[number], seat.folder
            )
            seat.held = seat.held | {number: held}

    def _start_router(self, slots: Iterable[int]) -> None:
        seat, state = self._seat, self._state
        heads = {slot: state.routers.get(slot, RouterHead()) for slot in slots}
        self._router = Router(seat.config, seat.shards, heads, self._names())
        self._router.follow(state.lead.head.clock_ms, self.is_busy, self._seat.pace.in_flight)
        positions = dict(
            entry for head in state.routers.values() for entry in head.ledger.positions
        )
        decoders = {stream: Decoder(seat.config, stream, self._classes) for stream in STREAMS}
        self.reader = KafkaReader(
            seat.kafka, self._router, positions, decoders, seat.now_ms, self._inbox.put, seat.log
        )

    def _names(self) -> Names:
        return self._state.lead.head.ledger.names.model_copy(update={"classes": self._classes})

    def _read_from(self, partition: TopicPartition, offset: int) -> None:
        self._reading.add(partition)
        self._clients.consumer.assign(list(self._reading))
        self._clients.consumer.seek(partition, offset)

    def _receive(self, partition: TopicPartition, record: Any) -> None:
        if partition == self._state.partition:
            self._state.read(record)
        elif self.leader and partition == self._counts:
            if counted := self._counts_assembler.message(record, Counted):
                self.leader.receive(counted)
        else:
            self._seat.held[partition.partition].receive(record)

    def _router_records(self, stamp: Head) -> Iterator[Record]:
        if not (self._router and self.reader):
            return
        messages, heads = self._router.take(self.reader.ends, self._names())
        for number, message in enumerate(messages):
            partition = self._topics.partition("events", number)
            yield from records_of(partition, self._seat.writer.encode(), message)
        for slot, head in heads.items():
            yield from self._head_records(("router", slot), head, stamp)
            self._has_routed = True

    def _head_records(self, key: ItemKey, head: Head, stamp: Head) -> Iterator[Record]:
        return self._state.head_records(key, head.model_copy(update=dict(stamp)))

    def _trim(self) -> None:
        """Deletes what no later owner will need."""
        self._trimmed_at, admin = time.monotonic(), self._clients.admin
        firsts = {self._counts: self._lead.head.bookmark.resume} if self.leader else {}
        try:
            for held in filter(lambda held: held.has_saved, self._seat.held.values()):
                # A row that has not been written for a horizon has expired.
                needed_ms = max(1, held.clock_ms - self._seat.config.horizon_ms)
                (firsts[held.rows],) = offsets_of(admin, [held.rows], needed_ms)
                firsts[held.events] = held.resume
            if firsts := {partition: first for partition, first in firsts.items() if first > 0}:
                admin.delete_records(firsts)
        except kafka_errors.KafkaError as error:
            reason = explain_error(error, self._seat.kafka)
            self._seat.log.warning("cannot trim the cluster's topics, so they grow", error=reason)
