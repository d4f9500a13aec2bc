"""How long a ratio's hits and misses take to become known, and so which bins can be trusted."""

import math

from monitor.config.values import DAY_MS, HOUR_MS, MINUTE_MS
from monitor.core.jit import Array, inline, kernel

# A feed that comes in batches shows its true delays only after a whole day.
_SLOW_MS, _YOUTH_MS, _NIGHTLY_MS = 10 * MINUTE_MS, 2 * DAY_MS, 26 * HOUR_MS
_SIGNIFICANT_Z, _SMALLEST_EFFECT = 3.0, 0.1

Moments = tuple[float, float, float]  # Count, mean and variance.


@inline
def _moments(bins: Array, of_misses: bool) -> Moments:
    count = total = squares = 0.0
    for one in bins:
        sums = one.misses if of_misses else one.hits
        count += sums.count
        total += sums.delay_ms
        squares += sums.delay_squared
    mean = total / max(count, 1)
    return count, mean, max(0.0, squares / max(count, 1) - mean**2)


@inline
def _time_to_settle(delays: Moments, age_ms: int) -> float:
    _, mean, variance = delays
    wait_ms = mean + 3 * math.sqrt(variance)
    return max(wait_ms, _NIGHTLY_MS) if wait_ms > _SLOW_MS and age_ms < _YOUTH_MS else wait_ms


@inline
def _is_slower(one: Moments, other: Moments) -> bool:
    (count, mean, variance), (other_count, other_mean, other_variance) = one, other
    if min(count, other_count) < 2:
        return False
    pooled = (count * variance + other_count * other_variance) / (count + other_count)
    by_chance = _SIGNIFICANT_Z * math.sqrt(1 / count + 1 / other_count)
    return mean - other_mean > max(by_chance, _SMALLEST_EFFECT) * math.sqrt(pooled) + 1


@kernel
def time_to_settle(bins: Array, age_ms: int) -> float:
    """How old a prediction is once nearly all its like are labelled. `age_ms` is the history's."""
    hits, misses = _moments(bins, False), _moments(bins, True)
    return max(_time_to_settle(hits, age_ms), _time_to_settle(misses, age_ms))


@kernel
def lag_of(bins: Array, of_misses: bool, age_ms: int) -> float:
    """How long one outcome takes to settle, if it comes later than the other. Otherwise 0."""
    own, other = _moments(bins, of_misses), _moments(bins, not of_misses)
    return _time_to_settle(own, age_ms) if _is_slower(own, other) else 0.0


@kernel
def mean_lag_of_misses(bins: Array) -> float:
    return _moments(bins, True)[1] - _moments(bins, False)[1]


@kernel
def count_older(bins: Array, time_ms: float) -> int:
    """How many bins, from the first, hold only predictions that had arrived by `time_ms`."""
    for index in range(len(bins)):
        if bins[index].predicted_ms > time_ms:
            return index
    return len(bins)
