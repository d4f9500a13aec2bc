"""The arrays that the join's kernels work on, and how they report a change."""

from typing import NamedTuple

import numpy as np

from monitor.core.jit import Array, Record, i64, inline, kernel
from monitor.core.rows import (
    COUNTED,
    NO_CLASS,
    WAITING,
    read,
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
def touch(table: Table, slot: int) -> None:
    control = table.control[0]
    table.touched[control.touched] = slot
    control.touched += 1


@inline
def is_full(table: Table) -> bool:
    return i64(max(table.control[0].deltas, table.control[0].touched)) >= OUTPUT_LIMIT


@inline
def count_pair(table: Table, row: Record, weight: int, predicted_ms: int, now_ms: int) -> None:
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
def score(table: Table, row: Record, actual: int, now_ms: int) -> None:
    """Counts a prediction under `actual`: now if it was waiting, else where it was before."""
    predicted_ms = read(row.since)
    if row.stage == WAITING:
        row.stage = COUNTED
        write(row.since, now_ms)
        table.outcomes[PREDICTIONS, JOINED] += 1
    if row.actual != actual:
        count_pair(table, row, -1, predicted_ms, now_ms)
        row.actual = actual
        count_pair(table, row, +1, predicted_ms, now_ms)


@kernel
def count_series_rows(rows: Array, series: Array) -> None:
    for row in rows:
        if row.stage >= WAITING:
            series[row.series].rows += 1
