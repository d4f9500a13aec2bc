"""Reads scores and times out of JSON values."""

import math

import numpy as np

from monitor.config.values import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from monitor.core.events import NO_TIME
from monitor.core.jit import Array, as_bytes, byte_at, i64, inline, kernel
from monitor.decode.syntax import (
    COLON,
    COMMA,
    FAILED,
    LOWER_CASE,
    LOWER_E,
    MINUS,
    NULL,
    NUMBER,
    PLUS,
    POINT,
    SPACE,
    STRING,
    ZERO,
    is_digit,
    peek,
    skip_digits,
    skip_number,
    skip_word,
)
from monitor.decode.vectors import is_same

BAD_TIME = NO_TIME + 1
# Rows keep times in 48 bits, which reach past the year 6000.
LATEST_TIME_MS = 2**47 - 1
# An epoch number's unit is told by its size: this many seconds is the year 5138, and this many
# milliseconds is 1973.
_UNIT_BOUNDARY = 1e11

_DATE_BYTES, _MINUTE_BYTES = len("YYYY-MM-DD"), len("YYYY-MM-DDTHH:MM")
_LOWER_T, _LOWER_Z = b"tz"
_UTC = as_bytes(b"UTC")
_EXACT_POWERS = 10.0 ** np.arange(23)
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719162


@inline
def _parse_number(data: Array, at: int, stop: int) -> float:
    """Exact up to 15 digits, and within a few units of the last place beyond. NaN if no number."""
    if skip_number(data, at, stop) != stop:
        return np.nan
    sign = -1.0 if byte_at(data, at) == MINUS else 1.0
    at += sign < 0
    digits = exponent = 0
    in_fraction = False
    while at < stop and byte_at(data, at) | LOWER_CASE != LOWER_E:
        if byte_at(data, at) == POINT:
            in_fraction = True
        elif digits < 10**17:
            digits = digits * 10 + byte_at(data, at) - ZERO
            exponent -= in_fraction
        else:
            exponent += not in_fraction
        at += 1
    if at < stop:
        stated = 0
        for index in range(at + 1, stop):
            if is_digit(byte_at(data, index)):
                stated = min(stated * 10 + byte_at(data, index) - ZERO, 10**8)
        exponent += -stated if byte_at(data, at + 1) == MINUS else stated
    if digits == 0:
        return 0.0
    if -len(_EXACT_POWERS) < exponent <= 0:
        return sign * digits / float(_EXACT_POWERS[-exponent])
    return sign * digits * math.pow(10.0, exponent)


@kernel
def parse_scores(data: Array, spans: Array, column: int, scores: Array) -> None:
    for index in range(len(spans)):
        span = spans[index, column]
        scores[index] = np.nan
        if span.kind in (NUMBER, STRING):
            scores[index] = _parse_number(data, i64(span.start), i64(span.stop))


@inline
def _two_digits(data: Array, at: int, stop: int, most: int) -> int:
    tens, ones = peek(data, at, stop), peek(data, at + 1, stop)
    value = (tens - ZERO) * 10 + ones - ZERO
    return value if is_digit(tens) and is_digit(ones) and value <= most else FAILED


@inline
def _parse_date(data: Array, at: int, stop: int) -> int:
    """YYYY-MM-DD, whose dashes the caller has seen."""
    century, year = _two_digits(data, at, stop, 99), _two_digits(data, at + 2, stop, 99)
    month, day = _two_digits(data, at + 5, stop, 12), _two_digits(data, at + 8, stop, 31)
    if min(century, year) < 0 or min(month, day) < 1:
        return BAD_TIME
    year += 100 * century
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    before = i64(_DAYS_BEFORE_MONTH[month - 1])
    if day > _DAYS_BEFORE_MONTH[month] - before + (is_leap and month == 2):
        return BAD_TIME
    past = year - 1
    days = 365 * past + past // 4 - past // 100 + past // 400 - _DAYS_BEFORE_1970
    return (days + before + (is_leap and month > 2) + day - 1) * DAY_MS


@inline
def _parse_zone(data: Array, at: int, stop: int) -> int:
    """Nothing, Z, UTC, +HH, +HHMM or +HH:MM, as milliseconds ahead of UTC."""
    at += peek(data, at, stop) == SPACE
    sign = peek(data, at, stop)
    if at == stop or (sign | LOWER_CASE == _LOWER_Z and at + 1 == stop):
        return 0
    if skip_word(data, at, stop, _UTC) == stop:
        return 0
    hours, minutes = _two_digits(data, at + 1, stop, 23), 0
    at += 3
    if at < stop:
        at += byte_at(data, at) == COLON
        minutes = _two_digits(data, at, stop, 59)
        at += 2
    if sign not in (PLUS, MINUS) or min(hours, minutes) < 0 or at != stop:
        return BAD_TIME
    return (hours * HOUR_MS + minutes * MINUTE_MS) * (1 if sign == PLUS else -1)


@inline
def _parse_minute(data: Array, at: int, stop: int) -> int:
    """A date, and perhaps THH:MM with a T or a space."""
    date_ms = _parse_date(data, at, stop)
    at += _DATE_BYTES
    if at >= stop or date_ms == BAD_TIME:
        return date_ms
    hours, minutes = _two_digits(data, at + 1, stop, 23), _two_digits(data, at + 4, stop, 59)
    has_mark = byte_at(data, at) == SPACE or byte_at(data, at) | LOWER_CASE == _LOWER_T
    if not has_mark or peek(data, at + 3, stop) != COLON or min(hours, minutes) < 0:
        return BAD_TIME
    return date_ms + hours * HOUR_MS + minutes * MINUTE_MS


@inline
def _add_seconds(minute_ms: int, data: Array, at: int, stop: int) -> int:
    """[:SS[.fraction]][zone]"""
    seconds = millis = 0
    if peek(data, at, stop) == COLON:
        seconds = _two_digits(data, at + 1, stop, 60)
        at += 3
        if peek(data, at, stop) in (POINT, COMMA):
            digits_stop = skip_digits(data, at + 1, stop)
            for place in range(at + 1, at + 4):
                millis = millis * 10 + (byte_at(data, place) - ZERO if place < digits_stop else 0)
            at = digits_stop
    zone_ms = _parse_zone(data, at, stop)
    if seconds < 0 or min(minute_ms, zone_ms) == BAD_TIME:
        return BAD_TIME
    time_ms = minute_ms + seconds * SECOND_MS + millis - zone_ms
    return time_ms if time_ms <= LATEST_TIME_MS else BAD_TIME


@inline
def _parse_epoch(data: Array, at: int, stop: int) -> int:
    value = _parse_number(data, at, stop)
    if not abs(value) < _UNIT_BOUNDARY * 1e9:
        return BAD_TIME
    if abs(value) < _UNIT_BOUNDARY:
        value *= 1000
    else:
        while abs(value) >= _UNIT_BOUNDARY * 1000:
            value /= 1000
    # Rounding first keeps a float's 1.001 seconds from becoming 1,000 milliseconds.
    return round(value * 100) // 100


@kernel
def parse_times(data: Array, spans: Array, column: int, times_ms: Array) -> None:
    minute_at, minute_ms = FAILED, BAD_TIME  # Most times share their minute with the one before.
    for index in range(len(spans)):
        span = spans[index, column]
        at, stop = i64(span.start), i64(span.stop)
        if span.kind <= NULL or (span.kind == STRING and at == stop):
            times_ms[index] = NO_TIME
        elif span.kind not in (NUMBER, STRING):
            times_ms[index] = BAD_TIME
        elif peek(data, at + 4, stop) != MINUS or peek(data, at + 7, stop) != MINUS:
            times_ms[index] = _parse_epoch(data, at, stop)
        else:
            has_minute = at + _MINUTE_BYTES <= stop
            if not (has_minute and minute_at >= 0 and is_same(data, at, minute_at, _MINUTE_BYTES)):
                minute_at, minute_ms = at if has_minute else FAILED, _parse_minute(data, at, stop)
            times_ms[index] = _add_seconds(minute_ms, data, min(at + _MINUTE_BYTES, stop), stop)
