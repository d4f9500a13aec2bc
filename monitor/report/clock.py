"""Fits the task to the times that the files have, or lack."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from monitor.config.alerts import FeedRule, FloorRule
from monitor.config.task import STREAMS, TaskConfig
from monitor.config.values import DAY_MS, LONGEST_DURATION_MS, format_duration, format_time
from monitor.core.arrival import EARLIEST_MS
from monitor.core.events import NO_TIME
from monitor.errors import UserError
from monitor.evaluation.periods import MAX_CHUNKS
from monitor.report.loader import Loader
from monitor.report.request import Request
from monitor.report.timeline import Rows, fill_labels, fill_times

_TIME_KEYS = ("start", "end", "began_at", "fired_at", "resolved_at")
_FIRST_MS, _LAST_MS = -5_364_662_400_000, 32_503_680_000_000  # The years 1800 and 3000.


class Clock:
    """Completes `rows.times_ms`. With no times at all, rows are a millisecond apart."""

    def __init__(self, request: Request, loader: Loader, rows: Rows) -> None:
        self._request, self._loader, self._rows = request, loader, rows
        self.notes: list[str] = []
        self._is_timed: dict[str, bool] = {}
        for stream, part in zip(STREAMS, (rows.predictions, rows.own_labels), strict=True):
            is_missing = rows.times_ms[part] == NO_TIME
            self._is_timed[stream] = not is_missing.all()
            if self._is_timed[stream] and is_missing.any():
                summary = "counted, but with no time: placed with the other half, or the row above"
                numbers = rows.spool.column("offset")[part][is_missing]
                loader.accounts[stream].add("no_time", summary, numbers)
        self.has_times = any(self._is_timed.values())
        fill_times(rows)
        self._first_ms, self._last_ms = int(rows.times_ms.min()), int(rows.times_ms.max())
        self._check_extent()
        # The core takes 0 for "never". Whole periods keep the edges of the chunks in place.
        unit_ms = request.every_ms or DAY_MS
        self.shift_ms = max(0, -((self._first_ms - EARLIEST_MS) // unit_ms)) * unit_ms
        self._explain()

    def fit(self, config: TaskConfig) -> TaskConfig:
        changes: dict[str, Any] = {}
        is_stated = self._request.config or "horizon" in self._request.given
        if not (is_stated and self.has_times):
            changes["stated_horizon_ms"] = self._last_ms - self._first_ms + DAY_MS
        changes["alerts"] = tuple(
            rule
            for rule in config.alerts
            if not isinstance(rule, FeedRule) or self._is_timed[rule.feed.partition("_")[0]]
        )
        # Windows are costly, and only floors read them. One that never slides costs least.
        floors = {rule.window for rule in config.alerts if isinstance(rule, FloorRule)}
        windows = [window for window in config.windows if window.name in floors]
        if not (floors and self.has_times):
            whole = {"span_ms": LONGEST_DURATION_MS, "clock": "arrival", "delay_ms": 0}
            windows = [window.model_copy(update=whole) for window in windows or config.windows[:1]]
        changes["windows"] = tuple(windows)
        if floors and not self.has_times:
            self.notes.append("With no times, a floor's window holds all the rows so far.")
        default_class = self._loader.catalog.default_class
        if default_class is not None and not self._is_timed["labels"]:
            changes["default_label"] = None
            self.notes.append(
                "The labels have no times, so predictions with no label got the default at once, "
                f"however new: {fill_labels(self._rows, default_class):,}."
            )
        return config.model_copy(update=changes)

    def restore(self, items: Iterable[dict[str, Any]]) -> None:
        """Turns the replay's times in chunks and alerts back into the files' own."""
        for item in items:
            if "fired_at" in item:
                item["resolved"] = item["resolved_at"] is not None
            for key in filter(item.get, _TIME_KEYS):
                if not self.has_times:
                    item[key] = None
                elif self.shift_ms:
                    time_ms = round(datetime.fromisoformat(item[key]).timestamp() * 1000)
                    item[key] = format_time(time_ms - self.shift_ms)

    def extent(self) -> dict[str, str | None]:
        return {
            key: format_time(time_ms) if self.has_times else None
            for key, time_ms in (("start", self._first_ms), ("end", self._last_ms))
        }

    def describe_step(self, rows: int, step_ms: int | None) -> dict[str, float | None]:
        return {"rows": rows, "seconds": step_ms / 1000 if step_ms and self.has_times else None}

    def _check_extent(self) -> None:
        every_ms, path, times_ms = self._request.every_ms, self._request.file, self._rows.times_ms
        if every_ms and not self.has_times:
            raise UserError(f"{path}: has no times for --every; name --time, or use --chunk")
        if self._first_ms < _FIRST_MS or self._last_ms > _LAST_MS:
            index = times_ms.argmin() if self._first_ms < _FIRST_MS else times_ms.argmax()
            raise UserError(
                f"{self._place(int(index))}: its time is not between the years 1800 and 3000; "
                "mend it, or leave it empty"
            )
        if every_ms and (self._last_ms - self._first_ms) // every_ms > MAX_CHUNKS:
            extent = self.extent()
            raise UserError(
                f"--every {format_duration(every_ms)} would make over {MAX_CHUNKS:,} chunks, from "
                f"{extent['start']} ({self._place(int(times_ms.argmin()))}) to {extent['end']} "
                f"({self._place(int(times_ms.argmax()))}); widen it"
            )

    def _place(self, index: int) -> str:
        account = self._loader.accounts[
            "labels" if index >= len(self._rows.labels) else "predictions"
        ]
        return f"{account.file.path}: {account.place(self._rows.spool.column('offset')[index])}"

    def _explain(self) -> None:
        if not self.has_times:
            self.notes.append("There are no times, so rows are taken in the order of the file.")
        elif self._first_ms == self._last_ms:
            self.notes.append("All rows have one time, so no drop can be seen; try --no-times.")
        elif self._first_ms >= 0 and self._last_ms < 3 * 365 * DAY_MS:
            self.notes.append("The times are small numbers, and were read as seconds since 1970.")
        elif self._request.labels and not all(self._is_timed.values()):
            untimed = "predictions" if self._is_timed["labels"] else "labels"
            self.notes.append(f"The {untimed} have no times, so each comes with its other half.")
