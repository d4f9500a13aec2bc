"""Steps over the pieces of JSON: spaces, strings, numbers and words."""

import numpy as np

from monitor.core.jit import Array, as_bytes, byte_at, i64, inline
from monitor.decode.vectors import WIDTH, bytes_between, first_of

# Where a field's value lies. A string's quotes are left out, and a container's brackets are not.
SPAN = np.dtype([("start", "i4"), ("stop", "i4"), ("kind", "i4")])
ABSENT, NULL, CONTAINER, NUMBER, TRUE, FALSE, STRING, ESCAPED_STRING = range(8)

QUOTE, BACKSLASH, COMMA, COLON, SPACE, TAB, NEWLINE, RETURN = b'"\\,: \t\n\r'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
PLUS, MINUS, POINT, ZERO, NINE, LOWER_E = b"+-.09e"
LOWER_CASE = 0x20
END, FAILED = -1, -1

_TRUE, _FALSE, _NULL = (as_bytes(word) for word in (b"true", b"false", b"null"))
# Not JSON, but Python writes them, and one in an unused feature should not cost the event.
_NAN, _INFINITY = as_bytes(b"NaN"), as_bytes(b"Infinity")


@inline
def peek(data: Array, at: int, stop: int) -> int:
    return byte_at(data, at) if at < stop else END


@inline
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= NINE


@inline
def skip_space(data: Array, at: int, stop: int) -> int:
    while at < stop:
        byte = byte_at(data, at)
        if byte > SPACE or byte not in (SPACE, NEWLINE, RETURN, TAB):
            break
        at += 1
    return at


@inline
def skip_digits(data: Array, at: int, stop: int) -> int:
    digits = WIDTH
    while at < stop and digits == WIDTH:
        digits = first_of(~bytes_between(data, at, ZERO, NINE))
        at = min(at + digits, stop)
    return at


@inline
def skip_string(data: Array, at: int, stop: int) -> tuple[int, int]:
    """From after an opening quote: the index of the closing quote or FAILED, and the kind."""
    kind = STRING
    while at < stop:
        special = (
            bytes_between(data, at, QUOTE, QUOTE)
            | bytes_between(data, at, BACKSLASH, BACKSLASH)
            | bytes_between(data, at, 0, SPACE - 1)
        )
        if not special:
            at += WIDTH
            continue
        at += first_of(special)
        byte = peek(data, at, stop)
        if byte == QUOTE:
            return at, kind
        if byte != BACKSLASH:
            break
        at, kind = at + 2, ESCAPED_STRING
    return FAILED, kind


@inline
def skip_word(data: Array, at: int, stop: int, word: Array) -> int:
    for index in range(len(word)):
        if peek(data, at + index, stop) != byte_at(word, index):
            return FAILED
    return at + len(word)


@inline
def _digits_stop(data: Array, start: int, stop: int, origin: int, others: int) -> int:
    """As `skip_digits`. The mask `others`, from `origin`, begins with the byte that ends them."""
    length = first_of(others)
    if length < WIDTH and origin + length <= stop:
        return origin + length
    return skip_digits(data, start, stop)


@inline
def skip_number(data: Array, origin: int, stop: int) -> int:
    is_negative = i64(peek(data, origin, stop) == MINUS)
    at, others = origin + is_negative, ~bytes_between(data, origin, ZERO, NINE) & ~is_negative
    after = _digits_stop(data, at, stop, origin, others)
    if after == at or (after > at + 1 and byte_at(data, at) == ZERO):
        return FAILED
    if peek(data, after, stop) == POINT:
        at = after + 1
        after = _digits_stop(data, at, stop, origin, others & others - 1)
    if after > at and peek(data, after, stop) | LOWER_CASE == LOWER_E:
        at = after + 1 + (peek(data, after + 1, stop) in (PLUS, MINUS))
        after = skip_digits(data, at, stop)
    return after if after > at else FAILED


@inline
def skip_bare_value(data: Array, at: int, stop: int) -> tuple[int, int]:
    after = skip_number(data, at, stop)
    if after != FAILED:
        return after, NUMBER
    byte = peek(data, at, stop)
    if byte == _TRUE[0]:
        return skip_word(data, at, stop, _TRUE), TRUE
    if byte == _FALSE[0]:
        return skip_word(data, at, stop, _FALSE), FALSE
    if byte == _NULL[0]:
        return skip_word(data, at, stop, _NULL), NULL
    if byte == _NAN[0]:
        return skip_word(data, at, stop, _NAN), NULL
    return skip_word(data, at + (byte == MINUS), stop, _INFINITY), NULL
