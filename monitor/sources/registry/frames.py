"""Sorts records by their frame, which says what they were written with.

A frame is a 0 and a 4-byte schema id, or a 1 and a 16-byte GUID. For Protobuf, the indexes that
lead to the message follow: their count, then each, as zigzag varints. A lone 0 stands for [0].
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple
from uuid import UUID

import numpy as np

from monitor.core.jit import Array
from monitor.sources.registry.client import SchemaId

_ID_BYTES = {0: 4, 1: 16}
LAST_MAGIC = max(_ID_BYTES)
_MAX_INDEX_BYTES = 32


class Frame(NamedTuple):
    schema_id: SchemaId
    indexes: tuple[int, ...]
    size: int


def group_by_frame(
    data: Array, starts: Array, stops: Array, has_indexes: Callable[[SchemaId], bool]
) -> Iterator[tuple[Frame | None, Array]]:
    """Each distinct frame, or None for a broken one, and which of the spans begin with it."""
    pending = [(b"", np.arange(len(starts)))] if len(starts) else []
    while pending:
        head, rows = pending.pop()
        frame = _parse(head, has_indexes)
        if not isinstance(frame, int):
            yield frame, rows
            continue
        places = starts[rows] + len(head)
        if (is_short := places + frame > stops[rows]).any():
            yield None, rows[is_short]
            rows, places = rows[~is_short], places[~is_short]
        pending += [(head + more, rows[at]) for more, at in _group(data, places, frame)]


def _group(data: Array, starts: Array, width: int) -> list[tuple[bytes, Array]]:
    texts = data[starts[:, None] + np.arange(width)]
    if (texts == texts[:1]).all():
        return [(texts[0].tobytes(), np.arange(len(texts)))] if len(texts) else []
    distinct, codes = np.unique(texts.view(f"V{width}")[:, 0], return_inverse=True)
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return list(zip(distinct.tolist(), rows, strict=True))


def _parse(head: bytes, has_indexes: Callable[[SchemaId], bool]) -> Frame | int | None:
    """The frame that `head` is, how many more bytes to look at, or None if it cannot be one."""
    if len(head) <= 1:
        return _ID_BYTES.get(head[0]) if head else 1
    id_stop = 1 + _ID_BYTES[head[0]]
    raw_id, rest = head[1:id_stop], head[id_stop:]
    schema_id = UUID(bytes=raw_id) if head[0] else int.from_bytes(raw_id)
    if not has_indexes(schema_id):
        return Frame(schema_id, (), len(head))
    numbers, value, shift = [], 0, 0
    for byte in rest:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(value >> 1 ^ -(value & 1))
            value = shift = 0
    if min(numbers, default=0) < 0 or len(rest) > _MAX_INDEX_BYTES:
        return None
    if not numbers or len(numbers) <= numbers[0]:
        return 1
    return Frame(schema_id, tuple(numbers[1:]) or (0,), len(head))
