"""Adds up the shards' deltas, and runs the windows and the alerts on the totals."""

from collections import Counter, deque
from collections.abc import Collection, Iterable

import numpy as np

from monitor.cluster.backlog import Backlog
from monitor.cluster.messages import Counted, LeaderHead, Message, RouterHead
from monitor.cluster.shard import BEAT
from monitor.config.task import STREAMS, Stream, TaskConfig
from monitor.core.arrays import ArrayKey, Arrays
from monitor.core.arrival import UNKNOWN
from monitor.core.catalog import Catalog
from monitor.core.jit import Array
from monitor.core.join.join import Deltas
from monitor.core.join.table import CHANGE_KINDS, DELTA, OUTPUT_LIMIT, SERIES
from monitor.core.retirement import Holdings
from monitor.core.scorer import Scorer
from monitor.core.snapshot import Checkpoint, Snapshot
from monitor.core.windows.counts import SERIES_BITS


class Leader:
    def __init__(self, config: TaskConfig, shards: int, head: LeaderHead, arrays: Arrays) -> None:
        self._ledger = ledger = head.ledger.clone()
        self._catalog = Catalog(config, ledger.names)
        self._stats = np.zeros(1 << SERIES_BITS, SERIES)
        ledger.restore_times(self._stats)
        self._stats["rows"][list(ledger.names.series)] = 1  # Until the shards have been heard from.
        dtypes = [DELTA] * len(CHANGE_KINDS) + [BEAT] * len(STREAMS)
        self.backlog = Backlog(dtypes, "counted_ms", head.bookmark, head.clock_ms)
        # For each shard, its last message that the clock has passed, and those after it.
        self._heard: list[deque[tuple[int, Counted, Array]]] = [deque() for _ in range(shards)]
        holdings = Holdings(self._stats, self._queued, self._values_held)
        saved = Checkpoint(head.clock_ms, ledger, arrays)
        self._scorer = Scorer(config, self._catalog, ledger, saved, holdings)
        self.alerting = self._scorer.alerting

    def receive(self, message: Message[Counted]) -> None:
        counted = message.header
        # The shards have applied the limits, and a pair must not be lost between them and here.
        translation = self._catalog.adopt(counted.ledger.names, is_limited=False)
        pairs, forecasts, duels, *_ = self.backlog.hold(message)
        for deltas in (pairs, forecasts, duels):
            translation.apply(deltas)
        duels["other_series"] = translation.series[duels["other_series"]]
        self._heard[counted.shard].append((message.first_offset, counted, translation.series))

    def take(
        self, routers: Collection[RouterHead], unfinished: Iterable[int], now_ms: int
    ) -> tuple[Snapshot, LeaderHead, dict[ArrayKey, Array]]:
        """Counts what the clock has passed, and judges it."""
        passed = self._advance(routers) if all(self._heard) else []
        snapshot = self.snapshot(passed, routers, now_ms)
        needed = (messages[0][0] for messages in self._heard if messages)
        arrays, bookmark = self._scorer.save(), self.backlog.bookmark(*needed, *unfinished)
        head = LeaderHead(
            clock_ms=snapshot.clock_ms,
            ledger=snapshot.ledger,
            bookmark=bookmark,
            arrays=len(arrays),
        )
        return snapshot, head, arrays

    def snapshot(
        self,
        shards: Collection[Counted] = (),
        routers: Collection[RouterHead] = (),
        judged_at_ms: int | None = None,
    ) -> Snapshot:
        retimed: Counter[Stream] = Counter(dict.fromkeys(STREAMS, 0))
        for router in routers:
            retimed.update(router.retimed)
        ids_held, memory_bytes = (
            sum(s.ids_held for s in shards),
            sum(s.memory_bytes for s in shards),
        )
        return self._scorer.snapshot(judged_at_ms, ids_held, memory_bytes, retimed)

    def _advance(self, routers: Collection[RouterHead]) -> list[Counted]:
        """Returns what each shard last said before the clock, so that no counter runs ahead."""
        clock_ms = min(messages[-1][1].clock_ms for messages in self._heard)
        if clock_ms == UNKNOWN:
            return []
        self._note_series(clock_ms)
        for messages in self._heard:
            while len(messages) > 1 and messages[1][1].clock_ms <= clock_ms:
                messages.popleft()
        passed = [first for (_, first, _), *_ in self._heard if first.clock_ms <= clock_ms]
        self._ledger.add_up([part.ledger for part in passed] + [head.ledger for head in routers])
        released = self.backlog.release(clock_ms)
        deltas, beats = released[: len(CHANGE_KINDS)], released[len(CHANGE_KINDS) :]
        beats = [part[np.argsort(part["counted_ms"])] for part in beats]
        self._scorer.advance(clock_ms, np.concatenate(beats)["counted_ms"])
        # All predictions first, as they set the width of the bins that their pairs go in.
        pairs, forecasts, duels = deltas
        for batch in (Deltas(pairs[:0], forecasts, duels), Deltas(pairs, forecasts[:0], duels[:0])):
            for start in range(0, max(map(len, batch)), OUTPUT_LIMIT):
                self._scorer.add(Deltas(*(part[start : start + OUTPUT_LIMIT] for part in batch)))
        labels = self._ledger.account("labels")
        arrivals = [np.repeat(part["counted_ms"], part["events"]) for part in beats]
        self.alerting.feeds.observe(arrivals, labels["accepted"], labels["joined"], clock_ms)
        return passed

    def _note_series(self, clock_ms: int) -> None:
        first, last, rows = (self._stats[name] for name in ("first_ms", "last_ms", "rows"))
        rows[list(self._catalog.names.series)] = 0
        for _, counted, codes in (message for messages in self._heard for message in messages):
            if times_ms := counted.ledger.predicted_ms:
                own = codes[list(times_ms)]
                rows[own] = 1  # Its shard has yet to let the name go.
                first_ms, last_ms = np.array(list(times_ms.values())).T
                has_begun = (first_ms > 0) & (first_ms <= clock_ms)
                own, first_ms, last_ms = own[has_begun], first_ms[has_begun], last_ms[has_begun]
                first[own] = np.where(first[own], np.minimum(first[own], first_ms), first_ms)
                last[own] = np.maximum(last[own], last_ms.clip(max=clock_ms))

    def _queued(self) -> list[Array]:
        return [part for parts in self.backlog.held[: len(CHANGE_KINDS)] for part in parts]

    def _values_held(self, path: str) -> set[int]:
        """All, while a shard has a value that counts as (other) here: it must go on doing so."""
        codes = {value: code for code, value in self._catalog.names.segments[path].values.items()}
        fields = (m[1].ledger.names.segments.get(path) for heard in self._heard for m in heard)
        held = {value for field in fields if field for value in field.values.values()}
        is_known = all(self._heard) and held <= codes.keys()
        return {code for value, code in codes.items() if value in held or not is_known}
