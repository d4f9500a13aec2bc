"""Rewrites what strings hold: escapes, base64 and CSV.

Each function copies values into new bytes. What cannot be read becomes an empty CONTAINER, which
is of no use as any field.
"""

import string
from collections.abc import Callable

import numpy as np

from monitor.core.jit import Array, as_bytes, byte_at, i64, inline, kernel, u64
from monitor.decode.syntax import (
    BACKSLASH,
    CLOSE_ARRAY,
    COMMA,
    CONTAINER,
    ESCAPED_STRING,
    FAILED,
    NEWLINE,
    NULL,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    SPACE,
    STRING,
    peek,
    skip_space,
)

_LOWER_U, _PADDING = b"u="
_HIGH_SURROGATES, _LOW_SURROGATES, _SURROGATES_STOP = 0xD800, 0xDC00, 0xE000
# An empty cell on a line of its own grows the most, from one byte to `[""],`.
_CSV_GROWTH = 7


def _table(meanings: dict[str, int]) -> Array:
    """By byte. The last entry is for END."""
    return np.array([meanings.get(chr(byte), FAILED) for byte in range(257)], np.int16)


_ESCAPES = _table(dict(zip('"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True)))
_HEX = _table({digit: int(digit, 16) for digit in string.hexdigits})
_BASE64_DIGITS = f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/"
_BASE64 = _table({digit: value for value, digit in enumerate(_BASE64_DIGITS)})


@inline
def _put(out: Array, at: int, byte: int) -> int:
    out[u64(at)] = byte
    return at + 1


@inline
def _copy(data: Array, start: int, stop: int, out: Array, end: int) -> int:
    for index in range(start, stop):
        end = _put(out, end, byte_at(data, index))
    return end


@inline
def _code_unit(data: Array, at: int, stop: int) -> int:
    r"""The value of \uXXXX, or a negative number."""
    if peek(data, at, stop) != BACKSLASH or peek(data, at + 1, stop) != _LOWER_U:
        return FAILED
    unit = 0
    for index in range(at + 2, at + 6):
        unit = unit << 4 | i64(_HEX[peek(data, index, stop)])
    return unit


@inline
def _put_utf8(out: Array, end: int, point: int) -> int:
    if point < 0x80:
        return _put(out, end, point)
    following = 1 + (point >= 0x800) + (point >= 0x10000)
    end = _put(out, end, 0xFF80 >> following & 0xFF | point >> 6 * following)
    for position in range(following - 1, -1, -1):
        end = _put(out, end, 0x80 | point >> 6 * position & 0x3F)
    return end


@inline
def _unescape_one(data: Array, at: int, stop: int, out: Array, end: int) -> int:
    while at < stop:
        byte = byte_at(data, at)
        if byte != BACKSLASH:
            at, end = at + 1, _put(out, end, byte)
        elif _ESCAPES[peek(data, at + 1, stop)] != FAILED:
            at, end = at + 2, _put(out, end, i64(_ESCAPES[byte_at(data, at + 1)]))
        else:
            point, at = _code_unit(data, at, stop), at + 6
            if _HIGH_SURROGATES <= point < _LOW_SURROGATES:
                low, at = _code_unit(data, at, stop), at + 6
                if not _LOW_SURROGATES <= low < _SURROGATES_STOP:
                    return FAILED
                point = 0x10000 + (point - _HIGH_SURROGATES << 10) + low - _LOW_SURROGATES
            elif point < 0 or _LOW_SURROGATES <= point < _SURROGATES_STOP:
                return FAILED
            end = _put_utf8(out, end, point)
    return end


@inline
def _move(spans: Array, index: int, start: int, stop: int, kind: int) -> int:
    """Points a span at its copy, and returns where the next copy goes."""
    span = spans[index]
    span.start, span.stop = start, max(start, stop)
    span.kind = CONTAINER if stop == FAILED else kind
    return max(start, stop)


@kernel
def _unescape(data: Array, spans: Array, out: Array) -> int:
    end = 0
    for index in range(len(spans)):
        start, stop, kind = i64(spans[index].start), i64(spans[index].stop), spans[index].kind
        if kind == ESCAPED_STRING:
            end = _move(spans, index, end, _unescape_one(data, start, stop, out, end), STRING)
        else:
            end = _move(spans, index, end, _copy(data, start, stop, out, end), kind)
    return end


@inline
def _decode_base64(data: Array, start: int, stop: int, out: Array, end: int) -> int:
    while stop > start and byte_at(data, stop - 1) == _PADDING:
        stop -= 1
    bits = count = 0
    for index in range(start, stop):
        digit = i64(_BASE64[byte_at(data, index)])
        if digit == FAILED:
            return FAILED
        bits, count = (bits << 6 | digit) & 0xFFFF, count + 6
        if count >= 8:
            count -= 8
            end = _put(out, end, bits >> count & 0xFF)
    return end


@kernel
def _unpack_base64(data: Array, spans: Array, out: Array, is_base64: Array) -> int:
    end = 0
    for index in range(len(spans)):
        start, stop, kind = i64(spans[index].start), i64(spans[index].stop), spans[index].kind
        if is_base64[index] and kind == STRING:
            end = _move(spans, index, end, _decode_base64(data, start, stop, out, end), kind)
        else:
            end = _move(spans, index, end, _copy(data, start, stop, out, end), kind)
    return end


@inline
def _csv_to_json(data: Array, start: int, stop: int, out: Array, end: int) -> int:
    """An array of lines, each an array of strings."""
    end = _put(out, _put(out, _put(out, end, OPEN_ARRAY), OPEN_ARRAY), QUOTE)
    is_quoted = False
    for at in range(start, stop):
        byte = byte_at(data, at)
        if byte == QUOTE:
            is_quoted = not is_quoted
            if is_quoted and at > start and byte_at(data, at - 1) == QUOTE:
                end = _put(out, _put(out, end, BACKSLASH), QUOTE)
        elif byte == COMMA and not is_quoted:
            end = _put(out, _put(out, _put(out, end, QUOTE), COMMA), QUOTE)
        elif byte == NEWLINE and not is_quoted:
            end = _put(out, _put(out, _put(out, end, QUOTE), CLOSE_ARRAY), COMMA)
            end = _put(out, _put(out, end, OPEN_ARRAY), QUOTE)
        elif byte == BACKSLASH:
            end = _put(out, _put(out, end, BACKSLASH), BACKSLASH)
        elif byte > SPACE or (byte == SPACE and byte_at(out, end - 1) != QUOTE):
            end = _put(out, end, byte)
    end = _put(out, _put(out, _put(out, end, QUOTE), CLOSE_ARRAY), CLOSE_ARRAY)
    return FAILED if is_quoted else end


@kernel
def _as_json(data: Array, spans: Array, out: Array) -> int:
    end = 0
    for index in range(len(spans)):
        stop = i64(spans[index].stop)
        start = skip_space(data, i64(spans[index].start), stop)
        while stop > start and byte_at(data, stop - 1) <= SPACE:
            stop -= 1
        if spans[index].kind <= NULL:
            end = _move(spans, index, end, end, spans[index].kind)
        elif start == stop or byte_at(data, start) in (OPEN_OBJECT, OPEN_ARRAY):
            end = _move(spans, index, end, _copy(data, start, stop, out, end), CONTAINER)
        else:
            end = _move(spans, index, end, _csv_to_json(data, start, stop, out, end), CONTAINER)
    return end


def _rewrite(
    rewrite: Callable[..., int], data: Array, spans: Array, growth: int, *more: Array
) -> tuple[Array, Array]:
    spans = spans.copy()
    out = np.empty(((spans["stop"] - spans["start"]).sum() + len(spans)) * growth, np.uint8)
    return as_bytes(out[: rewrite(data, spans, out, *more)]), spans


def unescape(data: Array, spans: Array) -> tuple[Array, Array]:
    return _rewrite(_unescape, data, spans, 1)


def unpack(data: Array, spans: Array, is_base64: Array) -> tuple[Array, Array]:
    """Makes containers of strings that hold JSON or CSV."""
    data, spans = unescape(data, spans)
    if is_base64.any():
        data, spans = _rewrite(_unpack_base64, data, spans, 1, is_base64)
    return _rewrite(_as_json, data, spans, _CSV_GROWTH)
