"""Every score is a view of the matrix, and most are so many hits out of so many trials."""

import math
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from monitor.config.alerts import Metric
from monitor.core.jit import Array, kernel
from monitor.core.windows.counts import KEYS, TOTALS, split_cell

METRICS: tuple[Metric, ...] = get_args(Metric)
Ratio = Metric | Literal["npv", "fpr", "prevalence", "majority_accuracy"]
Z_95 = 1.959964


def undercounted(is_immature: Array, classes: int, default_class: int | None) -> Array:
    """`Matrices.incomplete`, for groups whose default labels may not be in yet."""
    return np.asarray(is_immature[:, None] & (np.arange(classes) == default_class))


def share(part: Any, whole: Any) -> Array:
    """NaN where there is no whole."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.divide(part, whole))


@dataclass(frozen=True)
class Matrices:
    """Some confusion matrices, as one-versus-rest counts.

    Arrays are indexed by matrix, then class. A ratio of the whole matrix has a single column.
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
        cells = rows, actual[wanted], predicted[wanted], counts[TOTALS][wanted]
        return cls.of_cells(*cells, incomplete)

    @classmethod
    def of_cells(
        cls, rows: Any, actual: Array, predicted: Array, totals: Array, incomplete: Array
    ) -> "Matrices":
        def add_up(columns: Array, weights: Array) -> Array:
            sums = np.bincount(rows * incomplete.shape[1] + columns, weights, incomplete.size)
            return sums.astype(totals.dtype).reshape(incomplete.shape)

        tp = add_up(actual, totals * (actual == predicted))
        fn, fp = add_up(actual, totals) - tp, add_up(predicted, totals) - tp
        tn = (tp + fn).sum(axis=1, keepdims=True) - tp - fn - fp
        return cls(tp, fn, fp, tn, incomplete)

    @property
    def support(self) -> Array:
        return np.asarray(self.tp + self.fn)

    @property
    def pairs(self) -> Array:
        return np.asarray(self.support.sum(axis=1))

    def evidence(self, metric: Ratio) -> tuple[Array, Array]:
        """Hits and trials. Both are 0 where the metric rests on an undercounted class."""
        unknown = any_class = self.incomplete.any(axis=1, keepdims=True)
        match metric:
            case "precision":
                hits, misses = self.tp, self.fp
            case "recall":
                hits, misses, unknown = self.tp, self.fn, self.incomplete
            case "specificity":
                hits, misses, unknown = self.tn, self.fp, any_class & ~self.incomplete
            case "fpr":
                hits, misses, unknown = self.fp, self.tn, any_class & ~self.incomplete
            case "f1":
                hits, misses = self.tp, self.fp + self.fn
            case "npv":
                hits, misses = self.tn, self.fn
            case "prevalence":
                hits, misses = self.support, self.fp + self.tn
            case "accuracy":
                hits, misses = (cell.sum(axis=1, keepdims=True) for cell in (self.tp, self.fn))
            case "majority_accuracy":
                hits = self.support.max(axis=1, keepdims=True)
                misses = self.pairs[:, None] - hits
        return hits * ~unknown, (hits + misses) * ~unknown

    def ratio(self, metric: Ratio) -> Array:
        """NaN where undefined."""
        return score_of(metric, *self.evidence(metric))

    def average(self, metric: Ratio, weighted: bool = False) -> Array:
        """Over the classes for which it is defined, each alike or each by its pairs."""
        ratios = self.ratio(metric)
        weights = ~np.isnan(ratios) * (self.support if weighted else 1)
        return self.if_complete(share(np.nansum(ratios * weights, axis=1), weights.sum(axis=1)))

    def balanced_accuracy(self) -> Array:
        return np.where(np.count_nonzero(self.support, axis=1) > 1, self.average("recall"), np.nan)

    def mcc(self) -> Array:
        actual, predicted = (np.asarray(n, float) for n in (self.support, self.tp + self.fp))
        pairs = actual.sum(axis=1)

        def spread(one: Array, other: Array) -> Array:
            return np.asarray(pairs**2 - (one * other).sum(axis=1))

        covariance = self.tp.sum(axis=1) * pairs - (actual * predicted).sum(axis=1)
        scale = np.sqrt(spread(actual, actual) * spread(predicted, predicted))
        return self.if_complete(share(covariance * (scale > 0), scale))

    def if_complete(self, values: Array) -> Array:
        """One value for each matrix, made NaN where a class is undercounted."""
        return np.where(self.incomplete.any(axis=1), np.nan, values)


def score_of(metric: Ratio, hits: Any, trials: Any) -> Array:
    if metric == "f1":  # F1 weighs a hit twice.
        hits, trials = 2 * hits, trials + hits
    return share(hits, trials)


def wilson_interval(hits: Any, trials: Any) -> Array:
    """The 95% interval of a share, with its two ends in a last axis. NaN with no trials."""
    centre = hits + Z_95**2 / 2
    spread = Z_95 * np.sqrt(hits * (1 - share(hits, trials)) + Z_95**2 / 4)
    ends = [(centre + side * spread) / (trials + Z_95**2) for side in (-1, 1)]
    return np.asarray(np.stack(ends, axis=-1).clip(0, 1))


def hit_rate_at(metric: Metric, score: float) -> float:
    """The share of trials that are hits when the metric equals `score`."""
    return score / (2 - score) if metric == "f1" else score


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
