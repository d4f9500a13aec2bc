"""All the pairs so far, in eras by when they were predicted. Older eras are longer.

It lets a drop be compared with what went before, and scores be calibrated on settled labels.
"""

from typing import NamedTuple

import numpy as np

from monitor.core.arrays import ArrayKey, Arrays, load_piles, save_piles
from monitor.core.jit import Array
from monitor.core.windows.cells import Cells
from monitor.core.windows.counts import Pile, pile_up
from monitor.core.windows.sliding import Sieve, sifted

_SMALLEST_ERA = 16  # In pairs.
_FINENESS = 3  # Two eras merge once they are this many times smaller than all that follows.
_MOST_UNSORTED_BATCHES, _MOST_UNSORTED_PAIRS = 64, 100_000
_INDEX = ("eras", "", 0)


class Era(NamedTuple):
    start_ms: int  # It holds the cohorts from here to the next era's start.
    predicted_ms: int  # The latest arrival of one of its predictions.
    pairs: int
    pile: Pile


class History:
    def __init__(self, saved: Arrays, opened_ms: int) -> None:
        """It holds the cohorts after `opened_ms`, and starts afresh if that has changed."""
        index = saved[_INDEX].view(np.int64).tolist() if _INDEX in saved else []
        if index[:1] != [opened_ms]:
            saved, index = {}, [opened_ms, opened_ms]
        self._opened_ms, self._newest_ms = index[:2]
        piles = load_piles(saved, "era", "")
        self._eras = [
            Era(start_ms, predicted_ms, pairs, piles.get(start_ms, ()))
            for start_ms, predicted_ms, pairs in np.reshape(index[2:], (-1, 3)).tolist()
        ]
        self._index = saved.get(_INDEX)
        # Sorting into eras waits until they are asked for, as it costs as much for few as for many.
        self._unsorted: list[tuple[Array, Array, list[Cells]]] = []

    def add(self, matrices: Cells, scores: Cells | None) -> None:
        pairs, parts = matrices.batch.columns, [matrices, scores] if scores else [matrices]
        self._unsorted.append((pairs.cohort_ms, pairs.predicted_ms * pairs.is_first, parts))
        sizes = [len(cohorts_ms) for cohorts_ms, _, _ in self._unsorted]
        if len(sizes) >= _MOST_UNSORTED_BATCHES or sum(sizes) >= _MOST_UNSORTED_PAIRS:
            self._sort_all()

    @property
    def eras(self) -> tuple[Era, ...]:
        if self._unsorted:
            self._sort_all()
        return tuple(self._eras)

    def keep(self, sieve: Sieve) -> None:
        self._eras = [era._replace(pile=sifted(era.pile, sieve)) for era in self.eras]

    def save(self) -> dict[ArrayKey, Array]:
        eras = self.eras
        if self._index is None:
            times_ms = self._opened_ms, self._newest_ms
            self._index = np.array([*times_ms, *(n for era in eras for n in era[:3])])
        return {_INDEX: self._index} | save_piles("era", "", {e.start_ms: e.pile for e in eras})

    def _sort_all(self) -> None:
        self._open_eras(np.concatenate([cohorts_ms for cohorts_ms, _, _ in self._unsorted]))
        for batch in self._unsorted:
            self._sort(*batch)
        self._merge_small_eras()
        self._unsorted, self._index = [], None

    def _open_eras(self, cohorts_ms: Array) -> None:
        """Only past the newest cohort, so that a correction finds the era that its pair is in."""
        fresh_ms = np.sort(cohorts_ms[cohorts_ms > self._newest_ms])
        size = len(fresh_ms)
        if not size:
            return
        is_open = bool(self._eras) and self._eras[-1].pairs < _SMALLEST_ERA
        starts_ms = set() if is_open else {int(fresh_ms[0])}
        while (size := size * _FINENESS // (_FINENESS + 1)) >= _SMALLEST_ERA:
            starts_ms.add(int(fresh_ms[-size]))
        self._eras += [Era(start_ms, 0, 0, ()) for start_ms in sorted(starts_ms)]
        self._newest_ms = int(fresh_ms[-1])

    def _sort(self, cohorts_ms: Array, arrivals_ms: Array, parts: list[Cells]) -> None:
        if not (eras := self._eras):
            return
        edges_ms = [self._opened_ms + 1, *(era.start_ms for era in eras[1:])]
        places = np.searchsorted(edges_ms, cohorts_ms, "right") - 1
        latest_ms = np.zeros(len(eras) + 1, np.int64)  # The last is for those left out.
        np.maximum.at(latest_ms, places, arrivals_ms)
        sizes = np.bincount(places + 1)[1:]
        for place in np.flatnonzero(sizes).tolist():
            start_ms, predicted_ms, pairs, pile = eras[place]
            predicted_ms = max(predicted_ms, int(latest_ms[place]))
            eras[place] = Era(start_ms, predicted_ms, pairs + int(sizes[place]), pile)
        for cells in parts:
            for place, counts in cells.by_place(places):
                eras[place] = eras[place]._replace(pile=pile_up(eras[place].pile, counts))

    def _merge_small_eras(self) -> None:
        later, kept = sum(era.pairs for era in self._eras), list[Era]()
        for era in self._eras:
            later -= era.pairs
            if kept and _FINENESS * (kept[-1].pairs + era.pairs) <= later:
                start_ms, predicted_ms, pairs, pile = kept.pop()
                predicted_ms = max(predicted_ms, era.predicted_ms)
                era = Era(start_ms, predicted_ms, pairs + era.pairs, pile_up(pile, *era.pile))
            kept.append(era)
        self._eras = kept
