"""What a histogram of scores by true class says: the matrix at each threshold, and the curves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.core.jit import Array
from monitor.core.join.rows import NO_CLASS
from monitor.core.scores.codes import decode_scores
from monitor.core.scores.matrices import Matrices, share
from monitor.core.windows.counts import KEYS, TOTALS, split_cell, split_group

_CALIBRATION_BINS = 10
_MOST_BLUR, _FEWEST_TO_TELL = 0.1, 30


def chance_above(one: Array, other: Array) -> float:
    """For two histograms, that a draw from `one` is the higher. A tie counts half."""
    return float(share(one @ (other.cumsum() - other / 2), float(one.sum()) * other.sum()))


@dataclass(frozen=True)
class Ranking:
    """Arrays are by bin, lowest first. No bin is empty."""

    codes: Array  # Where each begins.
    width: int
    positives: Array
    negatives: Array
    flagged: Array  # How many the model itself called positive.
    caught: int  # The positives among those.

    @classmethod
    def of(cls, scores: Array, width: int, positive: int | None) -> "Ranking":
        """From one series' SCORE cells. With no `positive` class, a right answer is positive."""
        groups, actual, predicted = split_cell(scores[KEYS])
        is_labelled = actual != NO_CLASS
        actual, predicted = actual[is_labelled], predicted[is_labelled]
        totals, codes = scores[TOTALS][is_labelled], split_group(groups[is_labelled])[2]
        codes, bins = np.unique(codes - codes % width, return_inverse=True)
        wanted = predicted if positive is None else positive
        is_positive, is_flagged = actual == wanted, predicted == wanted
        columns = np.array(
            [np.bincount(bins, totals * mask) for mask in (is_positive, ~is_positive, is_flagged)],
            np.int64,
        )
        is_used = columns.any(axis=0)
        positives, negatives, flagged = columns[:, is_used]
        caught = int(totals @ (is_positive & is_flagged))
        return cls(codes[is_used], width, positives, negatives, flagged, caught)

    @cached_property
    def edges(self) -> Array:
        """The code of each threshold: each bin's start, and one past the last."""
        return np.append(self.codes, self.codes[-1:] + self.width)

    @cached_property
    def matrices(self) -> Matrices:
        """One for each of `edges`."""
        return self._matrices(*(np.append(0, n.cumsum()) for n in (self.positives, self.negatives)))

    @property
    def as_predicted(self) -> Matrices:
        """The model's own matrix, over the pairs that have a score."""
        fn = self.positives.sum(keepdims=True) - self.caught
        return self._matrices(
            fn, self.negatives.sum() - self.flagged.sum() + np.array([self.caught])
        )

    @property
    def is_blurred(self) -> bool:
        """Whether bins that were widened for other scores hide too much of the order of these."""
        pairs = self.positives + self.negatives
        # One bin that stands alone is most likely one score, such as 0, and so a true tie.
        neighbours = np.diff(self.codes) == self.width
        ties = (pairs[1:] * neighbours) @ pairs[:-1].astype(float)
        return bool(
            self.width > 1
            and pairs.sum() >= _FEWEST_TO_TELL
            and ties > _MOST_BLUR * float(pairs.sum()) ** 2
        )

    @property
    def roc_auc(self) -> float:
        return chance_above(self.positives, self.negatives)

    @property
    def average_precision(self) -> float:
        precisions = self.matrices.ratio("precision")[:-1, 0]
        return float(share(self.positives @ precisions, self.positives.sum()))

    @property
    def calibration_error(self) -> float:
        """The mean gap between score and outcome, over ten equal ranges. NaN outside 0 to 1."""
        starts, middles = decode_scores(np.add.outer([0, self.width // 2], self.codes))
        if not len(starts) or starts[0] < 0 or starts[-1] > 1:
            return np.nan
        pairs = self.positives + self.negatives
        ranges = (starts * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
        gaps = np.bincount(ranges, middles.clip(max=1) * pairs - self.positives)
        return float(abs(gaps).sum() / pairs.sum())

    def highest_reaching(self, recall: float) -> int:
        """The index of the highest threshold that gives at least `recall`."""
        return int(np.count_nonzero(self.matrices.ratio("recall") >= recall)) - 1

    def _matrices(self, fn: Array, tn: Array) -> Matrices:
        cells = self.positives.sum() - fn, fn, self.negatives.sum() - tn, tn
        tp, fn, fp, tn = (cell[:, None] for cell in cells)
        return Matrices(tp, fn, fp, tn, np.zeros(tp.shape, bool))
