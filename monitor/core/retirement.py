"""Hides series that have gone quiet, and frees the names that nothing refers to any more."""

import numpy as np

from monitor.config.task import TaskConfig
from monitor.config.values import DAY_MS
from monitor.core.alerts.alerting import Alerting
from monitor.core.catalog import Catalog, Series, is_full, keep_values
from monitor.core.counts import segment_value
from monitor.core.events import PREDICTION
from monitor.core.jit import Array
from monitor.core.join import Join
from monitor.core.merge import Merge
from monitor.core.window_set import WindowSet

# A model that pauses for less than this comes back to its baseline.
_BASELINE_KEPT_MS = 35 * DAY_MS
_VALUE_SWEEPS_PER_HORIZON = 8  # Each looks at every row.


def _present(codes: Array) -> set[int]:
    return set(np.flatnonzero(np.bincount(codes)).tolist())


class Retirement:
    def __init__(
        self,
        config: TaskConfig,
        catalog: Catalog,
        merge: Merge,
        join: Join,
        windows: WindowSet,
        alerting: Alerting,
    ) -> None:
        self._config, self._catalog, self._merge = config, catalog, merge
        self._join, self._windows, self._alerting = join, windows, alerting
        self._values_swept_ms = 0
        self.frees_names = True

    def sweep(self) -> dict[int, Series]:
        """Returns the series worth showing."""
        clock_ms = self._merge.clock_ms
        if clock_ms - self._values_swept_ms > self._config.horizon_ms // _VALUE_SWEEPS_PER_HORIZON:
            self._values_swept_ms = clock_ms
            self._free_segment_values()
        known, stats = self._catalog.names.series, self._join.series
        codes = np.array(sorted(known), np.int64)
        is_recent = stats["last_ms"][codes] >= max(1, clock_ms - self._config.reach_ms)
        if quiet := set(codes[~is_recent].tolist()):
            firing = {key.series for key in self._alerting.outbox.firing}
            quiet -= {code for code in quiet if known[code] in firing}
            quiet -= _present(self._windows.groups(shown_only=True)[0])
        if self.frees_names and (unused := {code for code in quiet if not stats["rows"][code]}):
            self._free_series(unused - self._baseline_holders())
        return {code: known[code] for code in codes.tolist() if code not in quiet}

    def _queued_predictions(self) -> list[Array]:
        queues = self._merge.inputs.values()
        return [held.compress(held["kind"] == PREDICTION) for q in queues for held in q.held()]

    def _baseline_holders(self) -> set[int]:
        """The versions in service that have a baseline for the next one to carry on."""
        last_ms, baselines = self._join.series["last_ms"], self._alerting.drops.baselines
        learned = {key.series for key, baseline in baselines.items() if not np.isnan(baseline)}
        oldest_ms, known = self._merge.clock_ms - _BASELINE_KEPT_MS, self._catalog.names.series
        return {code for code in known if known[code] in learned and last_ms[code] > oldest_ms}

    def _free_series(self, unused: set[int]) -> None:
        for events in self._queued_predictions() if unused else ():
            unused -= _present(events["series"])
        if gone := {self._catalog.forget(code) for code in unused}:
            self._join.series[list(unused)] = 0
            self._windows.forget_series(list(unused))
            self._alerting.drops.forget_series(gone)

    def _free_segment_values(self) -> None:
        firing = {(key.segment, key.value) for key in self._alerting.outbox.firing}
        for path, field in self._catalog.names.segments.items():
            if not (self.frees_names and is_full(field, self._config.limits)):
                continue
            _, slots, values = self._windows.groups(shown_only=False)
            used = _present(values[slots == field.slot])
            used |= set(np.flatnonzero(self._join.segment_values_held(field.slot)).tolist())
            used |= {code for code, value in field.values.items() if (path, value) in firing}
            for events in self._queued_predictions():
                used |= _present(segment_value(events["segments"], field.slot))
            before = set(field.values.values())
            keep_values(field, used)
            self._windows.keep_segment_values(field.slot, list(field.values))
            self._alerting.drops.forget_segment_values(path, before - set(field.values.values()))
