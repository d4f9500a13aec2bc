"""The arrays that the join's kernels work on, and how they report a change."""

from typing import NamedTuple

import numpy as np

from monitor.core.jit import Array, Record, i64, inline, kernel
from monitor.core.join.rows import (
    COUNTED,
    NO_CLASS,
    NO_ROW,
    UNCOMPARED,
    WAITING,
    bucket_of,
    is_same_id,
    read,
    write,
)

# One pair, or one prediction, entering (+1) or leaving (-1) a cell.
DELTA = np.dtype(
    [
        ("counted_ms", "i8"),
        ("cohort_ms", "i8"),
        ("predicted_ms", "i8"),  # The prediction's arrival; after a correction, `counted_ms`.
        ("known_ms", "i8"),  # When this change arrived.
        ("segments", "u4"),
        ("score", "u4"),
        ("slot", "u4"),  # Of its row.
        ("series", "u2"),
        ("actual", "u1"),  # NO_CLASS for a prediction.
        ("predicted", "u1"),
        ("other_series", "u2"),  # With `other_predicted`, only in a duel.
        ("other_predicted", "u1"),
        ("is_first", "?"),  # Not a correction.
        ("weight", "i4"),
    ]
)
# Predictions are counted as they come, labelled or not. A duel is a pair beside one other
# model's or version's prediction for the same id.
CHANGE_KINDS = PAIR, FORECAST, DUEL = range(3)
SERIES = np.dtype([("rows", "i8"), ("first_ms", "i8"), ("last_ms", "i8")])
CONTROL = np.dtype(
    [
        ("horizon_ms", "i8"),
        ("default_after_ms", "i8"),
        ("default_class", "i8"),  # NO_CLASS where silence is not a label.
        ("max_lateness_ms", "i8"),
        ("may_duel", "i8"),  # Whether any id may have two predictions.
        ("rows_used", "i8"),
        ("rows_held", "i8"),
        ("first_free", "i8"),
        ("deltas", "i8", len(CHANGE_KINDS)),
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
    deltas: Array  # By kind.
    touched: Array  # Rows that changed, for the journal.


@inline
def touch(table: Table, slot: int) -> None:
    control = table.control[0]
    table.touched[control.touched] = slot
    control.touched += 1


@inline
def is_full(table: Table) -> bool:
    deltas = table.control[0].deltas
    most = max(deltas[PAIR], deltas[FORECAST], deltas[DUEL], table.control[0].touched)
    return i64(most) >= OUTPUT_LIMIT


@inline
def _report(table: Table, kind: int, slot: int, weight: int) -> Record:
    row, lengths = table.rows[slot], table.control[0].deltas
    delta = table.deltas[kind, lengths[kind]]
    lengths[kind] += 1
    delta.counted_ms = delta.predicted_ms = read(row.since)
    delta.cohort_ms = read(row.cohort)
    delta.segments, delta.score, delta.slot = row.segments, row.score & UNCOMPARED - 1, slot
    delta.series, delta.actual, delta.predicted = row.series, row.actual, row.predicted
    delta.is_first, delta.weight = False, weight
    return delta


@kernel
def _count_duels(table: Table, slot: int, weight: int) -> None:
    """Two rows duel for as long as they are counted under the same class."""
    row = table.rows[slot]
    other_slot = i64(table.heads[bucket_of(table.heads, row)])
    while other_slot != NO_ROW:
        other = table.rows[other_slot]
        is_rival = other_slot != slot and is_same_id(other, row) and other.score < UNCOMPARED
        if is_rival and other.actual == row.actual:
            for own_slot, rival in ((slot, other), (other_slot, row)):
                duel = _report(table, DUEL, own_slot, weight)
                duel.counted_ms = max(read(row.since), read(other.since))
                duel.cohort_ms = max(read(row.cohort), read(other.cohort))
                duel.other_series, duel.other_predicted = rival.series, rival.predicted
        other_slot = i64(other.next)


@inline
def _count_pair(table: Table, slot: int, weight: int, now_ms: int) -> Record:
    row = table.rows[slot]
    if table.control[0].may_duel and row.score < UNCOMPARED:
        _count_duels(table, slot, weight)
    delta = _report(table, PAIR, slot, weight)
    delta.known_ms = now_ms
    return delta


@inline
def count_row(table: Table, slot: int, weight: int, now_ms: int) -> None:
    """Puts a row in its cell, or takes it out ahead of a change."""
    if table.rows[slot].stage == WAITING:
        _report(table, FORECAST, slot, weight)
    elif table.rows[slot].actual != NO_CLASS:
        _count_pair(table, slot, weight, now_ms)


@inline
def score(table: Table, slot: int, actual: int, now_ms: int) -> None:
    """Counts a prediction under `actual`: now if it was waiting, else where it was before."""
    row = table.rows[slot]
    if row.stage == WAITING:
        predicted_ms = read(row.since)
        row.stage, row.actual = COUNTED, actual
        write(row.since, now_ms)
        table.outcomes[PREDICTIONS, JOINED] += 1
        delta = _count_pair(table, slot, +1, now_ms)
        delta.predicted_ms, delta.is_first = predicted_ms, True
    elif row.actual != actual:
        count_row(table, slot, -1, now_ms)
        row.actual = actual
        count_row(table, slot, +1, now_ms)


@kernel
def count_series_rows(rows: Array, series: Array) -> None:
    for row in rows:
        if row.stage >= WAITING:
            series[row.series].rows += 1
