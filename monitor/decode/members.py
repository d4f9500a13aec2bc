"""Splits arrays and objects into their members."""

from typing import NamedTuple

import numpy as np

from monitor.core.jit import Array, Record, byte_at, i64, inline, kernel, u64, whole
from monitor.decode.syntax import (
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    CONTAINER,
    FAILED,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    SPACE,
    SPAN,
    STRING,
    peek,
    skip_bare_value,
    skip_space,
    skip_string,
)

_ALL = 1 << 62


class Members(NamedTuple):
    counts: Array  # By container. It is 0 for anything else.
    spans: Array  # Those of each container in turn.

    @property
    def firsts(self) -> Array:
        return np.asarray(np.cumsum(self.counts) - self.counts)

    @property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self.counts)), self.counts)


@inline
def _skip_container(data: Array, at: int, stop: int) -> int:
    depth = 0
    while at < stop:
        byte = byte_at(data, at)
        at += 1
        if byte == QUOTE:
            at = skip_string(data, at, stop)[0] + 1
            if at == FAILED + 1:
                break
        elif byte in (OPEN_OBJECT, OPEN_ARRAY):
            depth += 1
        elif byte in (CLOSE_OBJECT, CLOSE_ARRAY):
            depth -= 1
            if depth == 0:
                return at
    return FAILED


@inline
def _read_value(data: Array, at: int, stop: int, span: Record) -> int:
    """Returns the index of what follows the value, or FAILED."""
    at = skip_space(data, at, stop)
    byte = peek(data, at, stop)
    is_string = byte == QUOTE
    if is_string:
        end, kind = skip_string(data, at + 1, stop)
    elif byte in (OPEN_OBJECT, OPEN_ARRAY):
        end, kind = _skip_container(data, at, stop), CONTAINER
    else:
        end, kind = skip_bare_value(data, at, stop)
    span.start, span.stop, span.kind = at + is_string, end, kind
    return FAILED if end == FAILED else skip_space(data, end + is_string, stop)


@inline
def _split_one(data: Array, span: Record, of_objects: bool, most: int, out: Array, at: int) -> int:
    """Fills `out` from `at`, with an object's keys and values in turn. Returns how many."""
    position, stop = i64(span.start), i64(span.stop) - 1
    if position >= stop or span.kind not in (CONTAINER, STRING):
        return 0
    opening = byte_at(data, position)
    if (opening == OPEN_OBJECT) != of_objects:
        return 0
    if span.kind == STRING and opening not in (OPEN_ARRAY, OPEN_OBJECT):
        return 0
    closing = byte_at(data, stop)  # A row of a flat tensor ends at a comma or a space.
    if closing > SPACE and closing not in (CLOSE_ARRAY, CLOSE_OBJECT, COMMA):
        return 0
    count = 0
    while count < most:
        position = _read_value(data, position + 1, stop, out[u64(at + count)])
        is_key = of_objects and count % 2 == 0
        count += 1
        if position == stop and not is_key:
            break
        if position == FAILED or peek(data, position, stop) != (COLON if is_key else COMMA):
            return 0
    return count


@kernel
def _split(data: Array, spans: Array, of_objects: bool, most: int, members: Members) -> int:
    filled = 0
    for index in range(len(spans)):
        count = _split_one(data, spans[index], of_objects, most, members.spans, filled)
        members.counts[index] = count
        filled += count
    return filled


@kernel
def read_whole(data: Array, spans: Array, bracket: int) -> None:
    """In place, reads text that is one JSON string, or one container that opens with `bracket`."""
    for index in range(len(spans)):
        span = spans[index]
        start, stop = i64(span.start), i64(span.stop)
        first = peek(data, skip_space(data, start, stop), stop)
        if first in (QUOTE, bracket) and _read_value(data, start, stop, span) != stop:
            span.start, span.stop, span.kind = start, stop, STRING


def split(data: Array, spans: Array, of_objects: bool = False, most: int = _ALL) -> Members:
    """An array's first elements, or an object's keys and values in turn.

    A string that spells an array or an object, as a cell of a table may, counts as one.
    """
    spans = compact(spans)
    room = np.minimum((spans["stop"] - spans["start"]).astype(np.int64) // 2, most).sum() + 1
    members = Members(np.empty(len(spans), np.int64), np.empty(room, SPAN))
    filled = _split(data, spans, of_objects, most, members)
    return Members(members.counts, members.spans[:filled])


def regroup(members: Members, rows: Array) -> Members:
    """Cuts each flat array into so many rows, where it divides evenly. A row is an array too."""
    is_cut = (rows > 0) & (members.counts > rows)
    is_cut[is_cut] = members.counts[is_cut] % rows[is_cut] == 0
    if not is_cut.any():
        return members
    counts = np.where(is_cut, rows, members.counts)
    widths = np.repeat(members.counts // np.maximum(counts, 1), counts)
    stops = np.cumsum(widths)
    firsts, lasts = pick(members.spans, stops - widths), pick(members.spans, stops - 1)
    # The bytes on either side of a row stand in for its brackets.
    is_row = widths > 1
    firsts["start"] -= is_row * (1 + (firsts["kind"] >= STRING))
    firsts["stop"] = lasts["stop"] + is_row * (1 + (lasts["kind"] >= STRING))
    firsts["kind"][is_row] = CONTAINER
    return Members(counts, firsts)


def compact(spans: Array) -> Array:
    """Contiguous, as the kernels are compiled for that."""
    return np.ascontiguousarray(whole(spans)).view(SPAN)


def pick(spans: Array, indexes: Array) -> Array:
    return np.asarray(whole(spans).take(indexes).view(SPAN))


def scatter(spans: Array, where: Array) -> Array:
    """Lays spans out at the true places of a mask, with ABSENT between."""
    if len(spans) == len(where):
        return spans
    spread = np.zeros(len(where), SPAN)
    whole(spread)[where] = whole(spans)
    return spread
