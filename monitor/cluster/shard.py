"""Joins the events of one share of the ids."""

from collections.abc import Iterable

import numpy as np

from monitor.cluster.backlog import Backlog
from monitor.cluster.messages import Counted, Message, Routed, ShardHead, pack
from monitor.config.task import STREAMS, TaskConfig
from monitor.core.alerts.feeds import arrivals_of
from monitor.core.arrival import UNKNOWN
from monitor.core.catalog import Catalog, keep_values
from monitor.core.events import EVENT, InputId, by_arrival, concatenate, predictions_in
from monitor.core.jit import Array
from monitor.core.join.growing import Memory
from monitor.core.join.join import RowChanges
from monitor.core.join.joiner import Joiner
from monitor.core.join.table import CHANGE_KINDS, OUTPUT_LIMIT
from monitor.core.merge import NO_EVENTS, Release
from monitor.core.retirement import VALUE_SWEEPS_PER_HORIZON, series_in, values_in

# So many events arrived at about this time. It is all that the feed alerts need.
BEAT = np.dtype([("counted_ms", "i8"), ("events", "i8")])
_BEAT_MS = 128


def _beats(arrivals_ms: Array) -> Array:
    times_ms = arrivals_ms - arrivals_ms % _BEAT_MS
    starts = np.flatnonzero(np.diff(times_ms, prepend=-1))
    beats = np.empty(len(starts), BEAT)
    beats["counted_ms"], beats["events"] = times_ms[starts], np.diff(starts, append=len(times_ms))
    return beats


class Shard:
    def __init__(
        self, config: TaskConfig, head: ShardHead, rows: Iterable[RowChanges], memory: Memory | None
    ) -> None:
        self._config, self._head = config, head.model_copy(deep=True)
        self._counted, self._ledger = self._head.counted, self._head.counted.ledger
        self._catalog = Catalog(config, self._ledger.names)
        self._joiner = Joiner(config, self._catalog, self._ledger, rows, memory)
        self._progress_ms = dict(head.progress_ms)
        self._values_swept_ms = self._counted.clock_ms
        self.join = self._joiner.join
        self.backlog = Backlog([EVENT], "arrival_ms", head.bookmark, head.released_ms)

    def receive(self, message: Message[Routed]) -> None:
        header, layouts = message.header, self._head.layouts
        translation = self._catalog.adopt(header.names)
        translation.apply(*self.backlog.hold(message))
        for stream, told in header.layouts.items():
            if stream in layouts and layouts[stream].origin == told.origin:
                layouts[stream] = told._replace(numbers=told.numbers | layouts[stream].numbers)
            elif told.is_final:
                layouts[stream] = told
        for key, progress_ms in header.progress_ms:
            self._progress_ms[key] = max(progress_ms, self._progress_ms.get(key, UNKNOWN))

    def take(self, unfinished: Iterable[int], most: int) -> tuple[bytes, bytes | None, ShardHead]:
        """Counts what the clock has passed. Returns its message, its changed rows and its head.

        `unfinished` are the offsets of messages of which only a part has been read. It takes
        about `most` events, so that the transaction can be written in time.
        """
        counted, join = self._counted, self.join
        self._free_names()
        before_ms, head = self._head.released_ms, self._head
        if join.is_swept:
            head.released_ms = max(before_ms, self.backlog.time_of(most, self._least_progress()))
        (events,) = self.backlog.release(head.released_ms)
        # A new partition's first events may come after the clock has passed them.
        events["arrival_ms"] = events["arrival_ms"].clip(min=before_ms)
        events = by_arrival(events)
        self._ledger.account_for(Release({"predictions": [events][: len(events)]}, []))
        deltas: list[list[Array]] = [[] for _ in CHANGE_KINDS]
        for batch in join.apply(events, head.released_ms, 1 + most // OUTPUT_LIMIT):
            for parts, part in zip(deltas, batch, strict=True):
                parts.append(part.view(np.uint8).copy())
        counted.clock_ms = head.released_ms if join.is_swept else counted.clock_ms
        self._joiner.note_outcomes()
        self._ledger.note_names(self._catalog.names, join.series)
        counted.ids_held, counted.memory_bytes = join.rows_held, join.memory_bytes
        self._head.bookmark = self.backlog.bookmark(*unfinished)
        self._head.progress_ms = list(self._progress_ms.items())
        changes = join.take_changes()
        rows = pack(None, changes) if len(changes.slots) or len(changes.freed) else None
        arrays = [concatenate(parts or [NO_EVENTS]) for parts in deltas]
        return pack(counted, [*arrays, *map(_beats, arrivals_of(events))]), rows, head

    def _least_progress(self) -> int:
        layouts = self._head.layouts
        if len(layouts) < len(STREAMS):
            return UNKNOWN
        inputs = (InputId(s, number) for s, layout in layouts.items() for number in layout.numbers)
        return min(self._progress_ms.get(key, UNKNOWN) for key in inputs)

    def _free_names(self) -> None:
        """Only ahead of a count, so that the leader has heard of each name that goes."""
        names, stats, clock_ms = self._catalog.names, self.join.series, self._counted.clock_ms
        if unused := {code for code in names.series if not stats[code]["rows"]}:
            for code in unused - series_in(predictions_in(*self.backlog.held)):
                self._catalog.forget(code)
                stats[code] = 0
        if clock_ms - self._values_swept_ms > self._config.horizon_ms // VALUE_SWEEPS_PER_HORIZON:
            self._values_swept_ms, queued = clock_ms, predictions_in(*self.backlog.held)
            for path, field in names.segments.items():
                keep_values(field, self._joiner.values_held(path) | values_in(queued, field.slot))


def first_head(number: int, classes: list[str]) -> ShardHead:
    head = ShardHead(counted=Counted(shard=number))
    head.counted.ledger.names.classes = classes
    return head
