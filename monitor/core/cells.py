"""Turns the join's deltas into the cells that windows, the history and reports add up."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.core.catalog import NOT_RECORDED
from monitor.core.counts import (
    CLASS_BITS,
    DELAY,
    DUEL,
    KEYS,
    RIVAL,
    SCORE,
    TOTALS,
    WHOLE,
    cell_key,
    distinct,
    group_key,
    segment_value,
    tally,
)
from monitor.core.jit import Array
from monitor.core.join import Deltas
from monitor.core.score_codes import NO_SCORE, RIVALS

DELAY_BINS_PER_DOUBLING = 8
LEFT_OUT = -1

Layer = tuple[int, Array | int, Array]  # A slot, and each delta's value and weight there.


class Cells:
    """Some deltas' cells, numbered once so that each who counts them can do so cheaply."""

    def __init__(self, deltas: Array, layers: list[Layer]) -> None:
        self.deltas = deltas
        whole = cell_key(group_key(deltas["series"].astype(np.int64)), *_classes(deltas))
        keys = np.concatenate(
            [whole | cell_key(group_key(0, slot, value), 0, 0) for slot, value, _ in layers]
        )
        self._weights = np.concatenate([weights for _, _, weights in layers], dtype=np.float64)
        codes, firsts = distinct(keys)
        order = np.argsort(keys[firsts])
        self._keys, self._ranks = keys[firsts[order]], np.argsort(order)[codes]

    @cached_property
    def counts(self) -> Array:
        totals = np.bincount(self._ranks, self._weights, len(self._keys)).astype(np.int64)
        return np.stack([self._keys[totals != 0], totals[totals != 0]])

    def by_place(self, places: Array) -> Iterator[tuple[int, Array]]:
        """The counts in each place, given one for each delta. Negative places are left out."""
        first, last = int(places.min()), int(places.max())
        if last < 0:
            return
        if first == last:
            yield first, self.counts
            return
        kept = slice(None) if first >= 0 else np.flatnonzero(places >= 0)
        ranks, weights = (a.reshape(-1, len(places))[:, kept] for a in (self._ranks, self._weights))
        counts = tally((places[kept] * len(self._keys) + ranks).ravel(), weights.ravel())
        places, ranks = np.divmod(counts[KEYS], len(self._keys))
        counts = np.stack([self._keys[ranks], counts[TOTALS]])
        edges = np.flatnonzero(np.diff(places, prepend=-1, append=-1))
        for start, stop in itertools.pairwise(edges.tolist()):
            yield int(places[start]), counts[:, start:stop].copy()


def _classes(deltas: Array) -> tuple[Array, Array]:
    return deltas["actual"], deltas["predicted"]


class Changes(NamedTuple):
    """One batch of deltas as cells, valid until the next. A part with none is None."""

    matrices: Cells | None
    scores: Cells | None
    delays: Cells | None
    forecasts: Cells | None  # Predictions by score, whether they are ever labelled or not.
    predictions: Cells | None  # The same, by class alone.
    duels: Cells | None


def changes_of(deltas: Deltas, slots: list[int], bin_widths: Array, has_rivals: bool) -> Changes:
    """`slots` are the segment fields'. `bin_widths` is by series."""
    pairs, forecasts, duels = deltas

    def cells(part: Array, layers: list[Layer]) -> Cells | None:
        return Cells(part, layers) if len(part) and layers else None

    def score_layers(part: Array) -> list[Layer]:
        codes = part["score"].astype(np.int64)
        if not codes.any():
            return []
        weights = part["weight"] * (codes != NO_SCORE)
        binned = codes - part["score"] % bin_widths[part["series"]]
        return [(SCORE, binned, weights), *[(RIVAL, codes % RIVALS, weights)][:has_rivals]]

    matrices: list[Layer] = [(WHOLE, 0, pairs["weight"])]
    for slot in slots:
        values = segment_value(pairs["segments"], slot).astype(np.int64)
        matrices.append((slot, values, pairs["weight"] * (values != NOT_RECORDED)))
    delays_ms = (pairs["counted_ms"] - pairs["predicted_ms"]).astype(np.float32)
    delays = (np.log2(1 + delays_ms) * DELAY_BINS_PER_DOUBLING).astype(np.int64)
    others = duels["other_series"].astype(np.int64) << CLASS_BITS | duels["other_predicted"]
    return Changes(
        cells(pairs, matrices),
        cells(pairs, score_layers(pairs)),
        cells(pairs, [(DELAY, delays, pairs["is_first"])]),
        cells(forecasts, score_layers(forecasts)),
        cells(forecasts, [(WHOLE, 0, forecasts["weight"])]),
        cells(duels, [(DUEL, others, duels["weight"])]),
    )


def delay_ms_at(bins: Array | float) -> Array:
    """Where a delay's bin begins."""
    return np.asarray(np.exp2(np.divide(bins, DELAY_BINS_PER_DOUBLING)) - 1)
