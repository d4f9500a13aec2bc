"""Chooses how wide each series' score bins are.

They start as narrow as codes allow, and widen once there are many, unless that would blur the
ranking. Wide bins hold narrow ones whole, so counts of either width add up.
"""

import numpy as np

from monitor.core.jit import Array
from monitor.core.scores.codes import RIVALS, WIDEST_BIN
from monitor.core.windows.counts import (
    KEYS,
    NO_COUNTS,
    SCORE,
    SERIES_BITS,
    TOTALS,
    add,
    cell_key,
    group_key,
    part_of,
    split_cell,
    split_group,
    tally,
)

_ENOUGH_BINS, _MOST_BINS = 1000, 10_000
# The chance that two scores share a bin may grow by this much. For a bell curve, that is bins of
# a tenth of its deviation, which moves the AUC by about 0.0001.
_MOST_TIES = 0.03


def widened(counts: Array, width: int) -> Array:
    """Cells of the SCORE slot, in bins of `width`."""
    codes = split_group(split_cell(counts[KEYS])[0])[2]
    excess = codes % width
    return tally(counts[KEYS] - cell_key(excess, 0, 0), counts[TOTALS]) if excess.any() else counts


def _ties(counts: Array) -> float:
    return float(np.square(counts[TOTALS] / counts[TOTALS].sum()).sum())


class ScoreBins:
    def __init__(self, chosen: dict[int, int], has_rivals: bool) -> None:
        """Keeps `chosen`, the widths by series, up to date."""
        self._chosen, self._narrowest = chosen, RIVALS if has_rivals else 1
        self.widths = np.full(1 << SERIES_BITS, self._narrowest, np.uint32)
        self.widths[list(chosen)] = np.maximum(list(chosen.values()), self._narrowest)
        self._seen: dict[int, Array] = {}

    def survey(self, forecasts: Array) -> None:
        series, codes = forecasts["series"], forecasts["score"]
        widths = self.widths[series]
        if not len(unsure := np.flatnonzero((widths < WIDEST_BIN) & (codes > 0))):
            return
        binned = (codes - codes % widths)[unsure]
        keys = cell_key(group_key(series[unsure].astype(np.int64), SCORE, binned), 0, 0)
        counts = tally(keys, np.ones(len(keys)))
        for code in np.flatnonzero(np.bincount(series[unsure])).tolist():
            self._seen[code] = add(self._seen.get(code, NO_COUNTS), part_of(counts, code))
            self._widen(code)

    def forget(self, code: int) -> None:
        self._chosen.pop(code, None)
        self._seen.pop(code, None)
        self.widths[code] = self._narrowest

    def _widen(self, code: int) -> None:
        while (seen := self._seen[code]).shape[1] > _ENOUGH_BINS:
            width = 10 * int(self.widths[code])
            wider = widened(seen, width)
            if seen.shape[1] <= _MOST_BINS and _ties(wider) - _ties(seen) > _MOST_TIES:
                return
            self.widths[code] = self._chosen[code] = width
            self._seen[code] = wider if width < WIDEST_BIN else NO_COUNTS
