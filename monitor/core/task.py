"""One task's engine: deliveries go in; snapshots and checkpoints come out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from monitor.config.alerts import DropRule
from monitor.config.task import STREAMS, Stream, TaskConfig
from monitor.core.alerts.alerting import Alerting
from monitor.core.alerts.notice import AlertId, Notice
from monitor.core.alerts.outbox import Mail
from monitor.core.arrays import Arrays, numbered
from monitor.core.arrival import UNKNOWN
from monitor.core.catalog import Catalog
from monitor.core.cells import Changes
from monitor.core.counts import SEGMENT_BITS
from monitor.core.events import (
    EVENT,
    PUSHED,
    PUSHED_ORIGIN,
    Block,
    Delivery,
    InputId,
    Layout,
    Position,
)
from monitor.core.growing import AnonymousMemory, Memory
from monitor.core.jit import Array
from monitor.core.join import Join, RowChanges
from monitor.core.ledger import Ledger
from monitor.core.merge import Merge
from monitor.core.retirement import Retirement
from monitor.core.table import ACCEPTED, JOINED, LABELS, OUTCOMES
from monitor.core.view import Hindsight, WindowView
from monitor.core.window_set import WindowSet


@dataclass(frozen=True)
class Checkpoint:
    clock_ms: int = UNKNOWN
    ledger: Ledger = field(default_factory=Ledger)
    arrays: Arrays = field(default_factory=dict)
    rows: Iterable[RowChanges] = ()


@dataclass(frozen=True)
class Snapshot:
    config: TaskConfig
    clock_ms: int
    ledger: Ledger
    windows: dict[str, WindowView]
    hindsight: Hindsight
    baselines: dict[AlertId, float]
    mail: Mail
    new_notices: list[Notice]  # Since the snapshot before.
    ids_held: int
    memory_bytes: int
    retimed: dict[Stream, int]

    def baseline(self, rule: DropRule, key: AlertId) -> float:
        """NaN while it is being learned."""
        return rule.baseline or self.baselines.get(key, np.nan)


class Task:
    """One thread owns a task. Raises UserError if the config cannot apply to the saved state."""

    def __init__(
        self,
        config: TaskConfig,
        saved: Checkpoint,
        memory: Memory | None = None,
        is_replay: bool = False,
    ) -> None:
        """A replay is never saved, never reuses a code, and fires for drops that are long over."""
        self.config = config
        self._ledger = ledger = saved.ledger.model_copy(deep=True)
        self.catalog = catalog = Catalog(config, ledger.names)
        self._merge = Merge(saved.clock_ms, dict(ledger.positions))
        self._join = Join(config, catalog.default_class, memory or AnonymousMemory(), not is_replay)
        self._restore_ids(saved)
        self._windows = WindowSet(config, catalog, ledger, saved.arrays, saved.clock_ms)
        self.alerting = Alerting(config, catalog, ledger.alerts, saved.arrays, saved.clock_ms)
        self._retirement = Retirement(
            config, catalog, self._merge, self._join, self._windows, self.alerting
        )
        self._retirement.frees_names = self.alerting.drops.skips_past_drops = not is_replay
        self.observer: Callable[[Changes], None] | None = None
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
        self.count(release.in_order(), self.clock_ms)
        self._ledger.account_for(release)

    def count(self, events: Array, clock_ms: int) -> None:
        """For a replay, which has no inputs: takes admitted events, in order of arrival."""
        self._merge.clock_ms = clock_ms
        if self._ledger.whole_ms == UNKNOWN:
            self._ledger.whole_ms = int(events["arrival_ms"][0]) if len(events) else clock_ms
        self._windows.advance(self.clock_ms)
        for deltas in self._join.apply(events, self.clock_ms):
            changes = self._windows.add(deltas)
            self.alerting.drops.add(deltas.pairs)
            if self.observer:
                self.observer(changes)
        accepted, joined = self._join.outcomes[LABELS, [ACCEPTED, JOINED]].tolist()
        self.alerting.feeds.observe(events, accepted, joined, self.clock_ms)

    def snapshot(self, judged_at_ms: int | None = None) -> Snapshot:
        """Given the time of day, it first fires and resolves alerts."""
        known, stats, clock_ms = self.catalog.names.series, self._join.series, self.clock_ms
        times_ms = dict(
            zip(known, stats[list(known)][["first_ms", "last_ms"]].tolist(), strict=True)
        )
        activity = {known[code]: times for code, times in times_ms.items()}
        self.alerting.learn(activity, clock_ms)
        shown = self._retirement.sweep()
        windows = self._windows.views(shown, stats["first_ms"][list(shown)], clock_ms)
        hindsight, notices = self._windows.hindsight(clock_ms), []
        if judged_at_ms is not None and clock_ms != UNKNOWN:
            notices = self.alerting.judge(windows, hindsight, activity, judged_at_ms)
        mail = self.alerting.outbox.tidy(clock_ms)
        retimed = dict.fromkeys(STREAMS, 0)
        for key, queue in self._merge.inputs.items():
            retimed[key.stream] += queue.retimed
        return Snapshot(
            self.config,
            clock_ms,
            self._copy_ledger({code: times_ms[code] for code in known}),
            windows,
            hindsight,
            dict(self.alerting.drops.baselines),
            mail,
            notices,
            self._join.rows_held,
            self._join.memory_bytes,
            retimed,
        )

    def checkpoint(self, snapshot: Snapshot) -> Checkpoint:
        """Goes with the latest snapshot. Has only the rows changed since the last checkpoint."""
        arrays = {**self._windows.save(), **self.alerting.save()}
        # No log holds pushed events, so those that await the clock are part of the state.
        for key, queue in self._merge.inputs.items():
            if key.partition == PUSHED:
                arrays |= {("held", key.stream, int(e["offset"][0])): e for e in queue.held()}
        return Checkpoint(snapshot.clock_ms, snapshot.ledger, arrays, [self._join.take_changes()])

    def close(self) -> None:
        self._join.close()

    def _restore_ids(self, saved: Checkpoint) -> None:
        ledger, join = self._ledger, self._join
        join.restore(saved.rows)
        for code, (first_ms, last_ms) in ledger.predicted_ms.items():
            join.series[code]["first_ms"], join.series[code]["last_ms"] = first_ms, last_ms
        join.outcomes[:] = [[ledger.outcomes[s].get(name, 0) for name in OUTCOMES] for s in STREAMS]
        slots = self.catalog.kept_slots
        segment_mask = sum((1 << SEGMENT_BITS) - 1 << SEGMENT_BITS * (slot - 1) for slot in slots)
        if self.catalog.has_lost_segments:
            join.keep_segments(segment_mask)
        for stream in STREAMS:
            for _, held in sorted(numbered(saved.arrays, "held", stream).items()):
                events = held.view(EVENT).copy()
                events["segments"] &= segment_mask
                self._merge.inputs[InputId(stream, PUSHED)].hold(events)

    def _copy_ledger(self, predicted_ms: dict[int, tuple[int, int]]) -> Ledger:
        ledger = self._ledger
        ledger.names, ledger.predicted_ms = self.catalog.names, predicted_ms
        ledger.positions = sorted(self._merge.positions.items())
        for stream, counts in zip(STREAMS, self._join.outcomes.tolist(), strict=True):
            ledger.outcomes[stream].update(zip(OUTCOMES, counts, strict=True))
        return Ledger.model_validate_json(ledger.model_dump_json())
