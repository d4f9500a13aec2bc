"""Sliding windows of counts, exact to one bucket."""

from collections.abc import Callable, Iterable

import numpy as np

from monitor.config.task import Window
from monitor.core.jit import Array
from monitor.core.windows.cells import LEFT_OUT, Cells
from monitor.core.windows.counts import KEYS, Pile, add_up, negated, pile_up

Sieve = Callable[[Array], Array]  # Says which cells' keys to keep.


def sifted(pile: Pile, sieve: Sieve) -> Pile:
    masks = [sieve(counts[KEYS]) for counts in pile]
    if all(mask.all() for mask in masks):
        return pile
    return pile_up((), *(c.compress(mask, axis=1) for c, mask in zip(pile, masks, strict=True)))


def _cells_in(parts: Iterable[Array]) -> int:
    return sum(counts.shape[1] for counts in parts)


class SlidingWindow:
    """Buckets of sparse counts, so memory follows the cells in use and never the traffic."""

    def __init__(self, config: Window, buckets: dict[int, Pile], opened_ms: int) -> None:
        """What arrived before `opened_ms` was never in the window, so cannot move in it."""
        self.config, self.opened_ms = config, opened_ms
        self.bucket_ms = config.bucket_ms
        self.buckets = buckets
        self.shown = range(0)
        self._sum: Pile = ()
        self._summed: dict[int, Array] = {}  # The counts that are in `_sum`, by their `id`.

    @staticmethod
    def identity(config: Window) -> str:
        """Windows that agree on this hold the same counts, whatever their names."""
        return f"{config.clock}-{config.span_ms}-{config.delay_ms}"

    @property
    def start_ms(self) -> int:
        return self.shown.start * self.bucket_ms

    @property
    def pile(self) -> Pile:
        """Counts that add up to the buckets shown."""
        filling = self.shown.stop - 1  # It changes too often to be worth summing.
        wanted = {
            id(c): c for number, pile in self.buckets.items() if number < filling for c in pile
        }
        if wanted.keys() != self._summed.keys():
            self._sum_up(wanted)
        return self._sum + self.buckets.get(filling, ())

    @property
    def total(self) -> Array:
        return add_up(self.pile)

    def advance(self, clock_ms: int) -> None:
        end_ms = clock_ms - self.config.delay_ms
        # A delayed window leaves out its newest bucket, whose pairs are younger than the delay.
        stop = end_ms // self.bucket_ms + (self.config.delay_ms == 0)
        shown = range((end_ms - self.config.span_ms) // self.bucket_ms, stop)
        if shown != self.shown:
            self.buckets = {i: pile for i, pile in self.buckets.items() if i >= shown.start}
            self.shown = shown

    def add(self, cells: Cells, arrival: str = "counted_ms") -> None:
        """`arrival` names the time by which the deltas count as having arrived."""
        arrivals_ms, first_arrival_ms, _ = cells.batch.times(arrival)
        times_ms, *range_ms = cells.batch.times(
            arrival if self.config.clock == "arrival" else "cohort_ms"
        )
        first, last = (time_ms // self.bucket_ms - self.shown.start for time_ms in range_ms)
        if first == last >= 0 and first_arrival_ms >= self.opened_ms:
            found: Iterable[tuple[int, Array]] = [(first, cells.counts)]
        else:
            places = times_ms // self.bucket_ms - self.shown.start
            if first_arrival_ms < self.opened_ms:
                np.putmask(places, arrivals_ms < self.opened_ms, LEFT_OUT)
            found = cells.by_place(places)
        for place, counts in found:
            bucket = self.shown.start + place
            self.buckets[bucket] = pile_up(self.buckets.get(bucket, ()), counts)

    def _sum_up(self, wanted: dict[int, Array]) -> None:
        gone = [self._summed[key] for key in self._summed.keys() - wanted.keys()]
        if 2 * _cells_in(gone) >= _cells_in(self._summed.values()):
            self._sum, self._summed, gone = (), {}, []
        new = [counts for key, counts in wanted.items() if key not in self._summed]
        self._sum, self._summed = pile_up(self._sum, *map(negated, gone), *new), wanted

    def keep(self, sieve: Sieve) -> None:
        self.buckets = {number: sifted(pile, sieve) for number, pile in self.buckets.items()}
