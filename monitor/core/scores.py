"""Every score is a view of the matrix: so many hits out of so many trials."""

import math
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from monitor.config.alerts import Metric
from monitor.core.counts import KEYS, TOTALS, split_cell
from monitor.core.jit import Array

METRICS: tuple[Metric, ...] = get_args(Metric)


@dataclass(frozen=True)
class Matrices:
    """The confusion matrices of some groups in one window, as one-versus-rest counts.

    Arrays are indexed by group, then class. Accuracy has a single column.
    """

    tp: Array
    fn: Array
    fp: Array
    tn: Array
    # Where silence is a label and the defaults have not matured: the class that is undercounted.
    incomplete: Array

    @classmethod
    def of(cls, counts: Array, groups: Array, incomplete: Array) -> "Matrices":
        """`groups` are ascending keys, and `incomplete` has a row for each."""
        group, actual, predicted = split_cell(counts[KEYS])
        wanted = np.isin(group, groups)
        rows = np.searchsorted(groups, group[wanted])
        actual, predicted, totals = actual[wanted], predicted[wanted], counts[TOTALS][wanted]

        def add_up(columns: Array, weights: Array) -> Array:
            sums = np.zeros(incomplete.shape, np.int64)
            np.add.at(sums, (rows, columns), weights)
            return sums

        tp = add_up(actual, totals * (actual == predicted))
        fn, fp = add_up(actual, totals) - tp, add_up(predicted, totals) - tp
        tn = (tp + fn).sum(axis=1, keepdims=True) - tp - fn - fp
        return cls(tp, fn, fp, tn, incomplete)

    @property
    def pairs(self) -> Array:
        return np.asarray((self.tp + self.fn).sum(axis=1))

    def evidence(self, metric: Metric) -> tuple[Array, Array]:
        """Hits and trials. Both are 0 where the metric rests on an undercounted class."""
        any_class = self.incomplete.any(axis=1, keepdims=True)
        match metric:
            case "precision":
                hits, misses, unknown = self.tp, self.fp, any_class
            case "recall":
                hits, misses, unknown = self.tp, self.fn, self.incomplete
            case "specificity":
                hits, misses, unknown = self.tn, self.fp, any_class & ~self.incomplete
            case "f1":
                hits, misses, unknown = self.tp, self.fp + self.fn, any_class
            case "accuracy":
                hits, misses = (cell.sum(axis=1, keepdims=True) for cell in (self.tp, self.fn))
                unknown = any_class
        return hits * ~unknown, (hits + misses) * ~unknown

    def ratio(self, metric: Metric) -> Array:
        """NaN where undefined."""
        return score_of(metric, *self.evidence(metric))


def score_of(metric: Metric, hits: Any, trials: Any) -> Array:
    if metric == "f1":  # F1 weighs a hit twice.
        hits, trials = 2 * hits, trials + hits
    with np.errstate(invalid="ignore"):
        return np.asarray(np.divide(hits, trials))


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    z_squared = 1.959964**2
    centre = hits + z_squared / 2
    spread = math.sqrt(z_squared * (hits * (trials - hits) / trials + z_squared / 4))
    return max(0.0, (centre - spread) / (trials + z_squared)), min(
        1.0, (centre + spread) / (trials + z_squared)
    )


def hit_rate_at(metric: Metric, score: float) -> float:
    """The share of trials that are hits when the metric equals `score`."""
    return score / (2 - score) if metric == "f1" else score
