"""Finds the wanted fields in JSON payloads, checking the syntax of all that it passes over.

Parsers that build values cost several times as much, and those that read a whole batch fail it
for one bad line. This allocates nothing, and no byte outside a payload sways its result.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.core.events import Cause
from monitor.core.jit import Array, as_bytes, byte_at, i64, inline, kernel, u64
from monitor.decode.vectors import WIDTH, bytes_between, first_of, is_same

MAX_EVENT_BYTES = 1 << 20
MAX_DEPTH = 64

# Where a field's value lies. A string's quotes are left out, and a container's brackets are not.
SPAN = np.dtype([("start", "i4"), ("stop", "i4"), ("kind", "i4")])
ABSENT, NULL, CONTAINER, NUMBER, TRUE, FALSE, STRING, ESCAPED_STRING = range(8)

# The dotted paths form a tree. A step leads from one node to the next by an object key.
STEP = np.dtype([("node", "i8"), ("name_start", "i8"), ("name_length", "i8")])
UNWANTED, ROOT = 0, 1

# One producer's payloads mostly differ only in their plain values. A seam is what stood before such
# a value, or after the last, in the payload last scanned in full. One with the same seams is valid
# JSON of the same shape.
SEAM = np.dtype([("start", "i8"), ("length", "i8"), ("column", "i8"), ("before", "i8")])
_BARE_VALUE, _TEXT, _OPENING, _CLOSED, _LAST = range(5)  # The middle two, of a wanted container.
_MOST_SEAMS, _NO_SEAMS = 1024, 0

QUOTE, BACKSLASH, COMMA, COLON, SPACE, TAB, NEWLINE, RETURN = b'"\\,: \t\n\r'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
PLUS, MINUS, POINT, ZERO, NINE, LOWER_E = b"+-.09e"
LOWER_CASE = 0x20
END, FAILED = -1, -1

_TRUE, _FALSE, _NULL = (as_bytes(word) for word in (b"true", b"false", b"null"))
# Not JSON, but Python writes them, and one in an unused feature should not cost the event.
_NAN, _INFINITY = as_bytes(b"NaN"), as_bytes(b"Infinity")


class PathTree(NamedTuple):
    steps: Array
    first_steps: Array  # By node: where the steps that leave it begin.
    names: Array
    columns: Array  # By node: the column that takes its value, or -1.


def build_tree(paths: Sequence[str]) -> PathTree:
    """Distinct path `i` fills column `i`. A flat key such as "txn.id" also matches its path."""
    nodes: dict[tuple[int, str], int] = {}
    columns = [-1, -1]
    for column, path in enumerate(paths):
        node = ROOT
        for key in path.split("."):
            if (node, key) not in nodes:
                nodes[node, key] = len(columns)
                columns.append(-1)
            node = nodes[node, key]
        columns[node], nodes[ROOT, path] = column, node
    steps, parents, names = [], [], b""
    for (parent, key), node in sorted(nodes.items()):
        spellings = (json.dumps(key, ensure_ascii=escape)[1:-1] for escape in (False, True))
        for name in dict.fromkeys(spelling.encode() for spelling in spellings):
            steps.append((node, len(names), len(name)))
            parents.append(parent)
            names += name
    first_steps = np.searchsorted(parents, np.arange(len(columns) + 1))
    return PathTree(
        np.array(steps, STEP), first_steps, as_bytes(names), np.array(columns, np.int64)
    )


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


@inline
def _follow(tree: PathTree, parent: int, data: Array, start: int, length: int) -> int:
    first, stop = tree.first_steps[u64(parent)], tree.first_steps[u64(parent + 1)]
    for number in range(first, stop):
        step = tree.steps[u64(number)]
        if step.name_length == length:
            index = 0
            while index < length and (
                byte_at(data, start + index) == byte_at(tree.names, step.name_start + index)
            ):
                index += 1
            if index == length:
                return i64(step.node)
    return UNWANTED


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
            node = _follow(tree, parent, data, at + 1, key_stop - at - 1)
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
