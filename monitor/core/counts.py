"""Sparse integer counts, and the keys that name a cell of a confusion matrix."""

from typing import Any

import numpy as np

from monitor.core.jit import Array, i64, kernel

# A cell's key, from high bits to low: series, segment slot, segment value, actual, predicted.
# The first three name a group, which owns one matrix. Slot 0 is the series as a whole.
CLASS_BITS = 8
VALUE_BITS = 8
SLOT_BITS = 3
SERIES_BITS = 16
CELL_BITS = SERIES_BITS + SLOT_BITS + VALUE_BITS + 2 * CLASS_BITS

# Counts are a 2 x n array: ascending keys, and their non-zero counts. They are never changed in
# place, so snapshots and checkpoints can share them.
KEYS, TOTALS = 0, 1
NO_COUNTS: Array = np.zeros((2, 0), np.int64)

_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_FEW_SLOTS = 1024


def group_key(series: Any, slot: Any = 0, value: Any = 0) -> Any:
    return (series << SLOT_BITS | slot) << VALUE_BITS | value


def split_group(group: Any) -> tuple[Any, Any, Any]:
    """The series, slot and value."""
    rest, value = divmod(group, 1 << VALUE_BITS)
    return *divmod(rest, 1 << SLOT_BITS), value


def segment_value(segments: Array, slot: int) -> Array:
    """One field's code, out of the four that a prediction keeps in one word."""
    return np.asarray(segments >> VALUE_BITS * (slot - 1)).astype(np.uint8)


def cell_key(group: Array, actual: Array, predicted: Array) -> Array:
    return np.asarray((group << CLASS_BITS | actual) << CLASS_BITS | predicted)


def split_cell(cell: Array) -> tuple[Array, Array, Array]:
    """The group, actual class and predicted class."""
    mask = (1 << CLASS_BITS) - 1
    return cell >> 2 * CLASS_BITS, cell >> CLASS_BITS & mask, cell & mask


@kernel
def _number_keys(keys: Array, slots: Array, codes: Array, firsts: Array) -> int:
    """Returns how many keys are distinct, or -1 if they outgrow `slots`."""
    mask = len(slots) - 1
    found = 0
    for index in range(len(keys)):
        slot = i64(np.uint64(keys[index]) * _SPREAD >> np.uint64(32)) & mask
        while slots[slot] and keys[firsts[slots[slot] - 1]] != keys[index]:
            slot = (slot + 1) & mask
        if not slots[slot]:
            if 2 * found > mask:
                return -1
            firsts[found] = index
            found += 1
            slots[slot] = found
        codes[index] = slots[slot] - 1
    return found


def distinct(keys: Array) -> tuple[Array, Array]:
    """Numbers int64 keys as they first appear: each key's number, and each number's first index."""
    codes, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    found = _number_keys(keys, np.zeros(_FEW_SLOTS, np.int32), codes, firsts)
    if found < 0:
        found = _number_keys(keys, np.zeros(2 << len(keys).bit_length(), np.int32), codes, firsts)
    return codes, firsts[:found]


def tally(keys: Array, weights: Array) -> Array:
    """The counts that come of adding each weight to its key."""
    codes, firsts = distinct(keys)
    totals = np.bincount(codes, weights, len(firsts)).astype(np.int64)
    kept = np.flatnonzero(totals)
    kept = kept[np.argsort(keys[firsts[kept]])]
    return np.stack([keys[firsts[kept]], totals[kept]])


def combine(added: list[Array], removed: list[Array]) -> Array:
    signed = [*added, *(counts * [[1], [-1]] for counts in removed)]
    return tally(*np.concatenate([NO_COUNTS, *signed], axis=1))
