"""One ratio's hits and misses, in the order in which the predictions were made.

In order of arrival, a nightly batch of misses looks like a collapse. In order of prediction it
only fills in the day. The newest bins are small, and older ones are merged, so a fixed number of
them places a change to within a fraction of its age.
"""

import numpy as np

from monitor.core.jit import Array, Record, inline, kernel

TRIAL = np.dtype(
    [
        ("cohort_ms", "i8"),
        ("predicted_ms", "i8"),  # When the prediction arrived.
        ("delay_ms", "i8"),  # How long after that its outcome became known.
        ("weight", "i4"),
        ("is_miss", "i4"),
    ]
)

# BIN and HEAD are stored as they are: a change here needs a new state format.
_OUTCOMES = np.dtype([("count", "<f8"), ("delay_ms", "<f8"), ("delay_squared", "<f8")])  # Sums.
BIN = np.dtype(
    [
        ("start_ms", "<i8"),  # It holds the cohorts from here to the next bin's start.
        ("predicted_ms", "<i8"),  # The latest.
        ("hits", _OUTCOMES),
        ("misses", _OUTCOMES),
    ]
)
HEAD = np.dtype(
    [
        ("size", "<i8"),
        ("inherited", "<i8"),  # The bins before this are from earlier versions.
        ("studied", "<i8"),  # The bins before this have been learned from.
        ("drop", "<i8"),  # Where the drop that is firing began, or NO_DROP.
        ("changed", "<i8"),  # The first bin to have changed since the last search.
        ("opened_ms", "<i8"),  # Earlier cohorts are ignored.
        ("newest_ms", "<i8"),
        ("born_ms", "<i8"),  # When the first prediction arrived.
    ]
)
CAPACITY = 128
NO_DROP = -1
_FINEST = 16.0  # A bin is merged once it is this many times smaller than all that follows it.


@inline
def trials_in(one: Record) -> float:
    return float(one.hits.count + one.misses.count)


@inline
def _pour(source: Record, target: Record) -> None:
    target.count += source.count
    target.delay_ms += source.delay_ms
    target.delay_squared += source.delay_squared


@inline
def _merge_small_bins(head: Record, bins: Array, fineness: float) -> None:
    later = 0.0
    for index in range(head.size):
        later += trials_in(bins[index])
    kept, inherited, studied, drop, changed = (
        -1,
        head.inherited,
        head.studied,
        head.drop,
        head.changed,
    )
    for index in range(head.size):
        later -= trials_in(bins[index])
        is_edge = index in (0, head.inherited, head.studied, head.drop)
        if is_edge or fineness * (trials_in(bins[kept]) + trials_in(bins[index])) > later:
            kept += 1
            bins[kept] = bins[index]
        else:
            _pour(bins[index].hits, bins[kept].hits)
            _pour(bins[index].misses, bins[kept].misses)
            bins[kept].predicted_ms = max(bins[kept].predicted_ms, bins[index].predicted_ms)
        inherited = kept if index == head.inherited else inherited
        studied = kept if index == head.studied else studied
        drop = kept if index == head.drop else drop
        changed = kept if index == head.changed else changed
    head.size = kept + 1
    head.studied, head.drop = min(studied, head.size), drop
    head.inherited, head.changed = min(inherited, head.size), min(changed, head.size)


@inline
def _open_bin(head: Record, bins: Array, cohort_ms: int) -> None:
    fineness = _FINEST
    if head.size == CAPACITY:
        while head.size > CAPACITY * 3 // 4:
            _merge_small_bins(head, bins, fineness)
            fineness = 0.85 * fineness if fineness > 0.01 else 0.0
    new = bins[head.size]
    new.start_ms, new.predicted_ms = cohort_ms, 0
    new.hits.count = new.hits.delay_ms = new.hits.delay_squared = 0
    new.misses.count = new.misses.delay_ms = new.misses.delay_squared = 0
    head.size += 1
    head.newest_ms = cohort_ms


@inline
def _find_bin(head: Record, bins: Array, cohort_ms: int) -> int:
    low, high = 0, int(head.size - 1)
    if bins[high].start_ms <= cohort_ms:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if bins[middle].start_ms <= cohort_ms else (low, middle)
    return low


@kernel
def add_trials(heads: Array, bins: Array, trials: Array) -> None:
    """Predictions of one moment share a bin: their labels' order says nothing of the model."""
    head = heads[0]
    for trial in trials:
        if trial.cohort_ms < head.opened_ms:
            continue
        if trial.cohort_ms > head.newest_ms or head.size == 0:
            _open_bin(head, bins, trial.cohort_ms)
        index = _find_bin(head, bins, trial.cohort_ms)
        head.changed = min(head.changed, index)
        sums = bins[index].misses if trial.is_miss else bins[index].hits
        if trial.weight > 0:
            sums.count += 1
            sums.delay_ms += trial.delay_ms
            sums.delay_squared += float(trial.delay_ms) ** 2
            bins[index].predicted_ms = max(bins[index].predicted_ms, trial.predicted_ms)
            head.born_ms = head.born_ms or trial.predicted_ms
        elif sums.count >= 1:
            remaining = (sums.count - 1) / sums.count
            sums.count -= 1
            sums.delay_ms *= remaining
            sums.delay_squared *= remaining
