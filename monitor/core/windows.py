"""Sliding windows of counts, exact to one bucket."""

from collections.abc import Callable, Iterable

import numpy as np

from monitor.config.task import Window
from monitor.core.cells import LEFT_OUT, Cells
from monitor.core.counts import KEYS, NO_COUNTS, Pile, add_up, negated, pile_up
from monitor.core.jit import Array

Sieve = Callable[[Array], Array]  # Says which cells' keys to keep.


def sifted(pile: Pile, sieve: Sieve) -> Pile:
    masks = [sieve(counts[KEYS]) for counts in pile]
    if all(mask.all() for mask in masks):
        return pile
    return pile_up((), *(c.compress(mask, axis=1) for c, mask in zip(pile, masks, strict=True)))


class SlidingWindow:
    """Buckets of sparse counts, so memory follows the cells in use and never the traffic."""

    def __init__(self, config: Window, buckets: dict[int, Pile], opened_ms: int) -> None:
        """What arrived before `opened_ms` was never in the window, so cannot move in it."""
        self.config, self.opened_ms = config, opened_ms
        self.bucket_ms = config.bucket_ms
        self.buckets = buckets
        self.shown = range(0)
        self._total: Pile = ()
        self._added: list[Array] = []  # To the buckets shown, since `_total` was summed.

    @staticmethod
    def identity(config: Window) -> str:
        """Windows that agree on this hold the same counts, whatever their names."""
        return f"{config.clock}-{config.span_ms}-{config.delay_ms}"

    @property
    def start_ms(self) -> int:
        return self.shown.start * self.bucket_ms

    @property
    def pile(self) -> Pile:
        """The sum of the buckets shown."""
        self._total, self._added = pile_up(self._total, *self._added), []
        return self._total

    @property
    def total(self) -> Array:
        self._total = pile_up((), add_up(self.pile))
        return self._total[0] if self._total else NO_COUNTS

    def advance(self, clock_ms: int) -> None:
        end_ms = clock_ms - self.config.delay_ms
        # A delayed window leaves out its newest bucket, whose pairs are younger than the delay.
        stop = end_ms // self.bucket_ms + (self.config.delay_ms == 0)
        shown = range((end_ms - self.config.span_ms) // self.bucket_ms, stop)
        if shown == self.shown:
            return
        if shown.start >= self.shown.stop:
            self._total, self._added, self.shown = (), [], range(0)
        for number, pile in self.buckets.items():
            if (number in shown) != (number in self.shown):
                self._added += pile if number in shown else map(negated, pile)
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
            if bucket in self.shown:
                self._added.append(counts)

    def keep(self, sieve: Sieve) -> None:
        self._total = sifted(self.pile, sieve)
        self.buckets = {number: sifted(pile, sieve) for number, pile in self.buckets.items()}
