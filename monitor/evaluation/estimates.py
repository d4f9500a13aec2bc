"""The matrix to expect of unlabelled predictions, if their scores mean what they used to."""

from typing import NamedTuple

import numpy as np

from monitor.core.jit import Array, kernel
from monitor.core.join.rows import NO_CLASS
from monitor.core.scores.codes import RIVALS
from monitor.core.scores.matrices import Matrices, share
from monitor.core.windows.counts import (
    KEYS,
    RIVAL,
    SCORE,
    VALUE_BITS,
    part_of,
    split_cell,
    split_group,
)
from monitor.evaluation.scoring import BASIC_RATIOS, Json, Scoring, plain

_FEWEST_PAIRS, _FEWEST_OF_A_CLASS = 200, 20
# With many classes, this share of the predictions may be of ones that have too few labels.
_MOST_UNCALIBRATED = 0.02


class _Cells(NamedTuple):
    values: Array
    actual: Array
    predicted: Array
    totals: Array

    @classmethod
    def of(cls, counts: Array, is_labelled: bool) -> "_Cells":
        keys, totals = counts.compress((split_cell(counts[KEYS])[1] != NO_CLASS) == is_labelled, 1)
        groups, actual, predicted = split_cell(keys)
        return cls(split_group(groups)[2], actual, predicted, totals)


@kernel
def pool_violators(groups: Array, hits: Array, trials: Array, starts: Array) -> int:
    """Isotonic regression within each group, in place. Returns the number of steps."""
    steps = 0
    for index in range(len(groups)):
        starts[steps], hits[steps], trials[steps] = index, hits[index], trials[index]
        while (
            steps
            and groups[starts[steps - 1]] == groups[index]
            and hits[steps - 1] * trials[steps] >= hits[steps] * trials[steps - 1]
        ):
            hits[steps - 1] += hits[steps]
            trials[steps - 1] += trials[steps]
            steps -= 1
        steps += 1
    return steps


def _isotonic(known: Array, is_hit: Array, totals: Array, asked: Array) -> Array:
    """The chance of a hit at each of `asked`. A place is a group, and below that a score's code."""
    places, indexes = np.unique(known, return_inverse=True)
    hits, trials = np.bincount(indexes, totals * is_hit), np.bincount(indexes, totals)
    starts = np.empty(len(places), np.int64)
    steps = pool_violators(places >> VALUE_BITS, hits, trials, starts)
    step = (places[starts[:steps]].searchsorted(asked, "right") - 1).clip(0)
    return np.asarray(share(hits[step], trials[step]).clip(0, 1))


def _calibrated(known: _Cells, is_hit: Array, asked: _Cells, width: int) -> Array:
    """By predicted class, which may say more than the score does.

    A score outside those seen with its class, as after a new threshold, goes by all classes.
    """
    bins = [cells.values - cells.values % width for cells in (known, asked)]
    seen, wanted = known.predicted << VALUE_BITS | bins[0], asked.predicted << VALUE_BITS | bins[1]
    chances, ordered = _isotonic(seen, is_hit, known.totals, wanted), np.sort(seen)
    neighbours = ordered.searchsorted(wanted, "right") - 1, ordered.searchsorted(wanted)
    classes = np.append(ordered >> VALUE_BITS, -1)[np.array(neighbours)]
    if (is_outside := (classes != asked.predicted).any(axis=0)).any():
        chances[is_outside] = _isotonic(bins[0], is_hit, known.totals, bins[1][is_outside])
    return chances


def expected_matrix(
    scoring: Scoring, code: int, width: int, labelled: Array, recent: Array, as_pairs: bool = False
) -> Array | None:
    """By actual, then predicted class. None while `labelled` is too little to calibrate on.

    Of `recent`, it takes the predictions, or `as_pairs` the pairs without regard to their labels.
    """
    size = len(scoring.classes)
    known = _Cells.of(part_of(labelled, code, SCORE), True)
    asked = _Cells.of(part_of(recent, code, SCORE), as_pairs)
    by_truth = np.bincount(known.actual, known.totals, size)
    by_answer = np.bincount(known.predicted, known.totals, size)
    answers = np.bincount(asked.predicted, asked.totals, size)
    uncalibrated = answers[by_answer < _FEWEST_OF_A_CLASS].sum()
    if (
        by_truth.sum() < _FEWEST_PAIRS
        or np.count_nonzero(by_truth >= _FEWEST_OF_A_CLASS) < 2
        or uncalibrated > _MOST_UNCALIBRATED * answers.sum() * (size > 2)
        or not answers.any()
    ):
        return None
    positive = scoring.positive
    is_hit = known.actual == (known.predicted if positive is None else positive)
    hits = np.bincount(
        asked.predicted, _calibrated(known, is_hit, asked, width) * asked.totals, size
    )
    if positive is not None:
        return np.array([answers - hits, hits] if positive == 1 else [hits, answers - hits])
    known = _Cells.of(part_of(labelled, code, RIVAL), True)
    asked = _Cells.of(part_of(recent, code, RIVAL), as_pairs)
    return np.asarray(np.diag(hits) + _whose_misses(known, asked, size) * (answers - hits))


def _whose_misses(known: _Cells, asked: _Cells, size: int) -> Array:
    """For each predicted class, the share of its errors that belongs to each actual class.

    Each runner-up points to the classes that it pointed to before, and weighs as it does now.
    """

    def by_rival(cells: _Cells) -> Array:
        return np.bincount(cells.values * size + cells.predicted, cells.totals, RIVALS * size)

    growth = share(by_rival(asked) + 1e-6, by_rival(known))[known.values * size + known.predicted]
    weights = known.totals * growth * (known.actual != known.predicted)
    misses = np.bincount(known.actual * size + known.predicted, weights, size * size)
    shares = misses.reshape(size, size) + 1e-12 * (1 - np.eye(size))  # Failing that, any class.
    return np.asarray(shares / shares.sum(axis=0))


def as_matrices(expected: list[Array | None], size: int) -> Matrices:
    """One that is None is empty, and so has no ratios."""
    filled = [np.zeros((size, size)) if matrix is None else matrix for matrix in expected]
    stack = np.reshape(filled, (-1, size, size))
    rows, actual, predicted = np.indices(stack.shape).reshape(3, -1)
    complete = np.zeros(stack.shape[:2], bool)
    return Matrices.of_cells(rows, actual, predicted, stack.ravel(), complete)


def describe_estimates(scoring: Scoring, expected: list[Array | None]) -> list[Json | None]:
    matrices = as_matrices(expected, len(scoring.classes))
    headlines = {metric: plain(scoring.headline(matrices, metric)) for metric in BASIC_RATIOS}
    ratios = {metric: plain(matrices.ratio(metric)) for metric in BASIC_RATIOS}
    predictions = matrices.pairs.tolist()

    def describe(row: int) -> Json:
        estimate: Json = {metric: values[row] for metric, values in headlines.items()}
        estimate["predictions"] = round(predictions[row])
        if scoring.positive is None:
            estimate["classes"] = {
                scoring.classes[code]: {metric: ratios[metric][row][code] for metric in ratios}
                for code in scoring.scored
            }
        return estimate

    return [None if one is None else describe(row) for row, one in enumerate(expected)]
