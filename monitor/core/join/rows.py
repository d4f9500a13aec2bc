"""The join's memory: a row for each prediction, found by the hash of its id.

An id's label is copied into each of its rows; a label that comes first has a row to itself until
a prediction takes that row over. Rows that share a hash bucket are chained through `next`.
"""

import numpy as np

from monitor.core.jit import Array, Record, i64, inline, kernel, prefetch, u64

# Milliseconds in 48 bits. Five of these in place of int64 keep an id under 64 bytes.
STAMP = np.dtype([("high", "<i4"), ("low", "<u2")])
STAMP_LOW_BITS = 16

# Stored as it is in the journal: a change here needs a new state format.
ROW = np.dtype(
    [
        ("key_low", "<u8"),
        ("key_high", "<u4"),
        ("next", "<u4"),  # In the chain, or in the list of free rows. Rebuilt on restore.
        ("stage", "u1"),
        ("label", "u1"),  # The id's label: a class, NO_CLASS or DELETED.
        ("series", "<u2"),
        ("since", STAMP),  # WAITING: the prediction's arrival. COUNTED: when first counted.
        ("label_arrival", STAMP),
        ("time", STAMP),
        ("label_time", STAMP),
        ("predicted", "u1"),
        ("actual", "u1"),  # What the pair is counted under now, or NO_CLASS.
        ("cohort", STAMP),  # When the prediction was made, as of when it was first counted.
        ("score", "<u4"),  # The code, and UNCOMPARED.
        ("segments", "<u4"),
    ]
)
FREE, LABEL_ONLY, WAITING, COUNTED = range(4)
DELETED, NO_CLASS = 254, 255
# Only an id's first few predictions are compared with each other, as that costs their square.
MAX_COMPARED, UNCOMPARED = 8, 1 << 31
NO_ROW = 0  # Row 0 is never used.

PREFETCH_DISTANCE = 8


@inline
def read(stamp: Record) -> int:
    return i64(stamp.high) << STAMP_LOW_BITS | i64(stamp.low)


@inline
def write(stamp: Record, time_ms: int) -> None:
    stamp.high = time_ms >> STAMP_LOW_BITS
    stamp.low = time_ms & (1 << STAMP_LOW_BITS) - 1


@inline
def bucket_of(heads: Array, keyed: Record) -> u64:
    return u64(keyed.key_low & u64(len(heads) - 1))


@inline
def is_same_id(one: Record, other: Record) -> bool:
    return bool(one.key_low == other.key_low and one.key_high == other.key_high)


@inline
def link(rows: Array, heads: Array, slot: int) -> None:
    bucket = bucket_of(heads, rows[slot])
    rows[slot].next = heads[bucket]
    heads[bucket] = slot


@inline
def unlink(rows: Array, heads: Array, slot: int) -> None:
    bucket = bucket_of(heads, rows[slot])
    if heads[bucket] == slot:
        heads[bucket] = rows[slot].next
        return
    previous = heads[bucket]
    while rows[previous].next != slot:
        previous = rows[previous].next
    rows[previous].next = rows[slot].next


@kernel
def relink(rows: Array, heads: Array) -> tuple[int, int]:
    """Rebuilds the chains in empty `heads`. Returns the first free row, and the rows held."""
    first_free, held = NO_ROW, 0
    for slot in range(len(rows) - 1, NO_ROW, -1):
        prefetch(heads, bucket_of(heads, rows[max(slot - 4 * PREFETCH_DISTANCE, NO_ROW)]))
        if rows[slot].stage == FREE:
            rows[slot].next = first_free
            first_free = slot
        else:
            link(rows, heads, slot)
            held += 1
    return first_free, held
