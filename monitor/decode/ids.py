"""Hashes ids with MurmurHash3 (x64, 128 bits, seed 0). The hashes are stored: never change them."""

from monitor.core.jit import Array, byte_at, i64, inline, kernel, u64, word_at
from monitor.decode.syntax import (
    COLON,
    ESCAPED_STRING,
    MINUS,
    NUMBER,
    POINT,
    STRING,
    ZERO,
    peek,
    skip_digits,
)

_C1, _C2 = u64(0x87C37B91114253D5), u64(0x4CF5AD432745937F)
_MIX1, _MIX2 = u64(0xFF51AFD7ED558CCD), u64(0xC4CEB9FE1A85EC53)
_ADD1, _ADD2 = u64(0x52DCE729), u64(0x38495AB5)

HASHED, UNUSABLE, NEEDS_UNESCAPING = range(3)
NO_ROW_NUMBER = -1
# For a colon and a row's number.
SUFFIX_BYTES = 20


@inline
def _rotate(word: u64, bits: int) -> u64:
    return word << u64(bits) | word >> u64(64 - bits)


@inline
def _avalanche(word: u64) -> u64:
    word = (word ^ word >> u64(33)) * _MIX1
    word = (word ^ word >> u64(33)) * _MIX2
    return word ^ word >> u64(33)


@inline
def short_word(data: Array, start: int, stop: int) -> u64:
    """The first eight bytes at most, little-endian."""
    if stop - start >= 8:
        return word_at(data, start)
    if stop > start and stop >= 8:
        return word_at(data, stop - 8) >> u64(64 - 8 * (stop - start))
    word = u64(0)
    for index in range(start, stop):
        word |= u64(byte_at(data, index)) << u64(8 * (index - start))
    return word


@inline
def murmur3(data: Array, start: int, stop: int, low: u64, high: u64) -> tuple[u64, u64]:
    """`low` and `high` are 0, or the hash of the fields that come before in a composite id."""
    length = u64(stop - start)
    while start + 16 <= stop:
        low ^= _rotate(word_at(data, start) * _C1, 31) * _C2
        low = (_rotate(low, 27) + high) * u64(5) + _ADD1
        high ^= _rotate(word_at(data, start + 8) * _C2, 33) * _C1
        high = (_rotate(high, 31) + low) * u64(5) + _ADD2
        start += 16
    low ^= _rotate(short_word(data, start, stop) * _C1, 31) * _C2 ^ length
    high ^= _rotate(short_word(data, start + 8, stop) * _C2, 33) * _C1 ^ length
    low += high
    high += low
    low, high = _avalanche(low), _avalanche(high)
    return low + high, low + high + high


@inline
def _whole_number_stop(data: Array, start: int, stop: int) -> int:
    """Where the digits of 7 or 7.0 end. Any other number may have lost some, so has none."""
    digits_stop = at = skip_digits(data, start + (byte_at(data, start) == MINUS), stop)
    if peek(data, at, stop) == POINT:
        at += 1
        while peek(data, at, stop) == ZERO:
            at += 1
    return digits_stop if at == stop else start


@inline
def _write_row_id(data: Array, start: int, stop: int, number: int, room: Array) -> int:
    """Writes `ID:NUMBER`, and returns its length."""
    for index in range(stop - start):
        room[u64(index)] = byte_at(data, start + index)
    room[stop - start] = COLON
    length, rest = stop - start + 2, number // 10
    while rest:
        length, rest = length + 1, rest // 10
    for index in range(length - 1, stop - start, -1):
        room[index], number = ZERO + number % 10, number // 10
    return length


@kernel
def hash_ids(
    data: Array,
    spans: Array,
    columns: Array,
    row_numbers: Array,
    room: Array,
    hashes: Array,
    results: Array,
) -> None:
    """`row_numbers` may be empty. `room` is for the longest id that has one."""
    for index in range(len(spans)):
        low = high = u64(0)
        number = row_numbers[index] if len(row_numbers) else NO_ROW_NUMBER
        for position, column in enumerate(columns):
            span = spans[index, column]
            start, stop = i64(span.start), i64(span.stop)
            if span.kind == NUMBER:
                stop = _whole_number_stop(data, start, stop)
            if span.kind == ESCAPED_STRING:
                results[index] = NEEDS_UNESCAPING
            elif start == stop or span.kind not in (NUMBER, STRING):
                results[index] = UNUSABLE
                break
            if number == NO_ROW_NUMBER or position + 1 < len(columns):
                low, high = murmur3(data, start, stop, low, high)
            else:
                length = _write_row_id(data, start, stop, number, room)
                low, high = murmur3(room, 0, length, low, high)
        hashes[index, 0], hashes[index, 1] = low, high
