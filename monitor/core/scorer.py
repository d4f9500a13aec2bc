"""The second half of a task: the join's deltas go in, and windows and alerts come out."""

from monitor.config.task import Stream, TaskConfig
from monitor.core.alerts.alerting import Alerting
from monitor.core.alerts.notice import Notice
from monitor.core.arrays import ArrayKey
from monitor.core.arrival import UNKNOWN
from monitor.core.catalog import Catalog
from monitor.core.jit import Array
from monitor.core.join.join import Deltas
from monitor.core.ledger import Ledger
from monitor.core.retirement import Holdings, Retirement
from monitor.core.snapshot import Checkpoint, Snapshot
from monitor.core.windows.cells import Changes
from monitor.core.windows.view import WindowView
from monitor.core.windows.window_set import WindowSet


class Scorer:
    def __init__(
        self,
        config: TaskConfig,
        catalog: Catalog,
        ledger: Ledger,
        saved: Checkpoint,
        holdings: Holdings,
        is_replay: bool = False,
    ) -> None:
        """Keeps `ledger` up to date."""
        self._config, self._catalog, self._ledger = config, catalog, ledger
        self._stats, self.clock_ms = holdings.series, saved.clock_ms
        arrays, clock_ms = saved.arrays, saved.clock_ms
        self._windows = WindowSet(config, catalog, ledger, arrays, clock_ms, is_replay)
        self.alerting = Alerting(config, catalog, ledger.alerts, arrays, clock_ms, is_replay)
        self._retirement = Retirement(
            config, catalog, holdings, self._windows, self.alerting, not is_replay
        )

    def advance(self, clock_ms: int, arrivals_ms: Array) -> None:
        """Comes before the deltas of the events that arrived up to then."""
        if self._ledger.whole_ms == UNKNOWN:
            self._ledger.whole_ms = int(arrivals_ms.min(initial=clock_ms))
        self.clock_ms = clock_ms
        self._windows.advance(clock_ms)

    def add(self, deltas: Deltas) -> Changes:
        self.alerting.drops.add(deltas.pairs)
        return self._windows.add(deltas)

    def judge(self, now_ms: int | None) -> tuple[dict[str, WindowView], list[Notice]]:
        """Given the time of day, it fires and resolves alerts. Otherwise they only learn."""
        ledger, names, clock_ms = self._ledger, self._catalog.names, self.clock_ms
        ledger.note_names(names, self._stats)
        activity = {names.series[code]: times for code, times in ledger.predicted_ms.items()}
        self.alerting.learn(activity, clock_ms)
        shown = self._retirement.sweep(clock_ms)
        windows = self._windows.views(shown, self._stats["first_ms"][list(shown)], clock_ms)
        if now_ms is None or clock_ms == UNKNOWN:
            return windows, []
        look_back = self._windows.hindsight
        return windows, self.alerting.judge(windows, look_back, activity, clock_ms, now_ms)

    def snapshot(
        self, judged_at_ms: int | None, ids_held: int, memory_bytes: int, retimed: dict[Stream, int]
    ) -> Snapshot:
        ledger, names, clock_ms = self._ledger, self._catalog.names, self.clock_ms
        windows, notices = self.judge(judged_at_ms)
        mail = self.alerting.outbox.tidy(clock_ms)
        ledger.predicted_ms = {code: ledger.predicted_ms[code] for code in names.series}
        baselines = dict(self.alerting.drops.baselines)
        return Snapshot(
            self._config,
            clock_ms,
            ledger.clone(),
            windows,
            self._windows.hindsight(clock_ms),
            baselines,
            mail,
            notices,
            ids_held,
            memory_bytes,
            retimed,
        )

    def save(self) -> dict[ArrayKey, Array]:
        return {**self._windows.save(), **self.alerting.save()}
