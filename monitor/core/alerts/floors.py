"""Floor alerts: they fire on evidence that a ratio is under its floor, and resolve on evidence."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.config.alerts import FloorRule
from monitor.config.task import TaskConfig
from monitor.core.alerts.notice import AlertId, Finding, alert_id, rule_of
from monitor.core.catalog import Activity
from monitor.core.scores.matrices import chance_of_at_most, hit_rate_at
from monitor.core.windows.view import WindowView

# How likely a window this bad (or this good) may be, for a model that sits exactly on the floor.
FIRING_CHANCE = 0.001
RESOLVING_CHANCE = 0.05


class FloorState(NamedTuple):
    trials: int  # When it fired.
    last_under_ms: int


class Floors:
    def __init__(self, config: TaskConfig, firing: dict[AlertId, FloorState]) -> None:
        self._config = config
        self.firing = {key: state for key, state in firing.items() if rule_of(config, key)}

    def findings(
        self, windows: dict[str, WindowView], activity: Activity, clock_ms: int, lag_ms: int
    ) -> Iterator[Finding]:
        for rule in self._config.alerts:
            if isinstance(rule, FloorRule) and lag_ms <= windows[rule.window].config.span_ms:
                yield from self._evaluate(rule, windows[rule.window], activity, clock_ms)

    def _evaluate(
        self, rule: FloorRule, window: WindowView, activity: Activity, clock_ms: int
    ) -> Iterator[Finding]:
        all_hits, all_trials = window.matrices.evidence(rule.metric)
        rate = hit_rate_at(rule.metric, rule.below)
        in_trouble = {key.series for key in self.firing}
        reads_under = np.count_nonzero(all_hits < rate * all_trials, axis=1)
        has_pairs = dict(zip(window.series.values(), window.matrices.pairs > 0, strict=True))
        for row, series in enumerate(window.series.values()):
            if not (rule.covers(series.model) and (reads_under[row] or series in in_trouble)):
                continue
            last_ms = activity[series][1]
            is_replaced = (
                not has_pairs[series]
                and last_ms < clock_ms - window.config.reach_ms
                and any(
                    is_scored and other.model == series.model and activity[other][1] > last_ms
                    for other, is_scored in has_pairs.items()
                )
            )
            for name in self._config.watched_classes(rule):
                key, place = alert_id(rule, series, name), (row, window.column(name))
                hits, trials = int(all_hits[place]), int(all_trials[place])
                was_firing = key in self.firing
                if is_replaced:
                    self.firing.pop(key, None)
                else:
                    self._judge(key, hits, trials, rate, window.config.span_ms, clock_ms)
                if key in self.firing and not was_firing:
                    yield Finding(key, None, hits, trials)
                elif was_firing and key not in self.firing:
                    yield Finding(key, "replaced" if is_replaced else "recovered", hits, trials)

    def _judge(
        self, key: AlertId, hits: int, trials: int, rate: float, span_ms: int, clock_ms: int
    ) -> None:
        firing = self.firing.get(key)
        if firing is None:
            if hits < rate * trials and chance_of_at_most(hits, trials, rate) < FIRING_CHANCE:
                self.firing[key] = FloorState(trials, clock_ms)
        elif hits < rate * trials or trials == 0:
            self.firing[key] = firing._replace(last_under_ms=clock_ms)
        else:
            is_clearly_over = chance_of_at_most(trials - hits, trials, 1 - rate) < RESOLVING_CHANCE
            # A small window can never be clearly over a high floor, so lasting counts as well.
            has_lasted = clock_ms - firing.last_under_ms >= span_ms and trials >= firing.trials
            if is_clearly_over or has_lasted:
                del self.firing[key]
