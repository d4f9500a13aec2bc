"""Learns by how much more than coin flips a healthy ratio moves, at each scale.

At each doubling of block size it compares each block with the one before (an Allan variance). So
movement that keeps recurring is learned, while one step or a steady decline hardly is.
"""

import math

import numpy as np

from monitor.core.alerts.bins import trials_in
from monitor.core.jit import Array, Record, inline, kernel

# Stored as it is: a change here needs a new state format.
LEVEL = np.dtype(
    [
        ("hits", "<f8"),  # Of the block being filled.
        ("misses", "<f8"),
        ("last_hits", "<f8"),
        ("last_misses", "<f8"),
        # A comparison waits for two more, so that a drop cannot pass itself off as wander.
        ("newer_square", "<f8"),
        ("newer_size", "<f8"),
        ("older_square", "<f8"),
        ("older_size", "<f8"),
        ("samples", "<f8"),
        ("squares", "<f8"),  # The sum of squared z-scores. Coin flips give 1 a sample.
        ("sizes", "<f8"),
    ]
)
LEVELS = 20
SMALLEST_BLOCK = 16

_MEMORY = 2000  # Samples at one level.
_OUTLIER = 16.0
_FEWEST_SAMPLES = 3
# Belief that a ratio wanders at all grows between the first two; each level then needs the third.
_FAINT_Z, _STRONG_Z, _LEVEL_Z = 2.2, 3.4, 1.0
_GROWTH = 1.6  # Of the excess from one level to the next, where the next cannot yet be measured.
_CAUTION = 2.5  # The estimate is rough, and real wander has long tails.


@inline
def level_of(trials: float) -> int:
    return min(LEVELS - 1, max(0, math.floor(math.log2(trials / SMALLEST_BLOCK))))


@inline
def _close_block(level: Record) -> None:
    size, last_size = level.hits + level.misses, level.last_hits + level.last_misses
    rate = (level.misses + level.last_misses) / (size + last_size)
    if last_size > 0 and 0 < rate < 1:
        if level.older_size > 0:
            usual = max(1.0, level.squares / max(level.samples, 1))
            kept = min(1.0, _MEMORY / (level.samples + 1))
            level.samples = (level.samples + 1) * kept
            level.squares = (level.squares + min(level.older_square, _OUTLIER * usual)) * kept
            level.sizes = (level.sizes + level.older_size) * kept
        level.older_square, level.older_size = level.newer_square, level.newer_size
        level.newer_size = 2 / (1 / size + 1 / last_size)
        step = level.misses / size - level.last_misses / last_size
        level.newer_square = step**2 * level.newer_size / (2 * rate * (1 - rate))
    level.last_hits, level.last_misses = level.hits, level.misses
    level.hits = level.misses = 0


@kernel
def study(levels: Array, bins: Array) -> None:
    for one in bins:
        for number in range(LEVELS):
            level, block = levels[number], SMALLEST_BLOCK << number
            if trials_in(one) < 2 * block:
                level.hits += one.hits.count
                level.misses += one.misses.count
                if level.hits + level.misses >= block:
                    _close_block(level)


def forget_recent(levels: Array) -> None:
    """Drops what has not yet become a sample, as the start of a drop may be in it."""
    for name in ("hits", "misses", "newer_size", "older_size"):
        levels[name] = 0


@inline
def _error(level: Record) -> float:
    """Of the cube root of the mean square, which is nearly normal.

    Neighbouring samples share a block, which costs a third of them.
    """
    return math.sqrt(1 / (3 * level.samples))


@inline
def _z_score(level: Record) -> float:
    if level.samples < _FEWEST_SAMPLES:
        return 0.0
    return (math.pow(level.squares / level.samples, 1 / 3) - 1) / _error(level) + _error(level)


@kernel
def extra_variances(levels: Array, bins: Array, variances: Array) -> None:
    """For a stretch of each level's size: the variance that wander adds, as a share of p(1 - p).

    It is 0 throughout until there is evidence of wander.
    """
    excess, trials, belief = 0.0, 1.0, 0.0
    for one in bins:
        trials += trials_in(one)
    for level in levels:
        belief = min(1.0, max(belief, (_z_score(level) - _FAINT_Z) / (_STRONG_Z - _FAINT_Z)))
    for number in range(LEVELS):
        level, block = levels[number], float(SMALLEST_BLOCK << number)
        excess *= _GROWTH**belief
        if level.samples >= _FEWEST_SAMPLES:
            mean, block = level.squares / level.samples, level.sizes / level.samples
            excess = min(excess, max(0.0, mean * (1 + _error(level)) ** 3 - 1))
            if _z_score(level) > _LEVEL_Z:
                excess = max(excess, mean - 1)
        variances[number] = (
            belief * _CAUTION * excess / (2 * block) if number <= level_of(trials) else 0.0
        )
    for number in range(LEVELS - 2, -1, -1):  # A stretch is moved by all that is slower, too.
        variances[number] += variances[number + 1]
