"""Sliding windows of counts, exact to one bucket."""

import itertools

import numpy as np

from monitor.config.task import Window
from monitor.core.counts import (
    CELL_BITS,
    KEYS,
    NO_COUNTS,
    cell_key,
    combine,
    group_key,
    segment_value,
    tally,
)
from monitor.core.jit import Array

NOT_RECORDED = 0  # The segment code of a prediction from before its field was configured.


class CellDeltas:
    """The join's deltas as cells: one for the series, and one for each segment field in use."""

    def __init__(self, deltas: Array, slots: list[int]) -> None:
        self.deltas = deltas
        series = deltas["series"].astype(np.int64)
        actual, predicted, weights = deltas["actual"], deltas["predicted"], deltas["weight"]
        self.layers = [(cell_key(group_key(series), actual, predicted), weights)]
        for slot in slots:
            values = segment_value(deltas["segments"], slot)
            cells = cell_key(group_key(series, slot, values), actual, predicted)
            self.layers.append((cells, weights * (values != NOT_RECORDED)))


class SlidingWindow:
    """Buckets of sparse counts, so memory follows the cells in use and never the traffic."""

    def __init__(self, config: Window, buckets: dict[int, Array]) -> None:
        self.config = config
        self.bucket_ms = config.bucket_ms
        self.buckets = buckets
        self.shown = range(0)
        self._total = NO_COUNTS
        self._added: list[Array] = []  # To the buckets shown, since `_total` was summed.

    @staticmethod
    def identity(config: Window) -> str:
        """Windows that agree on this hold the same counts, whatever their names."""
        return f"{config.clock}-{config.span_ms}-{config.delay_ms}"

    @property
    def start_ms(self) -> int:
        return self.shown.start * self.bucket_ms

    @property
    def total(self) -> Array:
        if self._added:
            self._total, self._added = combine([self._total, *self._added], []), []
        return self._total

    def advance(self, clock_ms: int) -> None:
        end_ms = clock_ms - self.config.delay_ms
        # A delayed window leaves out its newest bucket, whose pairs are younger than the delay.
        stop = end_ms // self.bucket_ms + (self.config.delay_ms == 0)
        shown = range((end_ms - self.config.span_ms) // self.bucket_ms, stop)
        if shown == self.shown:
            return
        entering = [self.buckets[i] for i in shown if i not in self.shown and i in self.buckets]
        leaving = [self.buckets[i] for i in self.shown if i not in shown and i in self.buckets]
        if entering or leaving:
            self._total = combine([self.total, *entering], leaving)
        self.buckets = {i: counts for i, counts in self.buckets.items() if i >= shown.start}
        self.shown = shown

    def add(self, cells: CellDeltas, opened_ms: int) -> None:
        """Pairs first counted before `opened_ms` were never in the window, so cannot move in it."""
        by_arrival = self.config.clock == "arrival"
        times_ms = cells.deltas["counted_ms" if by_arrival else "cohort_ms"]
        buckets = times_ms // self.bucket_ms - self.shown.start
        is_kept = (buckets >= 0) & (cells.deltas["counted_ms"] >= opened_ms)
        if not is_kept.any():
            return
        kept = slice(None) if is_kept.all() else is_kept
        prefixes = buckets[kept] << CELL_BITS
        for keys, weights in cells.layers:
            self._add_counts(tally(prefixes | keys[kept], weights[kept]))

    def _add_counts(self, counts: Array) -> None:
        buckets = (counts[KEYS] >> CELL_BITS) + self.shown.start
        counts[KEYS] &= (1 << CELL_BITS) - 1
        edges = np.flatnonzero(np.diff(buckets, prepend=-1, append=-1))
        for start, stop in itertools.pairwise(edges.tolist()):
            bucket, part = int(buckets[start]), counts[:, start:stop]
            self.buckets[bucket] = combine([self.buckets.get(bucket, NO_COUNTS), part], [])
            if bucket in self.shown:
                self._added.append(part)
