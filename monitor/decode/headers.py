"""Finds headers in Kafka's encoding: a count, then each name and value after its length."""

from collections.abc import Iterable, Sequence

import numpy as np

from monitor.core.jit import Array, as_bytes, byte_at, i64, inline, kernel
from monitor.decode.payloads import Payloads
from monitor.decode.syntax import NULL, SPAN, STRING

# CloudEvents calls one header ce_id on Kafka and Ce-Id over HTTP.
_FOLDING = bytes(range(256)).lower().replace(b"-", b"_")
_FOLDED = as_bytes(_FOLDING)


@inline
def read_varint(data: Array, at: int, stop: int) -> tuple[int, int]:
    """A zigzag integer and the index after it, which is past `stop` if the integer is broken."""
    value = shift = 0
    while at < stop and shift < 64:
        byte = byte_at(data, at)
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (value >> 1 & (1 << 63) - 1) ^ -(value & 1), at
        shift += 7
    return 0, stop + 1


@inline
def _is_named(data: Array, start: int, names: Array, name_start: int, length: int) -> bool:
    for index in range(length - 1, -1, -1):  # Names tend to share their beginnings.
        if byte_at(_FOLDED, byte_at(data, start + index)) != byte_at(names, name_start + index):
            return False
    return True


@kernel
def _find(data: Array, records: Array, names: Array, edges: Array, spans: Array) -> None:
    for index in range(len(records)):
        stop = i64(records[index].headers_stop)
        _, at = read_varint(data, i64(records[index].headers_start), stop)
        while at < stop:
            name_length, name_start = read_varint(data, at, stop)
            if not 0 <= name_length <= stop - name_start:
                break
            length, start = read_varint(data, name_start + name_length, stop)
            if start > stop or not -1 <= length <= stop - start:
                break
            at = start + max(length, 0)
            for column in range(len(edges) - 1):
                if edges[column + 1] - edges[column] == name_length and _is_named(
                    data, name_start, names, edges[column], name_length
                ):
                    span = spans[index, column]
                    span.start, span.stop, span.kind = start, at, NULL if length < 0 else STRING


def find_headers(payloads: Payloads, names: Sequence[str]) -> Array:
    """Spans by record and name: ABSENT, NULL or STRING. Of repeated headers, the last counts.

    Names match whatever their case, and `-` matches `_`.
    """
    folded = [name.encode().translate(_FOLDING) for name in names]
    edges = np.cumsum([0, *map(len, folded)])
    spans = np.zeros((len(payloads.records), len(names)), SPAN)
    _find(payloads.data, payloads.records, as_bytes(b"".join(folded)), edges, spans)
    return spans


def encode_headers(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    texts = [text for header in headers for text in header]
    return _varint(len(texts) // 2) + b"".join(_varint(len(text)) + text for text in texts)


def _varint(count: int) -> bytes:
    rest, encoded = count << 1, bytearray()
    while rest >= 0x80:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])
