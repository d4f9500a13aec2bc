"""Sparse integer counts, and the keys that name a cell of a confusion matrix."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from monitor.config.task import MAX_SEGMENTS
from monitor.core.jit import Array, i64, kernel, trailing_zeros, u64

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

_SPREAD = u64(0x9E3779B97F4A7C15)
_ENTRY = np.dtype([("key", "i8"), ("number", "i8")])  # Of a hash table. Numbers start at 1.
_FEW_SLOTS, _MORE_SLOTS = 1 << 11, 32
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
    mask, shift = len(slots) - 1, u64(64 - trailing_zeros(u64(len(slots))))
    found = 0
    for index, key in enumerate(keys):
        at = i64(u64(key) * _SPREAD >> shift)  # Only the top bits mix all.
        while slots[u64(at)].key != key and slots[u64(at)].number:
            at = (at + 1) & mask
        slot = slots[u64(at)]
        if not slot.number:
            if 2 * found > mask:
                return -1
            firsts[found] = index
            found += 1
            slot.key, slot.number = key, found
        codes[u64(index)] = slot.number - 1
    return found


def distinct(keys: Array) -> tuple[Array, Array]:
    """Numbers int64 keys as they first appear: each key's number, and each number's first index."""
    codes, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    size = min(_FEW_SLOTS, most := 2 << len(keys).bit_length())
    while (found := _number_keys(keys, np.zeros(size, _ENTRY), codes, firsts)) < 0:
        size = min(size * _MORE_SLOTS, most)
    return codes, firsts[:found]


@kernel
def _drop_zeros(keys: Array, totals: Array, counts: Array) -> None:
    index = size = 0
    while size < counts.shape[1]:
        counts[KEYS, u64(size)], counts[TOTALS, u64(size)] = keys[u64(index)], totals[u64(index)]
        index, size = index + 1, size + (totals[u64(index)] != 0)


def counts_of(keys: Array, totals: Array) -> Array:
    """`keys` must ascend."""
    counts = np.empty((2, np.count_nonzero(totals)), np.int64)
    _drop_zeros(keys, totals, counts)
    return counts


def ranked(keys: Array) -> tuple[Array, Array]:
    """The distinct keys in ascending order, and each key's place among them."""
    codes, firsts = distinct(keys)
    order = np.argsort(found := keys.take(firsts))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return found.take(order), ranks.take(codes)


def tally(keys: Array, weights: Array) -> Array:
    """The counts that come of adding each weight to its key."""
    ascending, ranks = ranked(keys)
    return counts_of(ascending, np.bincount(ranks, weights, len(ascending)).astype(np.int64))


@kernel
def _merge(one: Array, other: Array, merged: Array) -> int:
    left = right = size = 0
    while left < one.shape[1] and right < other.shape[1]:
        # With no branches, as half of them would be mispredicted.
        left_key, right_key = one[KEYS, u64(left)], other[KEYS, u64(right)]
        is_left, is_right = i64(left_key <= right_key), i64(right_key <= left_key)
        total = is_left * one[TOTALS, u64(left)] + is_right * other[TOTALS, u64(right)]
        merged[KEYS, u64(size)], merged[TOTALS, u64(size)] = min(left_key, right_key), total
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
