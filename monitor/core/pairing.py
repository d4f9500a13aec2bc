"""The rules of the join, as kernels: what each event, and the passing of time, does to a row."""

from typing import NamedTuple

import numpy as np

from monitor.core.events import DELETION, NO_TIME, PREDICTION
from monitor.core.jit import Array, Record, i64, inline, kernel, prefetch
from monitor.core.rows import (
    COUNTED,
    DELETED,
    FREE,
    LABEL_ONLY,
    NO_CLASS,
    NO_ROW,
    PREFETCH_DISTANCE,
    WAITING,
    bucket_of,
    link,
    read,
    unlink,
    write,
)

# One pair entering (+1) or leaving (-1) a cell.
DELTA = np.dtype(
    [
        ("counted_ms", "i8"),
        ("cohort_ms", "i8"),
        ("predicted_ms", "i8"),  # The prediction's arrival; after a correction, `counted_ms`.
        ("known_ms", "i8"),  # When this change arrived.
        ("segments", "u4"),
        ("series", "u2"),
        ("actual", "u1"),
        ("predicted", "u1"),
        ("weight", "i4"),
    ]
)
SERIES = np.dtype([("rows", "i8"), ("first_ms", "i8"), ("last_ms", "i8")])
CONTROL = np.dtype(
    [
        ("horizon_ms", "i8"),
        ("default_after_ms", "i8"),
        ("default_class", "i8"),  # NO_CLASS where silence is not a label.
        ("max_lateness_ms", "i8"),
        ("rows_used", "i8"),
        ("rows_held", "i8"),
        ("first_free", "i8"),
        ("deltas", "i8"),
        ("touched", "i8"),
    ]
)

OUTCOMES = ("accepted", "duplicate", "revised", "deleted", "joined", "expired", "defaulted")
ACCEPTED, DUPLICATE, REVISED, RETRACTED, JOINED, EXPIRED, DEFAULTED = range(len(OUTCOMES))
PREDICTIONS, LABELS = range(2)

# Deadlines are found by sweeping. Each run of rows, and each run of runs, notes its earliest.
RUN_BITS = 4
REGION_BITS = 8
NEVER = np.iinfo(np.int64).max

# A kernel hands back its output at this size. The buffers have room for one more event, which
# can mature, retract and recount a row for every series.
OUTPUT_LIMIT = 1 << 16
OUTPUT_SIZE = OUTPUT_LIMIT + 3 * (1 << 16)


class Table(NamedTuple):
    control: Array  # One CONTROL.
    rows: Array
    heads: Array
    run_due: Array
    region_due: Array
    series: Array
    outcomes: Array  # By stream and outcome.
    deltas: Array
    touched: Array  # Rows that changed, for the journal.


@inline
def _touch(table: Table, slot: int) -> None:
    control = table.control[0]
    table.touched[control.touched] = slot
    control.touched += 1


@inline
def _is_full(table: Table) -> bool:
    return i64(max(table.control[0].deltas, table.control[0].touched)) >= OUTPUT_LIMIT


@inline
def _count(table: Table, row: Record, weight: int, predicted_ms: int, now_ms: int) -> None:
    if row.actual == NO_CLASS:
        return
    control = table.control[0]
    delta = table.deltas[control.deltas]
    control.deltas += 1
    delta.counted_ms = read(row.since)
    delta.cohort_ms = read(row.cohort)
    delta.predicted_ms, delta.known_ms = predicted_ms, now_ms
    delta.segments = row.segments
    delta.series = row.series
    delta.actual = row.actual
    delta.predicted = row.predicted
    delta.weight = weight


@inline
def _score(table: Table, row: Record, actual: int, now_ms: int) -> None:
    """Counts a prediction under `actual`: now if it was waiting, else where it was before."""
    predicted_ms = read(row.since)
    if row.stage == WAITING:
        row.stage = COUNTED
        write(row.since, now_ms)
        table.outcomes[PREDICTIONS, JOINED] += 1
    if row.actual != actual:
        _count(table, row, -1, predicted_ms, now_ms)
        row.actual = actual
        _count(table, row, +1, predicted_ms, now_ms)


@inline
def _awaits_default(control: Record, row: Record) -> bool:
    return bool(row.stage == WAITING and control.default_class != NO_CLASS)


@inline
def _deadline(control: Record, row: Record) -> int:
    if _awaits_default(control, row):
        return read(row.since) + i64(control.default_after_ms)
    return max(read(row.since), read(row.label_arrival)) + i64(control.horizon_ms) + 1


@inline
def _schedule(table: Table, slot: int) -> None:
    deadline_ms = _deadline(table.control[0], table.rows[slot])
    run, region = slot >> RUN_BITS, slot >> RUN_BITS + REGION_BITS
    table.run_due[run] = min(table.run_due[run], deadline_ms)
    table.region_due[region] = min(table.region_due[region], deadline_ms)


@inline
def _allocate(table: Table, event: Record) -> int:
    control = table.control[0]
    slot = i64(control.first_free)
    if slot == NO_ROW:
        slot = control.rows_used
        control.rows_used += 1
    else:
        control.first_free = table.rows[slot].next
    control.rows_held += 1
    row = table.rows[slot]
    row.key_low, row.key_high = event.key_low, event.key_high
    row.stage, row.label, row.actual = LABEL_ONLY, NO_CLASS, NO_CLASS
    write(row.since, event.arrival_ms)
    write(row.label_arrival, 0)
    link(table.rows, table.heads, slot)
    return slot


@inline
def _expire(table: Table, slot: int) -> None:
    control, row = table.control[0], table.rows[slot]
    if row.stage == LABEL_ONLY:
        table.outcomes[LABELS, EXPIRED] += row.label < DELETED
    else:
        table.outcomes[PREDICTIONS, EXPIRED] += row.stage == WAITING
        table.series[row.series].rows -= 1
    unlink(table.rows, table.heads, slot)
    row.stage, row.next = FREE, control.first_free
    control.first_free = slot
    control.rows_held -= 1


@kernel
def _catch_up(table: Table, slot: int, now_ms: int) -> None:
    """Applies a row's deadlines up to `now_ms`. At least one must be due."""
    control, row = table.control[0], table.rows[slot]
    _touch(table, slot)
    if _awaits_default(control, row):
        _score(table, row, control.default_class, _deadline(control, row))
        table.outcomes[PREDICTIONS, DEFAULTED] += 1
    if _deadline(control, row) <= now_ms:
        _expire(table, slot)


@inline
def _is_same_id(row: Record, event: Record) -> bool:
    return bool(row.key_low == event.key_low and row.key_high == event.key_high)


@inline
def _find(table: Table, event: Record) -> tuple[int, int]:
    """The first row that is held for the event's id, and the one that a prediction would fill."""
    first = own = NO_ROW
    slot = i64(table.heads[bucket_of(table.heads, event)])
    while slot != NO_ROW:
        row = table.rows[slot]
        following = i64(row.next)
        if _is_same_id(row, event):
            # The sweep runs between batches, and a batch can span any length of time.
            if _deadline(table.control[0], row) <= event.arrival_ms:
                _catch_up(table, slot, event.arrival_ms)
            if row.stage != FREE:
                first = slot if first == NO_ROW else first
                if row.stage == LABEL_ONLY or row.series == event.series:
                    own = slot
        slot = following
    return first, own


@inline
def _take_prediction(table: Table, slot: int, event: Record, time_ms: int) -> None:
    row = table.rows[slot]
    row.predicted, row.score, row.segments = event.value, event.score, event.segments
    write(row.time, time_ms)
    if row.stage == WAITING:
        write(row.since, event.arrival_ms)
        lateness_ms = min(max(0, event.arrival_ms - time_ms), table.control[0].max_lateness_ms)
        write(row.cohort, max(1, event.arrival_ms - lateness_ms))
    table.series[event.series].last_ms = event.arrival_ms


@inline
def _add_prediction(table: Table, event: Record, time_ms: int, sibling: int, slot: int) -> None:
    if slot == NO_ROW:
        slot = _allocate(table, event)
        if sibling != NO_ROW:
            table.rows[slot].label = table.rows[sibling].label
            write(table.rows[slot].label_time, read(table.rows[sibling].label_time))
            write(table.rows[slot].label_arrival, read(table.rows[sibling].label_arrival))
    elif table.rows[slot].label < DELETED:
        table.outcomes[LABELS, JOINED] += 1
    row, series = table.rows[slot], table.series[event.series]
    row.stage, row.series = WAITING, event.series
    series.rows += 1
    if series.first_ms == 0:
        series.first_ms = event.arrival_ms
    _take_prediction(table, slot, event, time_ms)
    label_age_ms = event.arrival_ms - read(row.label_arrival)
    if row.label < DELETED and label_age_ms <= table.control[0].horizon_ms:
        _score(table, row, row.label, event.arrival_ms)
    _schedule(table, slot)
    _touch(table, slot)


@inline
def _repeat_prediction(table: Table, event: Record, time_ms: int, slot: int) -> int:
    row = table.rows[slot]
    if time_ms < read(row.time):
        return DUPLICATE
    same_score = row.score == event.score or (np.isnan(row.score) and np.isnan(event.score))
    if same_score and row.predicted == event.value and row.segments == event.segments:
        if time_ms > read(row.time):
            write(row.time, time_ms)
            _touch(table, slot)
        return DUPLICATE
    _count(table, row, -1, read(row.since), event.arrival_ms)
    _take_prediction(table, slot, event, time_ms)
    _count(table, row, +1, read(row.since), event.arrival_ms)
    _touch(table, slot)
    return REVISED


@inline
def _relabel(table: Table, row: Record, label: int, now_ms: int) -> None:
    if label != DELETED:
        if label != row.label:
            write(row.label_arrival, now_ms)
        # A repeat, too: this prediction may have come too late for the original.
        if row.stage != LABEL_ONLY:
            _score(table, row, label, now_ms)
    elif row.stage == COUNTED:
        _score(table, row, table.control[0].default_class, now_ms)
    row.label = label


@inline
def _time_of_bare_deletion(row: Record, now_ms: int) -> int:
    """A tombstone can carry no time. It comes just after the label that it finds."""
    if row.label == NO_CLASS:
        return 0
    known_ms = read(row.label_time)
    return known_ms + (row.label != DELETED and known_ms < now_ms)


@inline
def _apply_label(table: Table, event: Record, time_ms: int, slot: int) -> int:
    label = DELETED if event.kind == DELETION else i64(event.value)
    if slot == NO_ROW:
        slot = _allocate(table, event)
        _schedule(table, slot)
    first = table.rows[slot]
    previous = i64(first.label)
    if label == DELETED and event.time_ms == NO_TIME:
        time_ms = _time_of_bare_deletion(first, event.arrival_ms)
    if previous != NO_CLASS and time_ms < read(first.label_time):
        return DUPLICATE
    while slot != NO_ROW:
        row = table.rows[slot]
        if _is_same_id(row, event):
            write(row.label_time, time_ms)
            _relabel(table, row, label, event.arrival_ms)
            _touch(table, slot)
        slot = i64(row.next)
    if label == previous:
        return DUPLICATE
    if label == DELETED:
        table.outcomes[LABELS, EXPIRED] += first.stage == LABEL_ONLY and previous < DELETED
        return RETRACTED
    if previous < DELETED:
        return REVISED
    table.outcomes[LABELS, JOINED] += first.stage != LABEL_ONLY
    return ACCEPTED


@inline
def _prefetch_chains(table: Table, events: Array, index: int) -> None:
    """Loads, in three steps, what the coming events will look at."""
    if index + 3 * PREFETCH_DISTANCE < len(events):
        heads, rows = table.heads, table.rows
        prefetch(heads, bucket_of(heads, events[index + 3 * PREFETCH_DISTANCE]))
        first = heads[bucket_of(heads, events[index + 2 * PREFETCH_DISTANCE])]
        second = rows[heads[bucket_of(heads, events[index + PREFETCH_DISTANCE])]].next
        for slot in (first, second):
            prefetch(rows, slot)
            prefetch(rows, slot + 1)  # Most rows straddle two cache lines.


@kernel
def apply_events(table: Table, events: Array, start: int) -> int:
    """Applies events in order until the output is full. Returns the next index."""
    for index in range(start, len(events)):
        if _is_full(table):
            return index
        _prefetch_chains(table, events, index)
        event = events[index]
        if event.kind > DELETION:
            continue
        time_ms = event.arrival_ms if event.time_ms == NO_TIME else event.time_ms
        first, own = _find(table, event)
        if event.kind != PREDICTION:
            table.outcomes[LABELS, _apply_label(table, event, time_ms, first)] += 1
        elif own == NO_ROW or table.rows[own].stage == LABEL_ONLY:
            _add_prediction(table, event, time_ms, first, own)
            table.outcomes[PREDICTIONS, ACCEPTED] += 1
        else:
            table.outcomes[PREDICTIONS, _repeat_prediction(table, event, time_ms, own)] += 1
    return len(events)


@inline
def _sweep_run(table: Table, run: int, now_ms: int) -> None:
    control = table.control[0]
    due_ms = NEVER
    for slot in range(run << RUN_BITS, min(run + 1 << RUN_BITS, control.rows_used)):
        prefetch(
            table.heads, bucket_of(table.heads, table.rows[min(slot + 32, control.rows_used - 1)])
        )
        row = table.rows[slot]
        if row.stage != FREE and _deadline(control, row) <= now_ms:
            _catch_up(table, slot, now_ms)
        if row.stage != FREE:
            due_ms = min(due_ms, _deadline(control, row))
    table.run_due[run] = due_ms


@kernel
def sweep(table: Table, now_ms: int) -> bool:
    """Applies every deadline up to `now_ms`, until the output is full. Returns True when done."""
    for region in range(len(table.region_due)):
        if table.region_due[region] > now_ms:
            continue
        if _is_full(table):
            return False
        due_ms = NEVER
        for run in range(region << REGION_BITS, region + 1 << REGION_BITS):
            if table.run_due[run] <= now_ms:
                _sweep_run(table, run, now_ms)
            due_ms = min(due_ms, table.run_due[run])
        table.region_due[region] = due_ms
    return True


@kernel
def count_series_rows(rows: Array, series: Array) -> None:
    for row in rows:
        if row.stage >= WAITING:
            series[row.series].rows += 1
