"""Joins predictions with labels: owns the rows, and feeds the kernels that change them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from monitor.config.task import STREAMS, TaskConfig
from monitor.core.jit import Array, kernel, whole
from monitor.core.join.deadlines import sweep
from monitor.core.join.growing import GrowingArray, Memory
from monitor.core.join.pairing import apply_events
from monitor.core.join.rows import FREE, NO_CLASS, ROW, UNCOMPARED, WAITING, relink
from monitor.core.join.table import (
    CHANGE_KINDS,
    CONTROL,
    DELTA,
    NEVER,
    OUTCOMES,
    OUTPUT_SIZE,
    REGION_BITS,
    RUN_BITS,
    SERIES,
    Table,
    count_series_rows,
)
from monitor.core.windows.counts import SEGMENT_BITS, SERIES_BITS, segment_value

_FIRST_ROWS = 1 << 14
_MAX_ROWS_PER_BUCKET = 1.75
_CHEAP_BUCKETS = 1 << 23


class Deltas(NamedTuple):
    pairs: Array
    forecasts: Array
    duels: Array


class RowChanges(NamedTuple):
    """Rows as they stand after a change. Laid over each other in order, they give the join."""

    slots: Array
    rows: Array
    freed: Array


@kernel
def _sort_out(rows: Array, touched: Array, changes: RowChanges) -> tuple[int, int]:
    """Copies each of the sorted `touched` rows once. Returns how many are held and freed."""
    held = freed = 0
    for index, slot in enumerate(touched):
        if index and slot == touched[index - 1]:
            continue
        if rows[slot].stage == FREE:
            changes.freed[freed] = slot
            freed += 1
        else:
            changes.slots[held] = slot
            changes.rows[held] = rows[slot]
            held += 1
    return held, freed


def _buckets_for(rows: int) -> int:
    """While they take little memory, buckets grow fourfold and outnumber the rows."""
    roomy = 1 << (max(rows, _FIRST_ROWS).bit_length() | 1)
    return max(min(roomy, _CHEAP_BUCKETS), 1 << int(rows / _MAX_ROWS_PER_BUCKET).bit_length())


class Join:
    def __init__(
        self, config: TaskConfig, default_class: int | None, memory: Memory, is_saved: bool
    ) -> None:
        self._is_saved = is_saved
        lateness_ms = config.max_lateness_ms
        self._control = np.zeros(1, CONTROL)
        self._control["horizon_ms"] = config.horizon_ms
        self._control["default_after_ms"] = config.default_after_ms
        self._control["default_class"] = NO_CLASS if default_class is None else default_class
        self._control["max_lateness_ms"] = NEVER if lateness_ms is None else lateness_ms
        self._control["rows_used"] = 1
        self._rows = GrowingArray(ROW, memory)
        self._rows.reserve(_FIRST_ROWS)
        self._heads = np.zeros(_FIRST_ROWS, np.uint32)
        self._run_due = self._region_due = np.zeros(0, np.int64)
        self._deltas = np.empty((len(CHANGE_KINDS), OUTPUT_SIZE), DELTA)
        self._touched = np.empty(OUTPUT_SIZE, np.uint32)
        self.is_swept = True
        self._unsaved: list[Array] = []
        self.series = np.zeros(1 << SERIES_BITS, SERIES)
        self.outcomes = np.zeros((len(STREAMS), len(OUTCOMES)), np.int64)

    @property
    def rows_held(self) -> int:
        return int(self._control["rows_held"][0])

    @property
    def memory_bytes(self) -> int:
        return self._rows_used * ROW.itemsize + self._heads.nbytes + self._run_due.nbytes

    @property
    def unsaved_changes(self) -> int:
        return sum(map(len, self._unsaved))

    @property
    def _rows_used(self) -> int:
        return int(self._control["rows_used"][0])

    def apply(self, events: Array, clock_ms: int, most_sweeps: int = NEVER) -> Iterator[Deltas]:
        """Applies events, then the deadlines up to `clock_ms`.

        Yields the changes to the counts, each valid until the next is asked for.
        A sweep stops once its output is full, and `is_swept` says whether the last one did not.
        """
        self._reserve(len(events))
        done = 0
        while done < len(events):
            done = apply_events(self._table(), events, done)
            yield from self._take_output()
        self.is_swept = False
        while not self.is_swept and (most_sweeps := most_sweeps - 1) >= 0:
            self.is_swept = sweep(self._table(), clock_ms)
            yield from self._take_output()

    def set_horizon(self, horizon_ms: int) -> None:
        self._control["horizon_ms"] = horizon_ms

    def take_changes(self) -> RowChanges:
        """The rows that have changed since the last call."""
        touched = np.concatenate([self._touched[:0], *self._unsaved])
        self._unsaved.clear()
        touched.sort()
        room = RowChanges(
            np.empty_like(touched), np.empty(len(touched), ROW), np.empty_like(touched)
        )
        held, freed = _sort_out(self._rows.items, touched, room)
        return RowChanges(room.slots[:held], room.rows[:held], room.freed[:freed])

    def restore(self, history: Iterable[RowChanges]) -> None:
        used = 1
        for slots, rows, freed in history:
            used = max(used, int(slots.max(initial=0)) + 1)
            self._rows.reserve(used)
            whole(self._rows.items)[slots] = whole(rows)
            self._rows.items["stage"][freed[freed < used]] = FREE
        self._control["rows_used"] = used
        self._rehash(used)
        count_series_rows(self._rows.items[:used], self.series)
        self._control["may_duel"] = np.count_nonzero(self.series["rows"]) > 1

    def close(self) -> None:
        """Hands the memory back now, however long this object is still referred to."""
        del self._rows, self._heads

    def keep_segments(self, mask: int) -> None:
        """Clears the segment codes outside `mask`, so that another field can take their place."""
        rows = self._rows.items[: self._rows_used]
        slots = np.flatnonzero(
            (rows["stage"] >= WAITING) & (rows["segments"] & ~np.uint32(mask) > 0)
        )
        rows["segments"][slots] &= mask
        self._unsaved.append(slots.astype(np.uint32))

    def clear_scores(self) -> None:
        rows = self._rows.items[: self._rows_used]
        slots = np.flatnonzero((rows["stage"] >= WAITING) & (rows["score"] & UNCOMPARED - 1 > 0))
        rows["score"][slots] &= UNCOMPARED
        self._unsaved.append(slots.astype(np.uint32))

    def segment_values_held(self, slot: int) -> Array:
        """How many rows hold each code of one segment field."""
        held = np.zeros(1 << SEGMENT_BITS, np.int64)
        for start in range(0, self._rows_used, OUTPUT_SIZE):
            rows = self._rows.items[start : min(start + OUTPUT_SIZE, self._rows_used)]
            values = segment_value(rows["segments"], slot)[rows["stage"] >= WAITING]
            held += np.bincount(values, minlength=len(held))
        return held

    def _reserve(self, new_rows: int) -> None:
        self._rows.reserve(self._rows_used + new_rows)
        if _buckets_for(self.rows_held + new_rows) > len(self._heads):
            self._rehash(self.rows_held + new_rows)
        regions = (len(self._rows.items) >> RUN_BITS + REGION_BITS) + 1
        if added := regions - len(self._region_due):
            # Zero is overdue, so the next sweep works out the true deadlines.
            self._region_due = np.pad(self._region_due, (0, added))
            self._run_due = np.pad(self._run_due, (0, added << REGION_BITS))

    def _rehash(self, rows: int) -> None:
        self._heads = np.zeros(_buckets_for(rows), np.uint32)
        free, held = relink(self._rows.items[: self._rows_used], self._heads)
        self._control["first_free"], self._control["rows_held"] = free, held

    def _table(self) -> Table:
        return Table(
            self._control,
            self._rows.items,
            self._heads,
            self._run_due,
            self._region_due,
            self.series,
            self.outcomes,
            self._deltas,
            self._touched,
        )

    def _take_output(self) -> Iterator[Deltas]:
        control = self._control[0]
        deltas, touched = control["deltas"].tolist(), int(control["touched"])
        control["deltas"] = control["touched"] = 0
        if touched and self._is_saved:
            self._unsaved.append(self._touched[:touched].copy())
        if any(deltas):
            yield Deltas(*(self._deltas[kind, :length] for kind, length in enumerate(deltas)))
