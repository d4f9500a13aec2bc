"""Watches one ratio of one model for a drop from its baseline."""

import math
from typing import NamedTuple

import numpy as np

from monitor.config.values import MINUTE_MS
from monitor.core.alerts.bins import BIN, CAPACITY, HEAD, NO_DROP, add_trials
from monitor.core.alerts.delays import count_older, lag_of, mean_lag_of_misses, time_to_settle
from monitor.core.alerts.notice import Reason
from monitor.core.alerts.search import (
    MIN_BASELINE_TRIALS,
    baseline_before,
    recovery_start,
    worst_stretch,
)
from monitor.core.alerts.wander import LEVEL, LEVELS, extra_variances, forget_recent, study
from monitor.core.jit import Array

# Stored as it is, less its unused bins: a change here needs a new state format.
_STATE = np.dtype(
    [
        ("head", HEAD, 1),
        ("suspected_ms", "<i8"),  # Since when a drop has shown but not yet fired, or 0.
        ("dropped_rate", "<f8"),
        ("mild_episodes", "<i8"),
        ("ending", "<i8"),  # In _ENDINGS.
        ("stretch", "<f8,<i8,<i8,<i8,<i8"),
        ("levels", LEVEL, LEVELS),
        ("bins", BIN, CAPACITY),
    ]
)
_SHORTEST_WAIT_MS, _LONGEST_WAIT_MS = 1000, 10 * MINUTE_MS
_FEWEST_TO_STUDY = 10  # Of each outcome. With fewer, their delays are unknown.
_BETTER_Z, _FEWEST_TO_PROVE_BETTER = 3.0, 1000
_OVERDUE_LAGS = 4
_ENDINGS: tuple[Reason, ...] = ("recovered", "replaced", "reset")
_MILD_ODDS_RATIO = 2.0


class Stretch(NamedTuple):
    baseline: float
    hits: int
    trials: int
    began_ms: int  # By prediction time.
    first_predicted_ms: int  # By arrival.


def _count(bins: Array) -> tuple[float, float]:
    return float(bins["hits"]["count"].sum()), float(bins["misses"]["count"].sum())


def _rate(hits: float, misses: float) -> float:
    """Never quite 0 or 1, which no number of trials can show."""
    return (hits + 0.5) / (hits + misses + 1)


class Detector:
    def __init__(
        self, given: float | None = None, looks: int = 1, saved: Array | None = None
    ) -> None:
        """`given` is a baseline from the config. `looks` is how many detectors share a trial."""
        self._given, self._looks = math.nan if given is None else given, looks
        self._memory = np.zeros(1, _STATE)
        self._state = self._memory[0]
        self._heads, self._levels, self._room = (self._state[k] for k in ("head", "levels", "bins"))
        self._head = self._heads[0]
        self._head["drop"] = NO_DROP
        self._saved = saved
        if saved is not None:
            self._memory.view(np.uint8)[: len(saved)] = saved

    @property
    def is_firing(self) -> bool:
        return bool(self._head["drop"] != NO_DROP)

    @property
    def ending(self) -> Reason | None:
        """Why the last drop ended. None while it fires."""
        return None if self.is_firing else _ENDINGS[int(self._state["ending"])]

    @property
    def has_inherited_drop(self) -> bool:
        return bool(NO_DROP < self._head["drop"] < self._head["inherited"])

    @property
    def is_learned(self) -> bool:
        return math.isnan(self._given)

    @property
    def has_news(self) -> bool:
        return bool(self._head["changed"] < CAPACITY or self._state["suspected_ms"])

    @property
    def is_at_rest(self) -> bool:
        return not (self.has_news or self.is_firing)

    @property
    def stretch(self) -> Stretch:
        """The drop while it fires, and afterwards the recovery."""
        return Stretch(*self._state["stretch"].item())

    @property
    def _bins(self) -> Array:
        return np.asarray(self._room[: self._head["size"]])

    def save(self) -> Array:
        """The same array for as long as nothing changes."""
        if self._saved is None:
            unused = (CAPACITY - self._head["size"]) * BIN.itemsize
            self._saved = self._memory.view(np.uint8)[: _STATE.itemsize - unused].copy()
        return self._saved

    def add(self, trials: Array) -> None:
        """`trials` are TRIAL records, best in order of cohort."""
        add_trials(self._heads, self._room, trials)
        self._saved = None

    def baseline(self, clock_ms: int) -> float:
        """NaN while it is being learned."""
        hits, misses = baseline_before(self._bins, self._normal_bins(clock_ms), self._given)
        return hits / (hits + misses) if hits + misses >= MIN_BASELINE_TRIALS else math.nan

    def mark_handover(self) -> None:
        """From here on, the history is a new version's own."""
        self._head["inherited"], self._saved = self._head["size"], None

    def judge(self, clock_ms: int, skip_past_drops: bool = True) -> None:
        """Fires or resolves, as the evidence says."""
        self._saved = None
        if not self.is_firing and skip_past_drops:
            self._learn(clock_ms)
        changed, self._head["changed"] = int(self._head["changed"]), CAPACITY
        variances = self._variances()
        was_firing = self.is_firing
        if not was_firing:
            self._look_for_drop(
                clock_ms, 0 if self._state["suspected_ms"] else changed + 1, variances
            )
        if not (self.is_firing or skip_past_drops):
            self._learn(clock_ms)  # Any sooner, it would take such a drop for wander.
        # A drop that is already over when it is found only leaves the baseline.
        if self.is_firing and (was_firing or skip_past_drops):
            self._look_for_recovery(clock_ms, variances)

    def look_for_recovery_in(self, successor: "Detector", since_ms: int, clock_ms: int) -> None:
        """Resolves if another version's predictions since `since_ms` are back at our baseline."""
        settled = successor._bins[: successor._settled_bins(clock_ms)]
        if self._recovery_in(settled[count_older(settled, since_ms) :], self._variances()) >= 0:
            self._cut(int(self._head["drop"]), len(self._bins))
            self._state["ending"] = _ENDINGS.index("replaced")

    def reset(self) -> None:
        """Forgets the baseline. During a drop, the level since it began becomes the new one."""
        head = self._head
        start = head["drop"] if self.is_firing else head["size"]
        head["opened_ms"] = (
            self._room[start]["start_ms"] if self.is_firing else head["newest_ms"] + 1
        )
        self._cut(0, int(start))
        self._state["ending"] = _ENDINGS.index("reset")
        forget_recent(self._levels)
        self._levels["last_hits"] = self._levels["last_misses"] = 0

    def _look_for_drop(self, clock_ms: int, first_stop: int, variances: Array) -> None:
        bins, suspected_ms = self._bins, int(self._state["suspected_ms"]) or clock_ms
        self._state["suspected_ms"] = 0
        margin, start, stop = self._search(bins, first_stop, variances)
        if margin > 0 and (lag_ms := self._lag_of_hits(start, clock_ms)):
            # Hits come later than misses here, so the newest predictions always look bad.
            settled = bins[: count_older(bins, clock_ms - lag_ms)]
            margin, start, stop = self._search(settled, 0, variances)
            self._look_again_from(len(settled))
        if margin <= 0:
            return
        # Misses that come in a batch may reach the newest predictions before the baseline's.
        wait_ms = min(_LONGEST_WAIT_MS, mean_lag_of_misses(bins[start:stop]) / 10)
        if wait_ms > _SHORTEST_WAIT_MS and clock_ms - suspected_ms < wait_ms:
            self._state["suspected_ms"] = suspected_ms
        else:
            self._head["drop"], self._state["ending"] = start, _ENDINGS.index("recovered")
            forget_recent(self._levels)
            self._note_drop(bins[start:stop])

    def _look_for_recovery(self, clock_ms: int, variances: Array) -> None:
        bins, drop = self._bins, int(self._head["drop"])
        lag_ms = self._lag_of_hits(drop, clock_ms)
        judged, starts = bins[: count_older(bins, clock_ms - lag_ms)], (drop, drop + 1)
        margin, _, stop = worst_stretch(judged, starts, 0, self._given, variances, self._looks)
        if margin > 0:
            self._note_drop(bins[drop:stop])
        settled = judged[drop : self._settled_bins(clock_ms)]
        if (start := self._recovery_in(settled, variances)) >= 0:
            self._learn_from_episode(bins[max(drop, self._head["studied"]) : drop + start])
            self._cut(drop, drop + start)
        else:
            self._look_again_from(drop + len(settled))

    def _look_again_from(self, first_unsettled: int) -> None:
        """Bins settle as time passes, whether or not more trials come."""
        if first_unsettled < self._head["size"]:
            self._head["changed"] = first_unsettled

    def _learn_from_episode(self, bins: Array) -> None:
        """A mild dip that keeps coming and going by itself is wander. Any other is an incident."""
        baseline, dropped = self._baseline_rate(), self._state["dropped_rate"]
        if (1 - dropped) * baseline < _MILD_ODDS_RATIO * (1 - baseline) * dropped:
            self._state["mild_episodes"] += 1
            if self._state["mild_episodes"] > 1:
                study(self._levels, bins)

    def _note_drop(self, bins: Array) -> None:
        self._state["dropped_rate"] = _rate(*_count(bins))
        self._state["stretch"] = _stretch(bins, self._baseline_rate())

    def _recovery_in(self, bins: Array, variances: Array) -> int:
        baseline = self._baseline_rate()
        start = recovery_start(bins, baseline, float(self._state["dropped_rate"]), variances)
        if start >= 0:
            self._state["stretch"] = _stretch(bins[start:], baseline)
        return start

    def _search(self, bins: Array, first_stop: int, variances: Array) -> tuple[float, int, int]:
        return worst_stretch(bins, (0, len(bins)), first_stop, self._given, variances, self._looks)

    def _learn(self, clock_ms: int) -> None:
        bins = self._bins
        studied, inherited = int(self._head["studied"]), int(self._head["inherited"])
        settled = count_older(bins[:-1], clock_ms - time_to_settle(bins, self._age_ms(clock_ms)))
        if settled <= studied or min(_count(bins)) < _FEWEST_TO_STUDY:
            return
        settled = max(studied, min(settled, self._settled_bins(clock_ms)))
        study(self._levels, bins[studied:settled])
        self._head["studied"] = settled
        if inherited and _is_better(bins[inherited:settled], bins[:inherited]):
            self._cut(0, inherited)  # From here on, the new version is held to its own standard.

    def _cut(self, start: int, stop: int) -> None:
        """Takes bins out of the history, and ends any drop."""
        head, rest = self._head, self._bins[stop:].copy()
        self._room[start : start + len(rest)] = rest
        head["size"], head["drop"], head["changed"] = start + len(rest), NO_DROP, 0
        for edge in ("studied", "inherited"):
            head[edge] -= min(stop, max(start, head[edge])) - start
        self._state["suspected_ms"], self._saved = 0, None

    def _lag_of_hits(self, drop: int, clock_ms: int) -> float:
        """From the bins before a drop where there are any, as a drop skews the delays seen."""
        bins = (
            self._bins[:drop]
            if sum(_count(self._bins[:drop])) >= MIN_BASELINE_TRIALS
            else self._bins
        )
        return lag_of(bins, False, self._age_ms(clock_ms))

    def _variances(self) -> Array:
        variances = np.empty(LEVELS)
        extra_variances(self._levels, self._bins, variances)
        return variances

    def _age_ms(self, clock_ms: int) -> int:
        return clock_ms - int(self._head["born_ms"])

    def _settled_bins(self, clock_ms: int) -> int:
        """How many bins do not look better than they are for want of late misses."""
        bins = self._bins
        if not (lag_ms := lag_of(bins, True, self._age_ms(clock_ms))):
            return len(bins)
        # A batch of misses may be overdue, so bins from its last one on get several times as long.
        last_with_misses = int(np.flatnonzero(bins["misses"]["count"])[-1])
        long_overdue = count_older(bins, clock_ms - _OVERDUE_LAGS * lag_ms)
        return min(count_older(bins, clock_ms - lag_ms), max(last_with_misses, long_overdue))

    def _normal_bins(self, clock_ms: int) -> int:
        """How many bins, from the first, show the model as it normally is."""
        bins, age_ms = self._bins, self._age_ms(clock_ms)
        lag_ms = max(lag_of(bins, True, age_ms), lag_of(bins, False, age_ms))
        return count_older(
            bins[: self._head["drop"]] if self.is_firing else bins, clock_ms - lag_ms
        )

    def _baseline_rate(self) -> float:
        counts = baseline_before(self._bins, int(self._head["drop"]), self._given)
        # Too few means that it fired on a given baseline, which has since left the config.
        return _rate(*counts) if sum(counts) >= MIN_BASELINE_TRIALS else self.stretch.baseline


def _stretch(bins: Array, baseline: float) -> Stretch:
    hits, misses = _count(bins)
    began_ms, predicted_ms = int(bins[0]["start_ms"]), int(bins[0]["predicted_ms"])
    return Stretch(baseline, round(hits), round(hits + misses), began_ms, predicted_ms)


def _is_better(own: Array, inherited: Array) -> bool:
    hits, misses = _count(own)
    usual, trials = _rate(*baseline_before(inherited, len(inherited), math.nan)), hits + misses
    by_chance = _BETTER_Z * math.sqrt(trials * usual * (1 - usual))
    return trials >= _FEWEST_TO_PROVE_BETTER and hits - usual * trials > by_chance
