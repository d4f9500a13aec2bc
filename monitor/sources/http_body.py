"""Splits a request's body, which is a JSON object, an array or JSON Lines, into payloads."""

import codecs
from collections.abc import Iterable

import numpy as np

from monitor.core.jit import Array, as_bytes, byte_at, inline, kernel
from monitor.decode.headers import encode_headers
from monitor.decode.mapping import TooManyEventsError
from monitor.decode.path_tree import build_tree
from monitor.decode.payloads import RECORD, Payloads
from monitor.decode.scan import scan
from monitor.decode.syntax import (
    BACKSLASH,
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COMMA,
    NEWLINE,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    SPAN,
    peek,
    skip_space,
)
from monitor.decode.vectors import WIDTH, bytes_between, first_of

MAX_BODY_EVENTS = 100_000
_NO_FIELDS = build_tree([])
_BROKEN_ARRAY, _TOO_MANY = -1, -2


class BadBodyError(Exception):
    pass


@inline
def _line_end(data: Array, start: int) -> int:
    for at in range(start, len(data), WIDTH):
        newlines = bytes_between(data, at, NEWLINE, NEWLINE)
        if newlines:
            return at + first_of(newlines)
    return len(data)


@kernel
def _split_lines(data: Array, spans: Array) -> int:
    count, at = 0, skip_space(data, 0, len(data))
    while at < len(data):
        if count == len(spans):
            return _TOO_MANY
        spans[count].start = at
        spans[count].stop = at = _line_end(data, at)
        count += 1
        at = skip_space(data, at, len(data))
    return count


@kernel
def _split_array(data: Array, spans: Array) -> int:
    """Only counts brackets. What lies between the commas is checked when it is decoded."""
    stop = len(data)
    start = at = skip_space(data, 0, stop) + 1
    count, depth = 0, 1
    while at < stop:
        byte = byte_at(data, at)
        if byte == QUOTE:
            at += 1
            while at < stop and byte_at(data, at) != QUOTE:
                at += 1 + (byte_at(data, at) == BACKSLASH)
        elif byte in (OPEN_OBJECT, OPEN_ARRAY):
            depth += 1
        elif byte in (CLOSE_OBJECT, CLOSE_ARRAY):
            depth -= 1
        if depth == 0 or (depth == 1 and byte == COMMA):
            if skip_space(data, start, at) < at:
                if count == len(spans):
                    return _TOO_MANY
                spans[count].start, spans[count].stop = start, at
                count += 1
            start = at + 1
        if depth == 0:
            is_end = peek(data, at, stop) == CLOSE_ARRAY and skip_space(data, at + 1, stop) == stop
            return count if is_end else _BROKEN_ARRAY
        at += 1
    return _BROKEN_ARRAY


def split_body(body: bytes) -> Payloads:
    body = body.removeprefix(codecs.BOM_UTF8).lstrip()
    data = as_bytes(body)
    spans = np.empty(min(MAX_BODY_EVENTS, len(body) // 2 + 1), SPAN)
    if body.startswith(b"["):
        count = _split_array(data, spans)
    else:
        count = _split_lines(data, spans)
        if count > 1:
            whole = np.zeros(1, RECORD)
            whole["stop"] = len(data)
            if not scan(data, whole, _NO_FIELDS)[1].any():  # One object, laid out over many lines.
                return Payloads(data, whole)
    if count == _TOO_MANY:
        raise TooManyEventsError(f"the body has over {MAX_BODY_EVENTS} events; send it in parts")
    if count == _BROKEN_ARRAY:
        raise BadBodyError("the body starts a JSON array, but is not one whole array")
    if count == 0:
        raise BadBodyError("the body has no events; send a JSON object, an array or JSON Lines")
    records = np.zeros(count, RECORD)
    records["start"], records["stop"] = spans["start"][:count], spans["stop"][:count]
    return Payloads(data, records)


def with_headers(payloads: Payloads, headers: Iterable[tuple[bytes, bytes]]) -> Payloads:
    """Gives every payload the request's headers."""
    data = as_bytes(np.concatenate([payloads.data, as_bytes(encode_headers(headers))]))
    payloads.records["headers_start"] = len(payloads.data)
    payloads.records["headers_stop"] = len(data)
    return Payloads(data, payloads.records)
