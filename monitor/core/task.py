"""One task's engine: deliveries go in; snapshots and checkpoints come out."""

from collections.abc import Callable

import numpy as np

from monitor.config.task import STREAMS, Stream, TaskConfig
from monitor.core.alerts.feeds import arrivals_of
from monitor.core.alerts.notice import Notice
from monitor.core.arrays import numbered
from monitor.core.arrival import UNKNOWN
from monitor.core.catalog import Catalog
from monitor.core.events import (
    EVENT,
    PUSHED,
    PUSHED_ORIGIN,
    Block,
    Delivery,
    InputId,
    Layout,
    Position,
    predictions_in,
)
from monitor.core.jit import Array
from monitor.core.join.growing import Memory
from monitor.core.join.join import RowChanges
from monitor.core.join.joiner import Joiner
from monitor.core.join.table import ACCEPTED, JOINED, LABELS, NEVER
from monitor.core.merge import Merge
from monitor.core.retirement import Holdings
from monitor.core.scorer import Scorer
from monitor.core.snapshot import Checkpoint, Snapshot
from monitor.core.windows.cells import Changes


class Task:
    """One thread owns a task. Raises UserError if the config cannot apply to the saved state."""

    most_held = 200_000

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
        self._joiner = Joiner(config, catalog, ledger, saved.rows, memory, not is_replay)
        for stream in STREAMS:
            for _, held in sorted(numbered(saved.arrays, "held", stream).items()):
                events = held.view(EVENT).copy()
                events["segments"] &= catalog.kept_segments_mask
                self._merge.inputs[InputId(stream, PUSHED)].hold(events)
        holdings = Holdings(self._joiner.join.series, self._queued, self._joiner.values_held)
        self._scorer = Scorer(config, catalog, ledger, saved, holdings, is_replay)
        self.alerting = self._scorer.alerting
        self.observer: Callable[[Changes], None] | None = None
        self.has_news = False  # Whether another advance may count more.
        self.is_holding = False  # Whether events await the clock. Any thread may look.

    @property
    def clock_ms(self) -> int:
        return self._merge.clock_ms

    def owns(self, key: InputId) -> bool:
        return True

    def cleared(self, key: InputId) -> int:
        queue = self._merge.inputs.get(key)
        return queue.released + queue.unsettled if queue else 0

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

    def advance(self, most: int = NEVER) -> None:
        """Moves the clock as far as the inputs allow, and counts roughly `most` events at most."""
        release = self._merge.release(most)
        self.has_news, self.is_holding = self._merge.has_more, self._merge.is_holding
        if self.clock_ms == UNKNOWN:
            return
        self.count(release.in_order(), self.clock_ms)
        self._ledger.account_for(release)

    def count(self, events: Array, clock_ms: int) -> None:
        """Takes admitted events, in order of arrival. A replay calls it directly."""
        self._merge.clock_ms = clock_ms
        self._scorer.advance(clock_ms, events["arrival_ms"])
        join = self._joiner.join
        for deltas in join.apply(events, clock_ms):
            changes = self._scorer.add(deltas)
            if self.observer:
                self.observer(changes)
        accepted, joined = join.outcomes[LABELS, [ACCEPTED, JOINED]].tolist()
        self.alerting.feeds.observe(arrivals_of(events), accepted, joined, clock_ms)

    def forget_pairs_at_once(self) -> None:
        """For a replay in which no id comes twice, and each label comes with its prediction."""
        self._joiner.join.set_horizon(0)

    def judge(self, now_ms: int) -> list[Notice]:
        """Fires and resolves alerts, for a replay that needs no snapshot."""
        return self._scorer.judge(now_ms)[1]

    def snapshot(self, judged_at_ms: int | None = None) -> Snapshot:
        """Given the time of day, it first fires and resolves alerts."""
        join = self._joiner.join
        self._joiner.note_outcomes()
        self._ledger.positions = sorted(self._merge.positions.items())
        retimed = dict.fromkeys(STREAMS, 0)
        for key, queue in self._merge.inputs.items():
            retimed[key.stream] += queue.retimed
        return self._scorer.snapshot(judged_at_ms, join.rows_held, join.memory_bytes, retimed)

    @property
    def unsaved_changes(self) -> int:
        return self._joiner.join.unsaved_changes

    def take_changes(self) -> RowChanges:
        """Rows to save ahead of the next checkpoint, which will then leave them out."""
        return self._joiner.join.take_changes()

    def checkpoint(self, snapshot: Snapshot) -> Checkpoint:
        """Goes with the latest snapshot. Has only the rows changed since the last checkpoint."""
        arrays = self._scorer.save()
        # No log holds pushed events, so those that await the clock are part of the state.
        for key, queue in self._merge.inputs.items():
            if key.partition == PUSHED:
                arrays |= {("held", key.stream, int(e["offset"][0])): e for e in queue.held()}
        return Checkpoint(snapshot.clock_ms, snapshot.ledger, arrays, [self.take_changes()])

    def close(self) -> None:
        self._joiner.join.close()

    def _queued(self) -> list[Array]:
        return predictions_in(
            held for queue in self._merge.inputs.values() for held in queue.held()
        )
