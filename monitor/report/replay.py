"""Feeds the core as the daemon would have, and judges the alerts at each step."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from monitor.config.alerts import FeedRule, FloorRule
from monitor.config.task import Stream, TaskConfig
from monitor.core.alerts.floors import FIRING_CHANCE
from monitor.core.alerts.notice import AlertId, Notice
from monitor.core.jit import Array
from monitor.core.merge import NO_EVENTS
from monitor.core.scores.matrices import hit_rate_at
from monitor.core.task import Task
from monitor.evaluation.alerts import describe_alert
from monitor.evaluation.periods import Periods
from monitor.report.progress import ShowProgress
from monitor.report.timeline import Timeline

_STEPS, _SHORTEST_STEP, _LONGEST_STEP = 500, 10, 50_000
_STEPS_PER_FLOOR_WINDOW = 4
_SILENCES: dict[str, Stream] = {"predictions_stopped": "predictions", "labels_stalled": "labels"}


def _risky_times_ms(
    config: TaskConfig, floors: list[FloorRule], timeline: Timeline
) -> Array | None:
    """When a window comes to hold enough errors for a floor to fire. None if any time may."""
    if config.default_label or any(window.delay_ms for window in config.windows):
        return None
    chance_of_error = min(1 - hit_rate_at(rule.metric, rule.below) for rule in floors)
    fewest = math.ceil(math.log(FIRING_CHANCE, chance_of_error) - 1e-9)
    errors_ms = timeline.possible_errors_ms()
    lasts_ms = errors_ms[fewest - 1 :]
    return np.asarray(lasts_ms[lasts_ms - errors_ms[: len(lasts_ms)] <= config.reach_ms])


class Replay:
    def __init__(self, task: Task, periods: Periods, timeline: Timeline, step: int | None) -> None:
        self._task, self._periods, self._timeline = task, periods, timeline
        self.step_rows = step or min(_LONGEST_STEP, max(_SHORTEST_STEP, len(timeline) // _STEPS))
        config = task.config
        floors = [rule for rule in config.alerts if isinstance(rule, FloorRule)]
        shortest_ms = min(window.span_ms for window in config.windows)  # Only floors have any.
        self.step_ms = shortest_ms // _STEPS_PER_FLOOR_WINDOW if floors else None
        self._risky_ms = _risky_times_ms(config, floors, timeline) if floors else None
        self._silence_rules = [
            rule for rule in config.alerts if isinstance(rule, FeedRule) and rule.feed in _SILENCES
        ]
        self.alerts: list[dict[str, Any]] = []
        self._firing: dict[AlertId, dict[str, Any]] = {}

    def run(self, show: ShowProgress) -> None:
        timeline, task = self._timeline, self._task
        for start, stop, clock_ms in self._steps():
            for events in timeline.events(start, stop):
                task.count(events, int(events["arrival_ms"][-1]))
            if clock_ms > task.clock_ms:
                task.count(NO_EVENTS, clock_ms)
            notices = task.judge(clock_ms)
            if clock_ms > timeline.last_prediction_ms:
                # Labels outlast any file of predictions, and then thin out. Neither is an outage.
                titles = {rule.title for rule in self._silence_rules}
                notices = [
                    n for n in notices if n.alert in self._firing or n.alert.alert not in titles
                ]
            self._note_alerts(notices)
            show("Replaying", stop / len(timeline))

    def _steps(self) -> Iterator[tuple[int, int, int]]:
        """The rows of each, and the time at its end. A millisecond is never split."""
        times_ms, start = self._timeline.times_ms, 0
        while start < len(times_ms):
            clock_ms = int(times_ms[min(start + self.step_rows, len(times_ms)) - 1])
            if self.step_ms:
                clock_ms = min(clock_ms, self._next_risk_ms(int(times_ms[start])) + self.step_ms)
            clock_ms = min([clock_ms, *self._silences(start, clock_ms)])
            stop = int(times_ms.searchsorted(clock_ms, side="right"))
            yield start, stop, clock_ms
            start = stop

    def _next_risk_ms(self, from_ms: int) -> int:
        """The first time from which a floor could fire or resolve. It spares a sparse file."""
        if self._risky_ms is None or any(key.window for key in self._firing):
            return from_ms
        index = self._risky_ms.searchsorted(from_ms - self._task.config.reach_ms)
        if index == len(self._risky_ms):
            return int(self._timeline.times_ms[-1])
        return max(from_ms, int(self._risky_ms[index]) - (self.step_ms or 0))

    def _silences(self, start: int, until_ms: int) -> Iterator[int]:
        """When a feed will have been silent for too long. Its next event would hide that."""
        config, stop = self._task.config, self._timeline.times_ms.searchsorted(until_ms, "right")
        for rule in self._silence_rules:
            stream = _SILENCES[rule.feed]
            rhythm = self._task.alerting.feeds.rhythm(stream)
            patience_ms = rhythm.patience_ms(rule.after_ms) or config.horizon_ms
            if rhythm.last_ms and until_ms - rhythm.last_ms > patience_ms:
                times_ms = self._timeline.times_of(stream == "labels", start, int(stop))
                times_ms = np.concatenate([[rhythm.last_ms], times_ms, [until_ms + 1]])
                due_ms = times_ms[:-1] + patience_ms + 1
                is_due = (due_ms < times_ms[1:]) & (due_ms > self._task.clock_ms)
                yield from due_ms[is_due][:1].tolist()

    def _note_alerts(self, notices: list[Notice]) -> None:
        for notice in notices:
            key, alert = notice.alert, describe_alert(notice)
            if notice.reason:
                self._firing.pop(key)["resolved_at"] = alert["resolved_at"]
                continue
            alert["pairs"] = (
                self._periods.pairs(*key.series) if key.model else self._periods.all_pairs
            )
            self._firing[key] = alert
            self.alerts.append(alert)
