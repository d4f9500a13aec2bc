"""One task's engine: deliveries go in; snapshots and checkpoints come out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from monitor.config.task import STREAMS, Stream, TaskConfig, Window
from monitor.core.arrival import UNKNOWN
from monitor.core.catalog import Catalog, Series
from monitor.core.counts import KEYS, VALUE_BITS, split_cell, split_group
from monitor.core.events import (
    EVENT,
    FILTERED,
    INVALID,
    PREDICTION,
    PUSHED,
    PUSHED_ORIGIN,
    Block,
    Cause,
    Delivery,
    InputId,
    Layout,
    Position,
)
from monitor.core.floors import Floors, Transition
from monitor.core.growing import AnonymousMemory, Memory
from monitor.core.jit import Array
from monitor.core.join import Join, RowChanges
from monitor.core.ledger import Ledger, add_to
from monitor.core.merge import Merge, Release
from monitor.core.pairing import OUTCOMES
from monitor.core.view import WindowView
from monitor.core.windows import CellDeltas, SlidingWindow

ArrayKey = tuple[str, str, int]  # Kind, owner and number.


@dataclass(frozen=True)
class Checkpoint:
    """A task's state. Each array stays the same object for as long as it is unchanged."""

    clock_ms: int = UNKNOWN
    ledger: Ledger = field(default_factory=Ledger)
    # Window buckets, and pushed events that await the clock.
    arrays: Mapping[ArrayKey, Array] = field(default_factory=dict)
    rows: Iterable[RowChanges] = ()

    def arrays_of(self, kind: str, owner: str) -> dict[int, Array]:
        return {key[2]: array for key, array in self.arrays.items() if key[:2] == (kind, owner)}


@dataclass(frozen=True)
class Snapshot:
    config: TaskConfig
    clock_ms: int
    ledger: Ledger
    windows: dict[str, WindowView]
    transitions: list[Transition]  # Since the snapshot before.
    ids_held: int
    memory_bytes: int
    retimed: dict[Stream, int]


class Task:
    """One thread owns a task. Raises UserError if the config cannot apply to the saved state."""

    def __init__(self, config: TaskConfig, saved: Checkpoint, memory: Memory | None = None) -> None:
        self.config = config
        self._ledger = ledger = saved.ledger.model_copy(deep=True)
        ledger.note_config(config, saved.clock_ms)
        self.catalog = Catalog(config, ledger.names, saved.clock_ms)
        self._merge = Merge(saved.clock_ms, dict(ledger.positions))
        self._floors = Floors(config, dict(ledger.firing))
        self._default_class: int | None = None
        if config.default_label:
            self._default_class = self.catalog.class_code(config.default_label.value)
        self._join = Join(
            config.horizon_ms,
            self._default_class,
            config.default_after_ms,
            memory or AnonymousMemory(),
        )
        self._windows: dict[str, SlidingWindow] = {}
        self._restore(saved)
        self.has_news = False  # Whether anything was delivered since the last advance.
        self.is_holding = False  # Whether events await the clock. Any thread may look.

    @property
    def clock_ms(self) -> int:
        return self._merge.clock_ms

    def released(self, key: InputId) -> int:
        """How many of an input's events have left the queue. Any thread may ask."""
        queue = self._merge.inputs.get(key)
        return queue.released if queue else 0

    def pushed_backlog(self, stream: Stream) -> int:
        return sum(map(len, self._merge.inputs[InputId(stream, PUSHED)].held()))

    def next_pushed_offset(self, stream: Stream) -> int:
        return self._merge.inputs[InputId(stream, PUSHED)].next_offset

    def declare(self, layout: Layout, now_ms: int) -> None:
        self._merge.declare(layout, now_ms)

    def deliver(self, delivery: Delivery, now_ms: int) -> None:
        """Takes the block's events over, and may reject some of them in place."""
        if delivery.block:
            self.catalog.admit(delivery.block)
        self._merge.inputs[delivery.input].push(delivery, now_ms)
        self.has_news = True

    def push(self, stream: Stream, block: Block | None, now_ms: int) -> None:
        """Delivers events that arrive on receipt. With no block, says that none has come."""
        key = InputId(stream, PUSHED)
        start = stop = self.next_pushed_offset(stream)
        if block:
            stop += len(block.events)
            block.events["offset"], block.events["arrival_ms"] = np.arange(start, stop), now_ms
        self.deliver(Delivery(key, Position(PUSHED_ORIGIN, stop), block, now_ms), now_ms)

    def advance(self) -> None:
        """Moves the clock as far as the inputs allow, and counts all that it passes."""
        release = self._merge.release()
        self.has_news, self.is_holding = False, self._merge.is_holding
        if self.clock_ms == UNKNOWN:
            return
        events = release.in_order()
        if self._ledger.whole_ms == UNKNOWN:
            self._ledger.whole_ms = int(events["arrival_ms"][0]) if len(events) else self.clock_ms
        self._account_for(release)
        for window in self._windows.values():
            window.advance(self.clock_ms)
        slots = [segment.slot for segment in self.catalog.names.segments.values()]
        for deltas in self._join.apply(events, self.clock_ms):
            cells = CellDeltas(deltas, slots)
            for identity, window in self._windows.items():
                window.add(cells, self._ledger.window_opened_ms[identity])

    def snapshot(self, judged_at_ms: int | None = None) -> Snapshot:
        """Given the time of day, it first fires and resolves alerts."""
        shown = self._retire_series()
        windows = {window.name: self._view(window, shown) for window in self.config.windows}
        transitions = []
        if judged_at_ms is not None:
            last_ms = {code: int(self._join.series["last_ms"][code]) for code in shown}
            transitions = list(self._floors.evaluate(windows, last_ms, self.clock_ms, judged_at_ms))
        retimed = dict.fromkeys(STREAMS, 0)
        for key, queue in self._merge.inputs.items():
            retimed[key.stream] += queue.retimed
        return Snapshot(
            self.config,
            self.clock_ms,
            self._copy_ledger(),
            windows,
            transitions,
            self._join.rows_held,
            self._join.memory_bytes,
            retimed,
        )

    def checkpoint(self, snapshot: Snapshot) -> Checkpoint:
        """Goes with the latest snapshot. Has only the rows changed since the last checkpoint."""
        arrays = {
            ("window", identity, number): counts
            for identity, window in self._windows.items()
            for number, counts in window.buckets.items()
        }
        # No log holds pushed events, so those that await the clock are part of the state.
        for key, queue in self._merge.inputs.items():
            if key.partition == PUSHED:
                arrays |= {("held", key.stream, int(e["offset"][0])): e for e in queue.held()}
        return Checkpoint(snapshot.clock_ms, snapshot.ledger, arrays, [self._join.take_changes()])

    def _restore(self, saved: Checkpoint) -> None:
        ledger, join = self._ledger, self._join
        join.restore(saved.rows)
        for code, (first_ms, last_ms) in ledger.predicted_ms.items():
            join.series[code]["first_ms"], join.series[code]["last_ms"] = first_ms, last_ms
        join.outcomes[:] = [[ledger.outcomes[s].get(name, 0) for name in OUTCOMES] for s in STREAMS]

        slots = self.catalog.kept_slots
        lost_segments = len(slots) < len(saved.ledger.names.segments)
        segment_mask = sum((1 << VALUE_BITS) - 1 << VALUE_BITS * (slot - 1) for slot in slots)
        if lost_segments:
            join.keep_segments(segment_mask)
        for stream in STREAMS:
            for _, held in sorted(saved.arrays_of("held", stream).items()):
                events = held.view(EVENT).copy()
                events["segments"] &= segment_mask
                self._merge.inputs[InputId(stream, PUSHED)].hold(events)

        opened_ms, ledger.window_opened_ms = ledger.window_opened_ms, {}
        for config in self.config.windows:
            identity = SlidingWindow.identity(config)
            ledger.window_opened_ms[identity] = opened_ms.get(identity, saved.clock_ms + 1)
            buckets = {}
            for number, stored in saved.arrays_of("window", identity).items():
                counts = stored.view(np.int64).reshape(2, -1)
                if lost_segments:
                    slot = split_group(split_cell(counts[KEYS])[0])[1]
                    counts = counts[:, np.isin(slot, [0, *slots])]
                buckets[number] = counts
            self._windows[identity] = SlidingWindow(config, buckets)
            self._windows[identity].advance(saved.clock_ms)

    def _account_for(self, release: Release) -> None:
        ledger = self._ledger
        for stream, gap, resumed_ms in release.gaps:
            ledger.note_break(resumed_ms)
            if gap.cause:
                add_to(ledger.gaps, stream, gap.cause, 1)
                add_to(ledger.missed_records, stream, gap.cause, gap.records)
        for stream, parts in release.events.items():
            for events in parts:
                if (kinds := events["kind"]).max() < FILTERED:
                    continue
                add_to(ledger.outcomes, stream, "filtered", int((kinds == FILTERED).sum()))
                causes = np.bincount(events["value"][kinds == INVALID])
                add_to(ledger.outcomes, stream, "invalid", int(causes.sum()))
                for cause in np.flatnonzero(causes).tolist():
                    add_to(ledger.rejected, stream, Cause(cause).name, int(causes[cause]))

    def _retire_series(self) -> dict[int, Series]:
        """Returns the series worth showing, and forgets those that nothing refers to."""
        known, stats = self.catalog.names.series, self._join.series
        codes = np.array(sorted(known), np.int64)
        is_recent = stats["last_ms"][codes] >= max(1, self.clock_ms - self.config.reach_ms)
        quiet = set(codes[~is_recent].tolist())
        if quiet:
            firing = {Series(key.model, key.version) for key in self._floors.firing}
            quiet -= {code for code in quiet if known[code] in firing}
            for window in self._windows.values():
                groups = split_cell(window.total[KEYS])[0]
                quiet -= set(np.flatnonzero(np.bincount(split_group(groups)[0])).tolist())
        if unused := {code for code in quiet if stats["rows"][code] == 0}:
            for queue in self._merge.inputs.values():
                for events in queue.held():
                    queued = np.bincount(events["series"][events["kind"] == PREDICTION])
                    unused -= set(np.flatnonzero(queued).tolist())
            for code in unused:
                self.catalog.forget(code)
                stats[code] = 0
        return {code: known[code] for code in codes.tolist() if code not in quiet}

    def _view(self, config: Window, shown: dict[int, Series]) -> WindowView:
        identity, ledger = SlidingWindow.identity(config), self._ledger
        window = self._windows[identity]
        whole_ms = max(ledger.whole_ms, ledger.window_opened_ms[identity])

        def coverage(since_ms: int) -> float:
            watched_ms = self.clock_ms - config.delay_ms - since_ms
            return min(1.0, max(0.0, watched_ms / config.span_ms))

        codes = np.array(list(shown), np.int64)
        after_ms = self.config.default_after_ms
        if config.clock == "arrival":
            # A new version's real labels come in long before its first defaults.
            first_ms = np.maximum(self._join.series["first_ms"][codes], ledger.silence_whole_ms)
            immature = codes[window.start_ms < first_ms + after_ms]
        else:
            is_mature = config.delay_ms >= after_ms and window.start_ms >= ledger.silence_whole_ms
            immature = codes[:0] if is_mature else codes
        segments = self.catalog.names.segments.items()
        return WindowView(
            config,
            window.total,
            tuple(self.catalog.names.classes),
            shown,
            coverage(whole_ms),
            {path: coverage(max(whole_ms, segment.opened_ms)) for path, segment in segments},
            self._default_class,
            immature,
        )

    def _copy_ledger(self) -> Ledger:
        ledger, stats = self._ledger, self._join.series
        ledger.names = self.catalog.names
        ledger.positions = sorted(self._merge.positions.items())
        ledger.firing = list(self._floors.firing.items())
        codes = list(ledger.names.series)
        times = zip(
            stats["first_ms"][codes].tolist(), stats["last_ms"][codes].tolist(), strict=True
        )
        ledger.predicted_ms = dict(zip(codes, times, strict=True))
        for stream, counts in zip(STREAMS, self._join.outcomes.tolist(), strict=True):
            ledger.outcomes[stream].update(zip(OUTCOMES, counts, strict=True))
        return Ledger.model_validate_json(ledger.model_dump_json())
