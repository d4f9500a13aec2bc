"""Settles when some input partitions' events arrived, and deals them out to the shards by id."""

import itertools
from collections import Counter, deque
from collections.abc import Mapping

import numpy as np

from monitor.cluster.messages import Partitions, Routed, RouterHead, pack
from monitor.config.task import STREAMS, Stream, TaskConfig
from monitor.core.catalog import Catalog, Names
from monitor.core.events import (
    FILTERED,
    Delivery,
    InputId,
    Layout,
    Position,
    concatenate,
)
from monitor.core.jit import Array
from monitor.core.join.table import NEVER
from monitor.core.merge import NO_EVENTS, Input, Release, end_dropped


def slot_of(key: InputId, shards: int) -> int:
    """Whoever has a shard also reads the input partitions of that slot."""
    return (key.partition + shards // 2 * STREAMS.index(key.stream)) % shards


class Router:
    """To its reader it stands for the whole task, whose clock is the leader's."""

    def __init__(
        self, config: TaskConfig, shards: int, heads: Mapping[int, RouterHead], names: Names
    ) -> None:
        """Routes the slots that `heads` has. `names` are the leader's."""
        self.config, self._shards = config, shards
        self._heads = {slot: head.model_copy(deep=True) for slot, head in heads.items()}
        self._inputs: dict[InputId, Input] = {}
        for head in heads.values():
            positions = dict(head.ledger.positions)
            self._inputs |= {key: Input(positions[key], ms) for key, ms in head.progress_ms}
        self._layouts: dict[Stream, Partitions] = {}
        self._in_flight: dict[InputId, deque[tuple[int, int]]] = {}  # Last arrivals, and counts.
        self._released: Counter[InputId] = Counter()
        self.catalog = Catalog(config, names.model_copy(deep=True))
        self.clock_ms, self.is_holding, self.most_held = 0, False, 0

    def owns(self, key: InputId) -> bool:
        return slot_of(key, self._shards) in self._heads

    def cleared(self, key: InputId) -> int:
        queue = self._inputs.get(key)
        return self._released[key] + (queue.unsettled if queue else 0)

    def follow(self, clock_ms: int, is_holding: bool, most_held: int) -> None:
        self.clock_ms, self.is_holding, self.most_held = clock_ms, is_holding, most_held
        for key, batches in self._in_flight.items():
            while batches and batches[0][0] <= clock_ms:
                self._released[key] += batches.popleft()[1]

    def declare(self, layout: Layout, now_ms: int) -> None:
        stream, numbers, origin = layout
        self._layouts[stream] = Partitions(origin, numbers, self.owns(InputId(stream, 0)))
        end_dropped(self._inputs, layout, now_ms)
        for key in filter(self.owns, (InputId(stream, number) for number in numbers)):
            self._inputs.setdefault(key, Input(None, self.clock_ms))

    def deliver(self, delivery: Delivery, now_ms: int) -> None:
        if delivery.block:
            self.catalog.admit(delivery.block)
        self._inputs[delivery.input].push(delivery, now_ms)

    def take(
        self, ends: Mapping[InputId, Position], names: Names
    ) -> tuple[list[bytes], dict[int, RouterHead]]:
        """A message for each shard, and the heads that go with them. Nothing until it is ready."""
        is_placed = all(queue.position or queue.chunks for queue in self._inputs.values())
        if len(self._layouts) < len(STREAMS) or not is_placed:
            return [], {}
        events = concatenate(self._release() or [NO_EVENTS])
        changed = {}
        for slot, head in self._heads.items():
            own = {k: q for k, q in self._inputs.items() if slot_of(k, self._shards) == slot}
            if own or head.progress_ms or not head.commit:
                changed[slot] = head
            head.ledger.positions = [(key, q.position) for key, q in own.items() if q.position]
            head.progress_ms = [(key, queue.progress_ms) for key, queue in own.items()]
            head.ends = [(key, ends[key]) for key in own if key in ends] or head.ends
        progress_ms = [entry for head in self._heads.values() for entry in head.progress_ms]
        used = self.catalog.names.used_by(events)
        header = Routed(names=used, layouts=self._layouts, progress_ms=progress_ms)
        self._start_from(names)
        return [pack(header, [part]) for part in self._deal(events)], changed

    def _release(self) -> list[Array]:
        released = []
        for key, queue in list(self._inputs.items()):
            head = self._heads[slot_of(key, self._shards)]
            release = Release({stream: [] for stream in STREAMS}, [])
            queue.release(NEVER, key.stream, release)
            head.ledger.account_for(release)
            head.retimed[key.stream] = head.retimed.get(key.stream, 0) + queue.retimed
            queue.retimed = 0
            for events in release.events[key.stream]:
                last_ms = int(events["arrival_ms"][-1])
                self._in_flight.setdefault(key, deque()).append((last_ms, len(events)))
                head.last_event_ms = max(head.last_event_ms, last_ms)
                released.append(events)
            if key.partition not in self._layouts[key.stream].numbers:
                del self._inputs[key]
        return released

    def _deal(self, events: Array) -> list[Array]:
        # The low word of the hash picks the bucket within a shard.
        shards = (events["key_high"] % self._shards).astype(np.uint8)
        np.putmask(shards, events["kind"] >= FILTERED, self._shards)
        events = events.take(np.argsort(shards, kind="stable"))
        edges = np.bincount(shards, minlength=self._shards).cumsum()[: self._shards].tolist()
        return [events[start:stop] for start, stop in itertools.pairwise([0, *edges])]

    def _start_from(self, names: Names) -> None:
        """Names that the cluster knows keep their place under the limits, and the rest go."""
        before, self.catalog = self.catalog.names, Catalog(self.config, names.model_copy(deep=True))
        for events in (events for queue in self._inputs.values() for events in queue.held()):
            self.catalog.adopt(before.used_by(events)).apply(events)
