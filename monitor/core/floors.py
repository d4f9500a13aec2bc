"""Floor alerts: they fire on evidence that a ratio is under its floor, and resolve on evidence."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from monitor.config.task import FloorAlert, Metric, TaskConfig
from monitor.config.values import MINUTE_MS
from monitor.core.catalog import Series
from monitor.core.jit import kernel
from monitor.core.scores import hit_rate_at, score_of
from monitor.core.view import WindowView

# How likely a window this bad (or this good) may be, for a model that sits exactly on the floor.
FIRING_CHANCE = 0.001
RESOLVING_CHANCE = 0.05
# On a backlog the windows show the past, which is no reason to page anyone.
MAX_LAG_MS = 5 * MINUTE_MS


class AlertId(NamedTuple):
    alert: str
    metric: Metric
    window: str
    model: str
    version: str
    class_name: str


class Firing(NamedTuple):
    fired_ms: int
    trials: int  # When it fired.
    last_under_ms: int


class Transition(NamedTuple):
    alert: AlertId
    change: Literal["firing", "recovered", "replaced"]
    floor: float
    value: float | None
    hits: int
    trials: int


@kernel
def chance_of_at_most(hits: int, trials: int, rate: float) -> float:
    """The binomial tail. Quick where `hits` is under its mean, as the terms then shrink."""
    misses = trials - hits
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(misses + 1)
    term = total = math.exp(ways + hits * math.log(rate) + misses * math.log1p(-rate))
    while hits > 0 and term > total * 1e-12:
        misses += 1
        term *= hits * (1 - rate) / (misses * rate)
        hits -= 1
        total += term
    return total


def alert_id(rule: FloorAlert, series: Series, class_name: str) -> AlertId:
    return AlertId(rule.title, rule.metric, rule.window, *series, class_name)


class Floors:
    def __init__(self, config: TaskConfig, firing: dict[AlertId, Firing]) -> None:
        self._config = config
        # An alert whose rule has left the config goes with it.
        self.firing = {
            key: state
            for key, state in firing.items()
            for rule in config.alerts
            for name in config.watched_classes(rule)
            if rule.covers(key.model)
            and key == alert_id(rule, Series(key.model, key.version), name)
        }

    def evaluate(
        self,
        windows: dict[str, WindowView],
        predicted_ms: dict[int, int],
        clock_ms: int,
        now_ms: int,
    ) -> Iterator[Transition]:
        """`predicted_ms` says when each series last predicted."""
        for rule in self._config.alerts:
            window = windows[rule.window]
            if now_ms - clock_ms <= min(window.config.span_ms, MAX_LAG_MS):
                yield from self._evaluate(rule, window, predicted_ms, clock_ms)

    def _evaluate(
        self, rule: FloorAlert, window: WindowView, predicted_ms: dict[int, int], clock_ms: int
    ) -> Iterator[Transition]:
        all_hits, all_trials = window.matrices.evidence(rule.metric)
        rate = hit_rate_at(rule.metric, rule.below)
        in_trouble = {Series(key.model, key.version) for key in self.firing}
        reads_under = np.count_nonzero(all_hits < rate * all_trials, axis=1)
        has_pairs = dict(zip(window.series.values(), window.matrices.pairs > 0, strict=True))
        scored_models = {series.model for series, scored in has_pairs.items() if scored}
        for row, (code, series) in enumerate(window.series.items()):
            if not (rule.covers(series.model) and (reads_under[row] or series in in_trouble)):
                continue
            is_replaced = (
                not has_pairs[series]
                and predicted_ms[code] < clock_ms - window.config.reach_ms
                and series.model in scored_models
                and any(
                    other.model == series.model and predicted_ms[other_code] > predicted_ms[code]
                    for other_code, other in window.series.items()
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
                if was_firing != (key in self.firing):
                    value = float(score_of(rule.metric, all_hits[place], all_trials[place]))
                    yield Transition(
                        key,
                        "replaced" if is_replaced else "recovered" if was_firing else "firing",
                        rule.below,
                        None if np.isnan(value) else value,
                        hits,
                        trials,
                    )

    def _judge(
        self, key: AlertId, hits: int, trials: int, rate: float, span_ms: int, clock_ms: int
    ) -> None:
        firing = self.firing.get(key)
        if firing is None:
            if hits < rate * trials and chance_of_at_most(hits, trials, rate) < FIRING_CHANCE:
                self.firing[key] = Firing(clock_ms, trials, clock_ms)
        elif hits < rate * trials or trials == 0:
            self.firing[key] = firing._replace(last_under_ms=clock_ms)
        else:
            is_clearly_over = chance_of_at_most(trials - hits, trials, 1 - rate) < RESOLVING_CHANCE
            # A small window can never be clearly over a high floor, so lasting counts as well.
            has_lasted = clock_ms - firing.last_under_ms >= span_ms and trials >= firing.trials
            if is_clearly_over or has_lasted:
                del self.firing[key]
