"""Scores as integers that sort as the scores do, so that they can be counted.

A code keeps six significant digits: of the score, or between 0.5 and 1 of its distance from 1.
Rounding a code down to a multiple of 10, 100 and so on drops digits, and gives the lower edge of
a wider bin. Edges are round decimals, as thresholds are. Codes are stored: never change them.
"""

import numpy as np

from monitor.core.jit import Array, i64, inline, kernel

NO_SCORE = 0  # The rest fit in 27 bits.
WIDEST_BIN = 10_000  # Two significant digits.
# Where a task has no positive class, the last three digits name the runner-up.
RIVALS = 1000

_FIRST_DECADE, _DECADES = -36, 51  # Smaller scores count as 0, and larger ones as the largest.
_POWERS = np.array([float(f"1e{decade + _FIRST_DECADE}") for decade in range(_DECADES + 1)])
_UNIT = 100_000
_PER_DECADE = 9 * _UNIT
_ZERO = (_DECADES + 1) * _PER_DECADE
_SIZE_OF_ONE = _UNIT - _FIRST_DECADE * _PER_DECADE
_HALF = _ZERO + _SIZE_OF_ONE - 5 * _UNIT
_ONE = 2 * _HALF - _ZERO


@inline
def _size(magnitude: float) -> int:
    if magnitude < _POWERS[0]:
        return 0
    magnitude = min(magnitude, _POWERS[-1])
    decade = -1 - _FIRST_DECADE if magnitude < 1 else _DECADES
    while magnitude < _POWERS[decade]:
        decade -= 1
    return decade * _PER_DECADE + i64(magnitude / _POWERS[decade] * _UNIT + 0.5)


@kernel
def _encode(scores: Array, codes: Array) -> None:
    for index, score in enumerate(scores):
        if np.isnan(score):
            codes[index] = NO_SCORE
        elif score < 0:
            codes[index] = _ZERO - _size(-score)
        elif score <= 0.5:
            codes[index] = _ZERO + _size(score)
        elif score < 1:
            codes[index] = _ONE - _size(1 - score)
        else:
            codes[index] = _ONE + _size(score) - _SIZE_OF_ONE


def encode_scores(scores: Array) -> Array:
    """NaN becomes NO_SCORE."""
    codes = np.empty(len(scores), np.uint32)
    _encode(np.array(scores, np.float64), codes)
    return codes


def encode_confidences(confidences: Array, class_scores: Array | None, predicted: Array) -> Array:
    """For a task with no positive class: the predicted class's score, and which class came next.

    `class_scores` has a column for each class code. Where it is NaN, `confidences` stand in.
    """
    rivals: Array | int = 0
    if class_scores is not None:
        own = np.arange(len(predicted)), predicted.clip(0, class_scores.shape[1] - 1)
        confidences = np.where(np.isnan(class_scores[own]), confidences, class_scores[own])
        others = np.where(np.isnan(class_scores), -np.inf, class_scores)
        others[own] = -np.inf
        best = others.argmax(axis=1)
        rivals = (best + 1) * (others[own[0], best] > -np.inf)
    codes = encode_scores(confidences)
    return np.where(codes == NO_SCORE, codes, codes // RIVALS * RIVALS + rivals).astype(np.uint32)


def decode_scores(codes: Array) -> Array:
    """The score that each code stands for."""
    is_mirrored = (codes > _HALF) & (codes <= _ONE)
    sizes = np.select(
        [is_mirrored, codes > _ONE], [_ONE - codes, codes - _ONE + _SIZE_OF_ONE], abs(codes - _ZERO)
    )
    decades, digits = np.divmod(sizes - _UNIT, _PER_DECADE)
    exponents = decades + _FIRST_DECADE - 5
    # Dividing whole numbers gives the float that the decimal is read as.
    scales, digits = 10.0 ** abs(exponents), np.where(sizes > 0, digits + _UNIT, 0)
    magnitudes = np.where(exponents < 0, digits / scales, digits * scales)
    plain = np.where(codes < _ZERO, -magnitudes, magnitudes)
    return np.asarray(np.where(is_mirrored, (scales - digits) / scales, plain))
