"""What the passing of time does to a row: its default label, and then its expiry."""

from monitor.core.jit import Record, i64, inline, kernel, prefetch
from monitor.core.join.rows import (
    DELETED,
    FREE,
    LABEL_ONLY,
    NO_CLASS,
    WAITING,
    bucket_of,
    read,
    unlink,
)
from monitor.core.join.table import (
    DEFAULTED,
    EXPIRED,
    LABELS,
    NEVER,
    PREDICTIONS,
    REGION_BITS,
    RUN_BITS,
    Table,
    is_full,
    score,
    touch,
)


@inline
def _awaits_default(control: Record, row: Record) -> bool:
    return bool(row.stage == WAITING and control.default_class != NO_CLASS)


@inline
def deadline_of(control: Record, row: Record) -> int:
    if _awaits_default(control, row):
        return read(row.since) + i64(control.default_after_ms)
    return max(read(row.since), read(row.label_arrival)) + i64(control.horizon_ms) + 1


@inline
def schedule(table: Table, slot: int) -> None:
    deadline_ms = deadline_of(table.control[0], table.rows[slot])
    run, region = slot >> RUN_BITS, slot >> RUN_BITS + REGION_BITS
    table.run_due[run] = min(table.run_due[run], deadline_ms)
    table.region_due[region] = min(table.region_due[region], deadline_ms)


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
def catch_up(table: Table, slot: int, now_ms: int) -> None:
    """Applies a row's deadlines up to `now_ms`. At least one must be due."""
    control, row = table.control[0], table.rows[slot]
    touch(table, slot)
    if _awaits_default(control, row):
        score(table, slot, control.default_class, deadline_of(control, row))
        table.outcomes[PREDICTIONS, DEFAULTED] += 1
    if deadline_of(control, row) <= now_ms:
        _expire(table, slot)


@inline
def _sweep_run(table: Table, run: int, now_ms: int) -> None:
    control = table.control[0]
    due_ms = NEVER
    for slot in range(run << RUN_BITS, min(run + 1 << RUN_BITS, control.rows_used)):
        prefetch(
            table.heads, bucket_of(table.heads, table.rows[min(slot + 32, control.rows_used - 1)])
        )
        row = table.rows[slot]
        if row.stage != FREE and deadline_of(control, row) <= now_ms:
            catch_up(table, slot, now_ms)
        if row.stage != FREE:
            due_ms = min(due_ms, deadline_of(control, row))
    table.run_due[run] = due_ms


@kernel
def sweep(table: Table, now_ms: int) -> bool:
    """Applies every deadline up to `now_ms`, until the output is full. Returns True when done."""
    for region in range(len(table.region_due)):
        if table.region_due[region] > now_ms:
            continue
        if is_full(table):
            return False
        due_ms = NEVER
        for run in range(region << REGION_BITS, region + 1 << REGION_BITS):
            if table.run_due[run] <= now_ms:
                _sweep_run(table, run, now_ms)
            due_ms = min(due_ms, table.run_due[run])
        table.region_due[region] = due_ms
    return True
