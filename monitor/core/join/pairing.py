"""The rules of the join, as kernels: what each event does to its id's rows."""

from monitor.core.events import DELETION, NO_TIME, PREDICTION
from monitor.core.jit import Array, Record, i64, inline, kernel, prefetch
from monitor.core.join.deadlines import catch_up, deadline_of, schedule
from monitor.core.join.rows import (
    COUNTED,
    DELETED,
    FREE,
    LABEL_ONLY,
    MAX_COMPARED,
    NO_CLASS,
    NO_ROW,
    PREFETCH_DISTANCE,
    UNCOMPARED,
    WAITING,
    bucket_of,
    is_same_id,
    link,
    read,
    write,
)
from monitor.core.join.table import (
    ACCEPTED,
    DUPLICATE,
    EXPIRED,
    JOINED,
    LABELS,
    PREDICTIONS,
    RETRACTED,
    REVISED,
    Table,
    count_row,
    is_full,
    score,
    touch,
)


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
def _find(table: Table, event: Record) -> tuple[int, int, int]:
    """Of the id's rows: the first, the one that a prediction would fill, and how many compare."""
    first = own = NO_ROW
    compared = 0
    slot = i64(table.heads[bucket_of(table.heads, event)])
    while slot != NO_ROW:
        row = table.rows[slot]
        following = i64(row.next)
        if is_same_id(row, event):
            # The sweep runs between batches, and a batch can span any length of time.
            if deadline_of(table.control[0], row) <= event.arrival_ms:
                catch_up(table, slot, event.arrival_ms)
            if row.stage != FREE:
                first = slot if first == NO_ROW else first
                compared += row.stage >= WAITING and row.score < UNCOMPARED
                if row.stage == LABEL_ONLY or row.series == event.series:
                    own = slot
        slot = following
    return first, own, compared


@inline
def _take_prediction(table: Table, slot: int, event: Record, time_ms: int) -> None:
    row = table.rows[slot]
    row.predicted, row.segments = event.value, event.segments
    row.score = row.score & UNCOMPARED | event.score
    write(row.time, time_ms)
    if row.stage == WAITING:
        write(row.since, event.arrival_ms)
        lateness_ms = min(max(0, event.arrival_ms - time_ms), table.control[0].max_lateness_ms)
        write(row.cohort, max(1, event.arrival_ms - lateness_ms))
    table.series[event.series].last_ms = event.arrival_ms
    count_row(table, slot, +1, event.arrival_ms)


@inline
def _add_prediction(
    table: Table, event: Record, time_ms: int, sibling: int, slot: int, compared: int
) -> None:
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
    row.score = UNCOMPARED * (compared >= MAX_COMPARED)
    table.control[0].may_duel |= compared > 0
    series.rows += 1
    if series.first_ms == 0:
        series.first_ms = event.arrival_ms
    _take_prediction(table, slot, event, time_ms)
    label_age_ms = event.arrival_ms - read(row.label_arrival)
    if row.label < DELETED and label_age_ms <= table.control[0].horizon_ms:
        score(table, slot, row.label, event.arrival_ms)
    schedule(table, slot)
    touch(table, slot)


@inline
def _repeat_prediction(table: Table, event: Record, time_ms: int, slot: int) -> int:
    row = table.rows[slot]
    if time_ms < read(row.time):
        return DUPLICATE
    same_score = row.score & UNCOMPARED - 1 == event.score
    if same_score and row.predicted == event.value and row.segments == event.segments:
        if time_ms > read(row.time):
            write(row.time, time_ms)
            touch(table, slot)
        return DUPLICATE
    count_row(table, slot, -1, event.arrival_ms)
    _take_prediction(table, slot, event, time_ms)
    touch(table, slot)
    return REVISED


@inline
def _relabel(table: Table, slot: int, label: int, now_ms: int) -> None:
    row = table.rows[slot]
    if label != DELETED:
        if label != row.label:
            write(row.label_arrival, now_ms)
        # A repeat, too: this prediction may have come too late for the original.
        if row.stage != LABEL_ONLY:
            score(table, slot, label, now_ms)
    elif row.stage == COUNTED:
        score(table, slot, table.control[0].default_class, now_ms)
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
        schedule(table, slot)
    first = table.rows[slot]
    previous = i64(first.label)
    if label == DELETED and event.time_ms == NO_TIME:
        time_ms = _time_of_bare_deletion(first, event.arrival_ms)
    if previous != NO_CLASS and time_ms < read(first.label_time):
        return DUPLICATE
    while slot != NO_ROW:
        row = table.rows[slot]
        if is_same_id(row, event):
            write(row.label_time, time_ms)
            _relabel(table, slot, label, event.arrival_ms)
            touch(table, slot)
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
    """Loads, a link at each step, the chains that the coming events will look at."""
    if index + 4 * PREFETCH_DISTANCE < len(events):
        heads, rows = table.heads, table.rows
        prefetch(heads, bucket_of(heads, events[index + 4 * PREFETCH_DISTANCE]))
        first = heads[bucket_of(heads, events[index + 3 * PREFETCH_DISTANCE])]
        second = rows[heads[bucket_of(heads, events[index + 2 * PREFETCH_DISTANCE])]].next
        third = rows[rows[heads[bucket_of(heads, events[index + PREFETCH_DISTANCE])]].next].next
        for slot in (first, second, third):
            prefetch(rows, slot)
            prefetch(rows, slot + 1)  # Most rows straddle two cache lines.


@kernel
def apply_events(table: Table, events: Array, start: int) -> int:
    """Applies events in order until the output is full. Returns the next index."""
    for index in range(start, len(events)):
        if is_full(table):
            return index
        _prefetch_chains(table, events, index)
        event = events[index]
        if event.kind > DELETION:
            continue
        time_ms = event.arrival_ms if event.time_ms == NO_TIME else event.time_ms
        first, own, compared = _find(table, event)
        if event.kind != PREDICTION:
            table.outcomes[LABELS, _apply_label(table, event, time_ms, first)] += 1
        elif own == NO_ROW or table.rows[own].stage == LABEL_ONLY:
            _add_prediction(table, event, time_ms, first, own, compared)
            table.outcomes[PREDICTIONS, ACCEPTED] += 1
        else:
            table.outcomes[PREDICTIONS, _repeat_prediction(table, event, time_ms, own)] += 1
    return len(events)
