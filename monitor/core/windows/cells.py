"""Turns the join's deltas into the cells that windows, the history and reports add up."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.core.catalog import NOT_RECORDED
from monitor.core.jit import Array, i64, kernel, u64
from monitor.core.join.join import Deltas
from monitor.core.scores.codes import NO_SCORE, RIVALS
from monitor.core.windows.counts import (
    CLASS_BITS,
    DELAY,
    DUEL,
    KEYS,
    RIVAL,
    SCORE,
    SLOT_BITS,
    TOTALS,
    VALUE_BITS,
    WHOLE,
    counts_of,
    ranked,
    segment_value,
    tally,
)

DELAY_BINS_PER_DOUBLING = 8
LEFT_OUT = -1

Layer = tuple[int, Array | int, Array]  # A slot, and each delta's value and weight there.


class Columns(NamedTuple):
    """Deltas, with each field in an array of its own: NumPy is far quicker on those."""

    counted_ms: Array
    cohort_ms: Array
    predicted_ms: Array
    keys: Array  # In the WHOLE slot.
    weights: Array
    is_first: Array
    score_bins: Array
    delay_bins: Array


@kernel
def _fill(deltas: Array, bin_widths: Array, columns: Columns) -> None:
    for index in range(len(deltas)):
        delta = deltas[index]
        columns.counted_ms[index], columns.cohort_ms[index] = delta.counted_ms, delta.cohort_ms
        columns.predicted_ms[index] = delta.predicted_ms
        group = i64(delta.series) << SLOT_BITS + VALUE_BITS
        columns.keys[index] = (group << CLASS_BITS | delta.actual) << CLASS_BITS | delta.predicted
        columns.weights[index], columns.is_first[index] = delta.weight, delta.is_first
        columns.score_bins[index] = delta.score - delta.score % bin_widths[delta.series]
        delay_ms = np.float32(1 + delta.counted_ms - delta.predicted_ms)
        columns.delay_bins[index] = delta.is_first and math.log2(delay_ms) * DELAY_BINS_PER_DOUBLING


@kernel
def _spread(places: Array, ranks: Array, weights: Array, totals: Array) -> None:
    for layer in range(len(ranks)):
        for index in range(len(places)):
            if places[index] >= 0:
                totals[u64(places[index]), u64(ranks[layer, index])] += weights[layer, index]


class Batch:
    """Deltas of one kind. They are valid until the next batch, and the columns for good."""

    def __init__(self, deltas: Array, bin_widths: Array) -> None:
        self.deltas = deltas
        self.columns = Columns(*np.empty((len(Columns._fields), len(deltas)), np.int64))
        _fill(deltas, bin_widths, self.columns)
        self._ranges: dict[str, tuple[Array, int, int]] = {}

    def times(self, name: str) -> tuple[Array, int, int]:
        """One of the columns of times, with its least and its greatest."""
        if name not in self._ranges:
            times_ms = getattr(self.columns, name)
            self._ranges[name] = times_ms, int(times_ms.min()), int(times_ms.max())
        return self._ranges[name]


class Cells:
    """A batch's cells, numbered once so that each who counts them can do so cheaply."""

    def __init__(self, batch: Batch, layers: list[Layer]) -> None:
        self.batch = batch
        keys = np.empty((len(layers), len(batch.deltas)), np.int64)
        for row, (slot, values, _) in zip(keys, layers, strict=True):
            np.bitwise_or(batch.columns.keys, (slot << VALUE_BITS | values) << 2 * CLASS_BITS, row)
        self._weights = np.array([weights for _, _, weights in layers])
        self._keys, ranks = ranked(keys.ravel())
        self._ranks = ranks.reshape(keys.shape)

    @cached_property
    def counts(self) -> Array:
        return counts_of(self._keys, self._totals(np.zeros(self._ranks.shape[1], np.int64), 1)[0])

    def by_place(self, places: Array) -> Iterator[tuple[int, Array]]:
        """The counts in each place, given one for each delta. Negative places are left out."""
        least, last = int(places.min()), int(places.max())
        first = max(0, least)
        if least == last >= 0:
            yield first, self.counts
        elif first <= last and (last + 1 - first) * len(self._keys) <= 4 * self._ranks.size:
            totals = self._totals(places - first, last + 1 - first)
            for place in np.flatnonzero(totals.any(axis=1)).tolist():
                yield first + place, counts_of(self._keys, totals[place])
        elif first <= last:
            yield from self._by_scattered_place(places)

    def _totals(self, places: Array, size: int) -> Array:
        totals = np.zeros((size, len(self._keys)), np.int64)
        _spread(places, self._ranks, self._weights, totals)
        return totals

    def _by_scattered_place(self, places: Array) -> Iterator[tuple[int, Array]]:
        weights = self._weights * (places >= 0)
        counts = tally((places.clip(0) * len(self._keys) + self._ranks).ravel(), weights.ravel())
        places, ranks = np.divmod(counts[KEYS], len(self._keys))
        counts = np.stack([self._keys[ranks], counts[TOTALS]])
        edges = np.flatnonzero(np.diff(places, prepend=-1, append=-1))
        for start, stop in itertools.pairwise(edges.tolist()):
            yield int(places[start]), counts[:, start:stop].copy()


class Changes(NamedTuple):
    """The join's deltas as cells. A part with none is None."""

    matrices: Cells | None = None
    scores: Cells | None = None
    delays: Cells | None = None
    forecasts: Cells | None = None  # Predictions by score, whether they are ever labelled or not.
    predictions: Cells | None = None  # The same, by class alone.
    duels: Cells | None = None


def changes_of(deltas: Deltas, slots: list[int], bin_widths: Array, has_rivals: bool) -> Changes:
    """`slots` are the segment fields'. `bin_widths` is by series."""
    pairs, forecasts, duels = (Batch(part, bin_widths) if len(part) else None for part in deltas)
    found: dict[str, Cells | None] = {}
    if pairs:
        weights = pairs.columns.weights
        layers: list[Layer] = [(WHOLE, 0, weights)]
        for slot in slots:
            values = segment_value(pairs.deltas["segments"], slot).astype(np.int64)
            layers.append((slot, values, weights * (values != NOT_RECORDED)))
        found["matrices"], found["scores"] = Cells(pairs, layers), _scores(pairs, has_rivals)
        found["delays"] = Cells(pairs, [(DELAY, pairs.columns.delay_bins, pairs.columns.is_first)])
    if forecasts:
        found["forecasts"] = _scores(forecasts, has_rivals)
        found["predictions"] = Cells(forecasts, [(WHOLE, 0, forecasts.columns.weights)])
    if duels:
        others = duels.deltas["other_series"].astype(np.int64) << CLASS_BITS
        layers = [(DUEL, others | duels.deltas["other_predicted"], duels.columns.weights)]
        found["duels"] = Cells(duels, layers)
    return Changes(**found)


def _scores(batch: Batch, has_rivals: bool) -> Cells | None:
    bins = batch.columns.score_bins
    if not bins.any():
        return None
    weights = batch.columns.weights * (bins != NO_SCORE)
    layers: list[Layer] = [(SCORE, bins, weights)]
    if has_rivals:
        layers.append((RIVAL, batch.deltas["score"].astype(np.int64) % RIVALS, weights))
    return Cells(batch, layers)


def delay_ms_at(bins: Array | float) -> Array:
    """Where a delay's bin begins."""
    return np.asarray(np.exp2(np.divide(bins, DELAY_BINS_PER_DOUBLING)) - 1)
