"""Gives each event its arrival, and puts the events in the order that a daemon would see."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monitor.core.arrival import EARLIEST_MS
from monitor.core.events import EVENT, LABEL, NO_TIME
from monitor.core.jit import Array, kernel
from monitor.core.join.rows import NO_CLASS
from monitor.core.windows.counts import distinct
from monitor.report.spool import Spool

_FETCHED_AT_ONCE = 1 << 19
_NEVER = np.iinfo(np.int64).max


def compact(indexes: Array) -> Array:
    """Halves the memory of what is kept for each row."""
    return indexes.astype(np.int32) if indexes.max(initial=0) < 2**31 else indexes


@dataclass
class Rows:
    """The spool holds the predictions, and then any labels that are rows of their own."""

    spool: Spool
    times_ms: Array  # Of each, or NO_TIME.
    labels: Array  # Of each prediction: the class that comes with it, or NO_CLASS.

    @property
    def predictions(self) -> slice:
        return slice(0, len(self.labels))

    @property
    def own_labels(self) -> slice:
        return slice(len(self.labels), None)

    def are_self_contained(self) -> bool:
        """Whether no row bears on another, so that the join need remember none."""
        if len(self.times_ms) > len(self.labels):
            return False
        keys = self.spool.column("key_low")
        keys.sort()
        return not (keys[1:] == keys[:-1]).any()

    def ids(self) -> Array:
        """A number for each row's id. 64 bits of hash decide, which the join does not rest on."""
        return compact(distinct(self.spool.column("key_low").view(np.int64))[0])


def _fill_from_neighbours(times_ms: Array) -> None:
    if len(known := np.flatnonzero(times_ms != NO_TIME)) not in (0, len(times_ms)):
        times_ms[:] = times_ms[known].repeat(np.diff(known[1:], prepend=0, append=len(times_ms)))


def fill_times(rows: Rows) -> None:
    """A row with no time takes that of its other half, or else that of the row above."""
    times_ms, predictions, labels = rows.times_ms, rows.predictions, rows.own_labels
    if (times_ms == NO_TIME).all():
        times_ms[predictions] = EARLIEST_MS + np.arange(len(rows.labels))
    if len(times_ms[labels]) and (times_ms == NO_TIME).any():
        ids = rows.ids()
        for own, other in ((predictions, labels), (labels, predictions)):
            earliest_ms, is_known = np.full(ids.max() + 1, _NEVER), times_ms[other] != NO_TIME
            np.minimum.at(earliest_ms, ids[other][is_known], times_ms[other][is_known])
            found_ms = earliest_ms[ids[own]]
            np.copyto(
                times_ms[own], found_ms, where=(times_ms[own] == NO_TIME) & (found_ms < _NEVER)
            )
            _fill_from_neighbours(times_ms[own])
    _fill_from_neighbours(times_ms)


def fill_labels(rows: Rows, default_class: int) -> int:
    """Gives the default to each prediction whose id has no label. Returns how many."""
    ids = rows.ids()
    is_labelled = np.zeros(ids.max() + 1, bool)
    is_labelled[ids[rows.own_labels]] = rows.spool.column("kind")[rows.own_labels] == LABEL
    is_labelled[ids[rows.predictions][rows.labels != NO_CLASS]] = True
    is_silent = ~is_labelled[ids[rows.predictions]]
    rows.labels[is_silent] = default_class
    return int(is_silent.sum())


@kernel
def _lay_out(stored: Array, times_ms: Array, labels: Array, events: Array) -> int:
    count = 0
    for index in range(len(stored)):
        events[count] = stored[index]
        events[count].arrival_ms = events[count].time_ms = times_ms[index]
        count += 1
        if labels[index] != NO_CLASS:
            events[count] = events[count - 1]
            label = events[count]
            label.kind, label.value = LABEL, labels[index]
            label.series = label.score = label.segments = 0
            count += 1
    return count


class Timeline:
    """Rows in order of time. Of equal times, labels go first and each file keeps its own order."""

    def __init__(self, rows: Rows, shift_ms: int) -> None:
        """To spare memory, it borrows `rows.times_ms` until it is closed."""
        self._spool, self._predictions = rows.spool, len(rows.labels)
        self._labels = np.append(rows.labels, np.uint8(NO_CLASS))
        self.times_ms, self._shift_ms, self._order = rows.times_ms, shift_ms, None
        self.times_ms += shift_ms
        self.last_prediction_ms = int(self.times_ms[rows.predictions].max())
        if len(rows.times_ms) > self._predictions or (rows.times_ms[1:] < rows.times_ms[:-1]).any():
            order = np.argsort(np.roll(self.times_ms, -self._predictions), kind="stable")
            order += self._predictions
            order %= len(self)
            self._order = compact(order)
            self.times_ms[:] = self.times_ms[self._order]
        self._fetched, self._fetched_from = np.empty(0, EVENT), 0

    def __len__(self) -> int:
        return len(self.times_ms)

    def close(self) -> None:
        self.times_ms -= self._shift_ms
        if self._order is not None:
            self.times_ms[self._order] = self.times_ms.copy()
        del self._order, self._fetched

    def possible_errors_ms(self) -> Array:
        """The times of the rows that may make a wrong pair, in order."""
        is_right = np.zeros(len(self), bool)
        is_right[: self._predictions] = (
            self._labels[:-1] == self._spool.column("value")[: self._predictions]
        )
        return np.asarray(self.times_ms[~is_right[self._indexes(0, len(self))]])

    def times_of(self, is_labels: bool, start: int, stop: int) -> Array:
        """When one stream's own rows arrive."""
        is_label = self._indexes(start, stop) >= self._predictions
        return np.asarray(self.times_ms[start:stop][is_label == is_labels])

    def events(self, start: int, stop: int) -> Iterator[Array]:
        """Those of some rows, in parts. Calls must follow on from each other."""
        while start < stop:
            if start == self._fetched_from + len(self._fetched):
                indexes = self._indexes(start, min(start + _FETCHED_AT_ONCE, len(self)))
                self._fetched, self._fetched_from = self._spool.take(indexes), start
            stored = self._fetched[start - self._fetched_from : stop - self._fetched_from]
            end = start + len(stored)
            labels = self._labels.take(self._indexes(start, end), mode="clip")
            events = np.empty(2 * len(stored), EVENT)
            yield events[: _lay_out(stored, self.times_ms[start:end], labels, events)]
            start = end

    def _indexes(self, start: int, stop: int) -> Array:
        return np.arange(start, stop) if self._order is None else self._order[start:stop]
