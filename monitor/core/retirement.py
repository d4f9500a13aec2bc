"""Hides series that have gone quiet, and frees the names that nothing refers to any more."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from monitor.config.task import TaskConfig
from monitor.config.values import DAY_MS
from monitor.core.alerts.alerting import Alerting
from monitor.core.catalog import Catalog, Series, is_full, keep_values
from monitor.core.jit import Array
from monitor.core.windows.counts import present, segment_value
from monitor.core.windows.window_set import WindowSet

# A model that pauses for less than this comes back to its baseline.
_BASELINE_KEPT_MS = 35 * DAY_MS
VALUE_SWEEPS_PER_HORIZON = 8  # Each looks at every row.


class Holdings(NamedTuple):
    """The names that the join, wherever it runs, may yet use."""

    series: Array  # SERIES records, by code.
    queued: Callable[[], list[Array]]  # Predictions or deltas that await the clock.
    values: Callable[[str], set[int]]  # The codes of a segment field that rows hold.


def series_in(parts: list[Array]) -> set[int]:
    return set[int]().union(*(present(part["series"]) for part in parts))


def values_in(parts: list[Array], slot: int) -> set[int]:
    return set[int]().union(*(present(segment_value(part["segments"], slot)) for part in parts))


class Retirement:
    def __init__(
        self,
        config: TaskConfig,
        catalog: Catalog,
        holdings: Holdings,
        windows: WindowSet,
        alerting: Alerting,
        frees_names: bool,
    ) -> None:
        self._config, self._catalog, self._holdings = config, catalog, holdings
        self._windows, self._alerting, self._frees_names = windows, alerting, frees_names
        self._values_swept_ms = 0

    def sweep(self, clock_ms: int) -> dict[int, Series]:
        """Returns the series worth showing."""
        if clock_ms - self._values_swept_ms > self._config.horizon_ms // VALUE_SWEEPS_PER_HORIZON:
            self._values_swept_ms = clock_ms
            self._free_segment_values()
        known, stats = self._catalog.names.series, self._holdings.series
        codes = np.array(sorted(known), np.int64)
        is_recent = stats["last_ms"][codes] >= max(1, clock_ms - self._config.reach_ms)
        if quiet := set(codes[~is_recent].tolist()):
            firing = {key.series for key in self._alerting.outbox.firing}
            quiet -= {code for code in quiet if known[code] in firing}
            quiet -= present(self._windows.groups(shown_only=True)[0])
        if self._frees_names and (unused := {code for code in quiet if not stats["rows"][code]}):
            self._free_series(unused - self._baseline_holders(clock_ms))
        return {code: known[code] for code in codes.tolist() if code not in quiet}

    def _baseline_holders(self, clock_ms: int) -> set[int]:
        """The versions in service that have a baseline for the next one to carry on."""
        last_ms, baselines = self._holdings.series["last_ms"], self._alerting.drops.baselines
        learned = {key.series for key, baseline in baselines.items() if not np.isnan(baseline)}
        oldest_ms, known = clock_ms - _BASELINE_KEPT_MS, self._catalog.names.series
        return {code for code in known if known[code] in learned and last_ms[code] > oldest_ms}

    def _free_series(self, unused: set[int]) -> None:
        unused -= series_in(self._holdings.queued() if unused else [])
        if gone := {self._catalog.forget(code) for code in unused}:
            self._holdings.series[list(unused)] = 0
            self._windows.forget_series(list(unused))
            self._alerting.drops.forget_series(gone)

    def _free_segment_values(self) -> None:
        firing = {(key.segment, key.value) for key in self._alerting.outbox.firing}
        for path, field in self._catalog.names.segments.items():
            if not (self._frees_names and is_full(field, self._config.limits)):
                continue
            _, slots, values = self._windows.groups(shown_only=False)
            used = present(values[slots == field.slot])
            used |= self._holdings.values(path) | values_in(self._holdings.queued(), field.slot)
            used |= {code for code, value in field.values.items() if (path, value) in firing}
            before = set(field.values.values())
            keep_values(field, used)
            self._windows.keep_segment_values(field.slot, list(field.values))
            self._alerting.drops.forget_segment_values(path, before - set(field.values.values()))
