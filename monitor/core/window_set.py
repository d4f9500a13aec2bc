"""A task's windows together: their saved buckets, and how far each can be trusted."""

import numpy as np

from monitor.config.task import TaskConfig, Window
from monitor.core.arrays import Arrays, numbered
from monitor.core.catalog import Catalog, Series
from monitor.core.counts import KEYS, NO_COUNTS, split_cell, split_group
from monitor.core.jit import Array
from monitor.core.ledger import Ledger
from monitor.core.view import WindowView
from monitor.core.windows import CellDeltas, SlidingWindow


class WindowSet:
    def __init__(
        self, config: TaskConfig, catalog: Catalog, ledger: Ledger, saved: Arrays, clock_ms: int
    ) -> None:
        self._config, self._catalog, self._ledger = config, catalog, ledger
        self._windows: dict[str, SlidingWindow] = {}
        opened_ms, ledger.window_opened_ms = ledger.window_opened_ms, {}
        for window in config.windows:
            identity = SlidingWindow.identity(window)
            ledger.window_opened_ms[identity] = opened_ms.get(identity, clock_ms + 1)
            buckets = {}
            for number, stored in numbered(saved, "window", identity).items():
                counts = stored.view(np.int64).reshape(2, -1)
                if catalog.has_lost_segments:
                    slots = split_group(split_cell(counts[KEYS])[0])[1]
                    counts = counts[:, np.isin(slots, [0, *catalog.kept_slots])]
                buckets[number] = counts
            self._windows[identity] = SlidingWindow(window, buckets)
        self.advance(clock_ms)

    def save(self) -> Arrays:
        return {
            ("window", identity, number): counts
            for identity, window in self._windows.items()
            for number, counts in window.buckets.items()
        }

    def advance(self, clock_ms: int) -> None:
        for window in self._windows.values():
            window.advance(clock_ms)

    def add(self, deltas: Array) -> None:
        cells = CellDeltas(deltas, [field.slot for field in self._catalog.names.segments.values()])
        for identity, window in self._windows.items():
            window.add(cells, self._ledger.window_opened_ms[identity])

    def groups(self, shown_only: bool) -> tuple[Array, Array, Array]:
        """The series, slot and value of every cell that has a count."""
        windows = self._windows.values()
        parts = [
            counts for w in windows for counts in ([w.total] if shown_only else w.buckets.values())
        ]
        return split_group(split_cell(np.concatenate([NO_COUNTS, *parts], axis=1)[KEYS])[0])

    def views(
        self, shown: dict[int, Series], first_ms: Array, clock_ms: int
    ) -> dict[str, WindowView]:
        """`first_ms` says when each of the series `shown` first predicted."""
        return {w.name: self._view(w, shown, first_ms, clock_ms) for w in self._config.windows}

    def _view(
        self, config: Window, shown: dict[int, Series], first_ms: Array, clock_ms: int
    ) -> WindowView:
        identity, ledger = SlidingWindow.identity(config), self._ledger
        window = self._windows[identity]
        whole_ms = max(ledger.whole_ms, ledger.window_opened_ms[identity])
        coverage = min(1.0, max(0.0, (clock_ms - config.delay_ms - whole_ms) / config.span_ms))
        codes, after_ms = np.array(list(shown), np.int64), self._config.default_after_ms
        if config.clock == "arrival":
            # A new version's real labels come in long before its first defaults.
            immature = codes[
                window.start_ms < np.maximum(first_ms, ledger.silence_whole_ms) + after_ms
            ]
        else:
            is_mature = config.delay_ms >= after_ms and window.start_ms >= ledger.silence_whole_ms
            immature = codes[:0] if is_mature else codes
        classes, default_class = tuple(self._catalog.names.classes), self._catalog.default_class
        return WindowView(config, window.total, classes, shown, coverage, default_class, immature)
