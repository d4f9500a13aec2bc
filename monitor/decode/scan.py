"""Finds the wanted fields in JSON payloads, checking the syntax of all that it passes over.

Parsers that build values cost several times as much, and those that read a whole batch fail it
for one bad line. This allocates nothing, and no byte outside a payload sways its result.
"""

import numpy as np

from monitor.core.events import Cause
from monitor.core.jit import Array, i64, inline, kernel, u64
from monitor.decode.path_tree import ROOT, UNWANTED, PathTree, follow
from monitor.decode.syntax import (
    ABSENT,
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    CONTAINER,
    FAILED,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    SPAN,
    STRING,
    peek,
    skip_bare_value,
    skip_space,
    skip_string,
)
from monitor.decode.vectors import is_same

MAX_EVENT_BYTES = 1 << 20
MAX_DEPTH = 64

# One producer's payloads mostly differ only in their plain values. A seam is what stood before such
# a value, or after the last, in the payload last scanned in full. One with the same seams is valid
# JSON of the same shape.
SEAM = np.dtype([("start", "i8"), ("length", "i8"), ("column", "i8"), ("before", "i8")])
# What a seam stands before. A wanted array or object has one where it opens and closes.
_BARE_VALUE, _TEXT, _OPENING, _CLOSED, _LAST = range(5)
_MOST_SEAMS, _NO_SEAMS = 1024, 0


@inline
def _note_seam(seams: Array, count: int, start: int, stop: int, column: int, before: int) -> None:
    if count < _MOST_SEAMS:
        seam = seams[u64(count)]
        seam.start, seam.length, seam.column, seam.before = start, stop - start, column, before


@inline
def _follow_seams(data: Array, at: int, stop: int, seams: Array, count: int, spans: Array) -> bool:
    for number in range(count):
        seam = seams[u64(number)]
        start = at + seam.length
        if start > stop or not is_same(data, at, seam.start, seam.length):
            break
        if seam.before == _BARE_VALUE:
            at, kind = skip_bare_value(data, start, stop)
        elif seam.before == _TEXT:
            at, kind = skip_string(data, start, stop)
        elif seam.before == _LAST and start == stop:
            return True
        else:
            at, kind = start, CONTAINER
        if at == FAILED:
            break
        if seam.column >= 0:
            span = spans[u64(seam.column)]
            span.stop = at
            if seam.before != _CLOSED:
                span.start, span.kind = start, kind
    for span in spans:
        span.start = span.stop = span.kind = ABSENT
    return False


@inline
def _scan_payload(
    data: Array, at: int, stop: int, tree: PathTree, parents: Array, spans: Array, seams: Array
) -> tuple[int, int]:
    """Returns 0 or a Cause, and the number of seams.

    `parents` holds each open object's node, or array's inverse.
    """
    seam_start, count = at, 0
    at = skip_space(data, at, stop)
    is_object = peek(data, at, stop) == OPEN_OBJECT
    node, depth = ROOT, 0
    while True:
        start, byte = at, peek(data, at, stop)
        if byte == QUOTE:
            start += 1
            value_stop, kind = skip_string(data, start, stop)
            at = value_stop + 1
        elif byte in (OPEN_OBJECT, OPEN_ARRAY):
            if depth == MAX_DEPTH:
                return Cause.too_deep.value, _NO_SEAMS
            parents[depth] = node if byte == OPEN_OBJECT else ~node
            depth += 1
            value_stop, kind = start, CONTAINER
            at += 1
        else:
            value_stop, kind = skip_bare_value(data, at, stop)
            at = value_stop
        if value_stop == FAILED:
            return Cause.malformed_json.value, _NO_SEAMS
        column = tree.columns[u64(node)]
        if column >= 0:
            span = spans[u64(column)]
            span.start, span.stop, span.kind = start, value_stop, kind
        if kind != CONTAINER or column >= 0:
            before = _TEXT if kind >= STRING else _OPENING if kind == CONTAINER else _BARE_VALUE
            _note_seam(seams, count, seam_start, start, column, before)
            seam_start, count = value_stop, count + 1

        needs_comma = kind != CONTAINER
        while True:  # Close all that ends here.
            at = skip_space(data, at, stop)
            if depth == 0:
                if at < stop:
                    return Cause.malformed_json.value, _NO_SEAMS
                if not is_object:
                    return Cause.not_an_object.value, _NO_SEAMS
                _note_seam(seams, count, seam_start, stop, -1, _LAST)
                return 0, count + 1 if count < _MOST_SEAMS else _NO_SEAMS
            parent, byte = parents[u64(depth - 1)], peek(data, at, stop)
            if byte != (CLOSE_ARRAY if parent < 0 else CLOSE_OBJECT):
                break
            at, depth, needs_comma = at + 1, depth - 1, True
            column = tree.columns[u64(max(parent, ~parent))]
            if column >= 0:
                spans[u64(column)].stop = at
                _note_seam(seams, count, seam_start, at, column, _CLOSED)
                seam_start, count = at, count + 1
        if needs_comma:
            if byte != COMMA:
                return Cause.malformed_json.value, _NO_SEAMS
            at = skip_space(data, at + 1, stop)

        node = UNWANTED
        if parent >= 0:
            if peek(data, at, stop) != QUOTE:
                return Cause.malformed_json.value, _NO_SEAMS
            key_stop, _ = skip_string(data, at + 1, stop)
            if key_stop == FAILED:
                return Cause.malformed_json.value, _NO_SEAMS
            node = follow(tree, parent, data, at + 1, key_stop - at - 1)
            at = skip_space(data, key_stop + 1, stop)
            if peek(data, at, stop) != COLON:
                return Cause.malformed_json.value, _NO_SEAMS
            at = skip_space(data, at + 1, stop)


@kernel
def _scan(
    data: Array,
    records: Array,
    tree: PathTree,
    parents: Array,
    seams: Array,
    spans: Array,
    causes: Array,
) -> None:
    count = _NO_SEAMS
    for index in range(len(records)):
        start, stop = i64(records[index].start), i64(records[index].stop)
        if stop - start > MAX_EVENT_BYTES:
            causes[index] = Cause.too_large.value
        elif start >= 0 and not _follow_seams(data, start, stop, seams, count, spans[index]):
            causes[index], count = _scan_payload(
                data, start, stop, tree, parents, spans[index], seams
            )


def scan(data: Array, records: Array, tree: PathTree) -> tuple[Array, Array]:
    """The spans of each record by column, and for each record 0 or the Cause of its rejection.

    `records` are of any type that has a start and a stop. A rejected one has no fields.
    """
    spans = np.zeros((len(records), tree.columns.max() + 1), SPAN)
    causes = np.zeros(len(records), np.uint8)
    _scan(
        data,
        records,
        tree,
        np.empty(MAX_DEPTH, np.int64),
        np.empty(_MOST_SEAMS, SEAM),
        spans,
        causes,
    )
    if causes.any():
        spans.view(np.uint8)[causes > 0] = 0
    return spans, causes
