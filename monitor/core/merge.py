"""Holds each partition's events until the clock passes them, and releases them in order.

Fetches are bounded in bytes, so on a backlog one topic runs far ahead of the other. Releasing by
arrival gives the join the order that it would have seen live.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.config.task import STREAMS, Stream
from monitor.core.arrival import UNKNOWN, stamp_arrivals
from monitor.core.events import (
    EVENT,
    PUSHED,
    PUSHED_ORIGIN,
    Delivery,
    Gap,
    InputId,
    Layout,
    Position,
    by_arrival,
    concatenate,
)
from monitor.core.jit import Array
from monitor.core.join.table import NEVER

NO_EVENTS: Array = np.empty(0, EVENT)
_STRIDE = 256  # One event in so many is looked at, to tell when a number of them have arrived.


@dataclass
class Chunk:
    """Events of one partition, in order of arrival."""

    events: Array
    end: Position
    gaps: tuple[Gap, ...] = ()
    resumed_ms: int = UNKNOWN  # When the input took up again after the gaps.


class Release(NamedTuple):
    events: dict[Stream, list[Array]]
    # Counted here, and not on delivery, so that they are saved with the position that passes them.
    gaps: list[tuple[Stream, Gap, int]]

    def in_order(self) -> Array:
        parts = [part for stream in STREAMS for part in self.events[stream]]
        if len(parts) < 2:
            return parts[0] if parts else NO_EVENTS
        return by_arrival(concatenate(parts))


class Input:
    """One partition's queue."""

    def __init__(self, position: Position | None, progress_ms: int) -> None:
        self.position = position  # Of the first record that has not been released.
        self.progress_ms = progress_ms  # Nothing still to come will arrive before this.
        self.chunks: deque[Chunk] = deque()
        self.released = 0
        self.retimed = 0  # Events whose arrival is not their record's timestamp.
        self._unsettled = Chunk(NO_EVENTS, position or Position("", 0))  # Needs later records.

    @property
    def next_offset(self) -> int:
        """The offset after all that has been delivered."""
        return self._unsettled.end.offset

    @property
    def unsettled(self) -> int:
        return len(self._unsettled.events)

    def hold(self, events: Array) -> None:
        """Takes back events that `held` gave before a restart."""
        self._unsettled.end = self._unsettled.end._replace(offset=int(events["offset"][-1]) + 1)
        self.chunks.append(Chunk(events, self._unsettled.end))
        self.progress_ms = int(events["arrival_ms"][-1])

    def push(self, delivery: Delivery, now_ms: int) -> None:
        if delivery.gap:
            self.settle(now_ms, at_end=True)
            self._unsettled.gaps += (delivery.gap,)
        if delivery.block:
            parts = [self._unsettled.events, delivery.block.events]
            self._unsettled.events = concatenate(parts if len(parts[0]) else parts[1:])
        self._unsettled.end = delivery.position
        self.settle(now_ms, delivery.caught_up_ms is not None, delivery.caught_up_ms or UNKNOWN)

    def settle(self, now_ms: int, at_end: bool, caught_up_ms: int = UNKNOWN) -> None:
        chunk = self._unsettled
        settled, strays = stamp_arrivals(chunk.events, self.progress_ms, now_ms, at_end)
        self.retimed += strays
        chunk.events, rest = chunk.events[:settled], chunk.events[settled:]
        if settled:
            self.progress_ms = int(chunk.events["arrival_ms"][-1])
        self.progress_ms = max(self.progress_ms, caught_up_ms)
        if not (settled or caught_up_ms) and (chunk.gaps or not chunk.end.origin):
            chunk.events = rest  # A gap is not over until something is known of what follows it.
            return
        self._unsettled = Chunk(rest, chunk.end)
        chunk.resumed_ms = int(chunk.events["arrival_ms"][0]) if settled else self.progress_ms
        if len(rest):
            chunk.end = Position(chunk.end.origin, int(rest["offset"][0]))
        if not (settled or chunk.gaps) and self.chunks and self.chunks[-1].end == chunk.end:
            return  # An idle partition behind a stalled clock must not pile these up.
        self.chunks.append(chunk)

    def release(self, clock_ms: int, stream: Stream, into: Release) -> None:
        while self.chunks:
            chunk = self.chunks[0]
            into.gaps.extend((stream, gap, chunk.resumed_ms) for gap in chunk.gaps)
            chunk.gaps = ()
            due = _count_until(chunk.events, clock_ms)
            if due:
                into.events[stream].append(chunk.events[:due])
                self.released += due
            if due < len(chunk.events):
                chunk.events = chunk.events[due:]
                self.position = Position(chunk.end.origin, int(chunk.events["offset"][0]))
                return
            self.position = chunk.end
            self.chunks.popleft()

    def held(self) -> Iterator[Array]:
        yield from (chunk.events for chunk in self.chunks if len(chunk.events))
        if len(self._unsettled.events):
            yield self._unsettled.events


def _count_until(events: Array, clock_ms: int) -> int:
    arrivals = events["arrival_ms"]
    if not len(events) or arrivals[-1] <= clock_ms:
        return len(events)
    return 0 if arrivals[0] > clock_ms else int(np.searchsorted(arrivals, clock_ms, side="right"))


def end_dropped(inputs: dict[InputId, Input], layout: Layout, now_ms: int) -> None:
    """No more will come from a partition that its stream no longer has."""
    for key, queue in inputs.items():
        if key.stream == layout.stream and key.partition not in layout.partitions:
            queue.settle(now_ms, at_end=True)


class Merge:
    def __init__(self, clock_ms: int, positions: dict[InputId, Position]) -> None:
        self.clock_ms, self.has_more = clock_ms, False
        self.inputs = {key: Input(position, clock_ms) for key, position in positions.items()}
        self._partitions: dict[Stream, frozenset[int]] = {}

    def declare(self, layout: Layout, now_ms: int) -> None:
        self._partitions[layout.stream] = layout.partitions
        end_dropped(self.inputs, layout, now_ms)
        for partition in layout.partitions:
            key = InputId(layout.stream, partition)
            start = Position(PUSHED_ORIGIN, 0) if partition == PUSHED else None
            queue = self.inputs.setdefault(key, Input(start, self.clock_ms))
            queue.progress_ms = max(queue.progress_ms, self.clock_ms)

    def release(self, most: int = NEVER) -> Release:
        """Moves the clock to the least progress, and returns all that it has passed.

        It stops short after roughly `most` events, and then sets `has_more`.
        """
        release = Release({stream: [] for stream in STREAMS}, [])
        if len(self._partitions) < len(STREAMS):
            return release
        progress_ms = min(
            self.inputs[InputId(stream, partition)].progress_ms
            for stream, partitions in self._partitions.items()
            for partition in partitions
        )
        self.clock_ms = min(progress_ms, self._arrival_after(most))
        self.has_more = self.clock_ms < progress_ms
        if self.clock_ms == UNKNOWN:
            return release
        for key in sorted(self.inputs):
            queue = self.inputs[key]
            queue.release(self.clock_ms, key.stream, release)
            if key.partition not in self._partitions[key.stream] and not queue.chunks:
                queue.position = None
        return release

    def _arrival_after(self, events: int) -> int:
        chunks = [chunk.events for queue in self.inputs.values() for chunk in queue.chunks]
        if sum(map(len, chunks)) < 2 * events:
            return NEVER
        samples = [chunk["arrival_ms"][_STRIDE::_STRIDE] for chunk in chunks]
        later_ms = np.sort(np.concatenate(samples))[events // _STRIDE :]
        return int(later_ms.min(initial=NEVER))

    @property
    def is_holding(self) -> bool:
        return any(True for queue in self.inputs.values() for _ in queue.held())

    @property
    def positions(self) -> dict[InputId, Position]:
        return {key: queue.position for key, queue in self.inputs.items() if queue.position}
