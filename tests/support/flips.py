"""Feeds a detector a run of hits and misses, one a second, each labelled at once."""

import numpy as np
from scipy.signal import lfilter

from monitor.core.alerts.bins import TRIAL
from monitor.core.alerts.detector import Detector
from tests.support.engine import START_MS


class Flips:
    def __init__(self, given=None):
        self.detector, self.seen = Detector(given), 0

    def pages(self, is_miss, every=None):
        """Yields how many of these it had seen at each firing.

        It is judged after `every` so many, or else after each miss, which is when it can fire.
        """
        trials = np.zeros(len(is_miss), TRIAL)
        times_ms = START_MS + 1000 * (self.seen + np.arange(len(trials)))
        trials["cohort_ms"] = trials["predicted_ms"] = times_ms
        trials["weight"], trials["is_miss"] = 1, is_miss
        self.seen += len(trials)
        stops = np.arange(every, len(trials), every) if every else np.flatnonzero(is_miss[:-1]) + 1
        start = 0
        for stop in [*stops.tolist(), len(trials)]:
            was_firing = self.detector.is_firing
            self.detector.add(trials[start:stop])
            self.detector.judge(int(times_ms[stop - 1]))
            start = stop
            if self.detector.is_firing and not was_firing:
                yield stop


def wandering(rng, count, memory, spread):
    """A drift that forgets itself over about `memory` trials, with that standard deviation."""
    kept = np.exp(-1 / memory)
    noise = rng.normal(0, spread * np.sqrt(1 - kept**2), count + 10 * memory)
    return lfilter([1], [1, -kept], noise)[-count:]
