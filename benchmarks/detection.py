"""How soon the drop detector pages, and how often falsely, beside three yardsticks."""

import math
import statistics

import numba
import numpy as np
from river.drift import ADWIN

from tests.support.flips import Flips, wandering

HEALTHY, DROPS = 0.9, (0.87, 0.85, 0.8, 0.7, 0.5)
HISTORY, LONGEST, TRIALS = 20_000, 60_000, 300
WINDOWS = (250, 500, 1000, 1500, 2500)
ADWIN_DELTAS = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002)
CALIBRATION = 100_000_000


@numba.njit
def cusum_alarms(is_miss, dropped, bar):
    per_miss, per_hit = math.log((1 - dropped) / (1 - HEALTHY)), math.log(dropped / HEALTHY)
    evidence, alarms = 0.0, []
    for index in range(len(is_miss)):
        evidence = max(0.0, evidence + (per_miss if is_miss[index] else per_hit))
        if evidence >= bar:
            alarms.append(index + 1)
            evidence = 0.0
    return alarms


@numba.njit
def window_alarms(is_miss, size, bar):
    misses, quiet_until, alarms = 0, 0, []
    for index in range(len(is_miss)):
        misses += int(is_miss[index]) - int(index >= size and is_miss[index - size])
        if misses >= bar and index >= quiet_until:
            alarms.append(index + 1)
            quiet_until = index + size
    return alarms


def calibrated(alarms, setting, healthy, per_million):
    """The yardstick at the lowest bar that gives no more false alarms than the detector."""
    low, high = 0.0, 1024.0
    while high - low > 0.02:
        bar = (low + high) / 2
        is_quiet = len(alarms(healthy, setting, bar)) <= per_million * len(healthy) / 1e6
        low, high = (low, bar) if is_quiet else (bar, high)

    def delay(history, after):
        later = (
            n - HISTORY for n in alarms(np.append(history, after), setting, high) if n > HISTORY
        )
        return next(later, LONGEST)

    return delay


def adwin_alarms(is_miss, delta):
    """Only the changes for the worse."""
    adwin = ADWIN(delta)
    for seen, miss in enumerate(is_miss.tolist(), 1):
        before = adwin.estimation
        adwin.update(miss)
        if adwin.drift_detected and adwin.estimation > before:
            yield seen


def adwin(healthy, per_million):
    """At the most eager of some settings that gives no more false alarms than the detector."""
    for delta in ADWIN_DELTAS:
        if sum(1 for _ in adwin_alarms(healthy, delta)) <= per_million * len(healthy) / 1e6:
            break

    def delay(history, after):
        alarms = adwin_alarms(np.append(history, after), delta)
        return next((n - HISTORY for n in alarms if n > HISTORY), LONGEST)

    return delta, delay


def detector(given):
    def delay(history, after):
        flips = Flips(given)
        list(flips.pages(history, every=250))
        return None if flips.detector.is_firing else next(flips.pages(after), LONGEST)

    return delay


def print_row(name, delays):
    """Every row meets the same random runs. One that was already firing at the drop is left out."""
    means = []
    for dropped, delay in zip(DROPS, delays, strict=True):
        rng = np.random.default_rng(round(100 * dropped))
        found = (
            delay(rng.random(HISTORY) > HEALTHY, rng.random(LONGEST) > dropped)
            for _ in range(TRIALS)
        )
        means.append(statistics.mean(n for n in found if n is not None))
    cells = "".join(f"{mean:7.0f}" for mean in means)
    print(f"  {name:<30}{cells}{statistics.geometric_mean(means):9.0f}", flush=True)


def false_pages(name, runs, length, recall, given=None, every=None):
    rng = np.random.default_rng(runs + length)
    pages = [
        n
        for _ in range(runs)
        for n in Flips(given).pages(rng.random(length) > recall(rng, length), every)
    ]
    millions = runs * length / 1e6
    late = sum(n > 100_000 for n in pages)
    print(
        f"  {name:<34} {len(pages):3} in {millions:2.0f} million: {len(pages) / millions:.2f} each"
        + f"; {late} after the first 100,000" * (length > 100_000),
        flush=True,
    )
    return len(pages) / millions


def detection(_broker, _topics, _runs):
    """False pages on healthy runs, then the mean delay in positives after a fall from 0.90."""

    def steady(recall):
        return lambda _rng, _length: recall

    def drifting(memory, spread):
        return lambda rng, length: HEALTHY + wandering(rng, length, memory, spread)

    def swinging(rng, length):
        return HEALTHY + 0.03 * np.sin(2 * np.pi * (np.arange(length) / 5000 + rng.random()))

    rate = false_pages("0.90, given", 20, 1_000_000, steady(0.9), given=0.9)
    false_pages("0.90, learned", 20, 1_000_000, steady(0.9))
    false_pages("0.90, learned anew each 10,000", 1000, 10_000, steady(0.9))
    false_pages("0.60, learned", 5, 1_000_000, steady(0.6))
    false_pages("0.99, learned", 40, 1_000_000, steady(0.99))
    false_pages("drifting by 0.02 over 1,000", 20, 1_000_000, drifting(1000, 0.02), every=50)
    false_pages("drifting by 0.01 over 10,000", 20, 1_000_000, drifting(10_000, 0.01), every=50)
    false_pages("swinging by 0.03 each 5,000", 20, 1_000_000, swinging, every=50)

    print(f"\n  {'falls to':<30}{''.join(f'{drop:7.2f}' for drop in DROPS)}  geometric")
    print_row("recallwatch, baseline given", [detector(HEALTHY)] * len(DROPS))
    print_row("recallwatch, baseline learned", [detector(None)] * len(DROPS))
    healthy = np.random.default_rng(0).integers(10, size=CALIBRATION, dtype=np.uint8) == 0
    print_row(
        "CUSUM told the drop", [calibrated(cusum_alarms, drop, healthy, rate) for drop in DROPS]
    )
    delta, delay = adwin(healthy[: CALIBRATION // 5], rate)
    print_row(f"River ADWIN, delta {delta}", [delay] * len(DROPS))
    for size in WINDOWS:
        delay = calibrated(window_alarms, size, healthy, rate)
        print_row(f"sliding window of {size:,}", [delay] * len(DROPS))
