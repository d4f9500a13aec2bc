"""Sparse integer counts, and the keys that name a cell of a confusion matrix."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from monitor.config.task import MAX_SEGMENTS
from monitor.core.jit import Array, i64, kernel, trailing_zeros

# A cell's key, from high bits to low: series, slot, value, actual, predicted. The first three name
# a group, which owns one matrix.
CLASS_BITS = 8
VALUE_BITS = 27
SLOT_BITS = 4
SERIES_BITS = 16
SEGMENT_BITS = 8

# Slot 0 is the series as a whole, and the next few are its segment fields. In the others the value
# is a score's code, the runner-up's class, a delay's bin, or another series and its prediction.
WHOLE, SCORE, RIVAL, DELAY, DUEL = 0, *range(MAX_SEGMENTS + 1, MAX_SEGMENTS + 5)

# Counts are a 2 x n array: ascending keys, and their non-zero counts. They are never changed in
# place, so snapshots and checkpoints can share them.
KEYS, TOTALS = 0, 1
NO_COUNTS: Array = np.zeros((2, 0), np.int64)
# Counts that add up to one whole, largest first. Adding a few leaves the large ones as they are,
# so they need be neither copied nor saved again.
Pile = tuple[Array, ...]
_SMALL_COUNTS = 256

_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_FEW_SLOTS = 1 << 13
_SLOT_SHIFT = VALUE_BITS + 2 * CLASS_BITS


def group_key(series: Any, slot: Any = 0, value: Any = 0) -> Any:
    return (series << SLOT_BITS | slot) << VALUE_BITS | value


def split_group(group: Any) -> tuple[Any, Any, Any]:
    """The series, slot and value."""
    rest = group >> VALUE_BITS
    return rest >> SLOT_BITS, rest & (1 << SLOT_BITS) - 1, group & (1 << VALUE_BITS) - 1


def segment_value(segments: Array, slot: int) -> Array:
    """One field's code, out of the four that a prediction keeps in one word."""
    return np.asarray(segments >> SEGMENT_BITS * (slot - 1)).astype(np.uint8)


def present(codes: Array) -> set[int]:
    return set(np.flatnonzero(np.bincount(codes)).tolist())


def cell_key(group: Any, actual: Any, predicted: Any) -> Array:
    return np.asarray((group << CLASS_BITS | actual) << CLASS_BITS | predicted)


def split_cell(cell: Array) -> tuple[Array, Array, Array]:
    """The group, actual class and predicted class."""
    mask = (1 << CLASS_BITS) - 1
    return cell >> 2 * CLASS_BITS, cell >> CLASS_BITS & mask, cell & mask


@kernel
def _number_keys(keys: Array, slots: Array, codes: Array, firsts: Array) -> int:
    """Returns how many keys are distinct, or -1 if they outgrow `slots`."""
    mask, shift = len(slots) - 1, np.uint64(64 - trailing_zeros(np.uint64(len(slots))))
    found = 0
    for index in range(len(keys)):
        slot = i64(np.uint64(keys[index]) * _SPREAD >> shift)  # Only the top bits mix all.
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


@kernel
def _merge(one: Array, other: Array, merged: Array) -> int:
    left = right = size = 0
    while left < one.shape[1] and right < other.shape[1]:
        # With no branches, as half of them would be mispredicted.
        left_key, right_key = one[KEYS, np.uint64(left)], other[KEYS, np.uint64(right)]
        is_left, is_right = i64(left_key <= right_key), i64(right_key <= left_key)
        total = is_left * one[TOTALS, np.uint64(left)] + is_right * other[TOTALS, np.uint64(right)]
        merged[KEYS, np.uint64(size)], merged[TOTALS, np.uint64(size)] = (
            min(left_key, right_key),
            total,
        )
        left, right, size = left + is_left, right + is_right, size + (total != 0)
    rest, start = (one, left) if left < one.shape[1] else (other, right)
    for index in range(start, rest.shape[1]):
        merged[KEYS, size], merged[TOTALS, size] = rest[KEYS, index], rest[TOTALS, index]
        size += 1
    return size


def add(one: Array, other: Array) -> Array:
    merged = np.empty((2, one.shape[1] + other.shape[1]), np.int64)
    size = _merge(np.ascontiguousarray(one), np.ascontiguousarray(other), merged)
    return merged[:, :size].copy()


def negated(counts: Array) -> Array:
    return np.asarray(counts * [[1], [-1]])


def pile_up(pile: Pile, *added: Array) -> Pile:
    for counts in added:
        while pile and pile[-1].shape[1] <= max(_SMALL_COUNTS, 2 * counts.shape[1]):
            pile, counts = pile[:-1], add(pile[-1], counts)
        pile += (counts,) if counts.shape[1] else ()
    return pile


def add_up(parts: Iterable[Array]) -> Array:
    pile = pile_up((), *parts)
    return functools.reduce(add, reversed(pile)) if pile else NO_COUNTS


def part_of(counts: Array, series: int, slot: int | None = None) -> Array:
    """The cells of one series, or of one of its slots."""
    first = (series << SLOT_BITS) + (slot or 0)
    edges = first, first + (1 << SLOT_BITS if slot is None else 1)
    start, stop = counts[KEYS].searchsorted([edge << _SLOT_SHIFT for edge in edges]).tolist()
    return counts[:, start:stop]


def sum_of(parts: Iterable[Array], series: int, slot: int | None = None) -> Array:
    return add_up(part_of(counts, series, slot) for counts in parts)
