"""Undecoded events, as a source finds them."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from monitor.core.events import concatenate
from monitor.core.jit import Array, as_bytes

RECORD = np.dtype(
    [
        ("offset", "i8"),
        ("timestamp_ms", "i8"),
        ("start", "i4"),  # Of the payload, or TOMBSTONE, UNREADABLE or UNDECODABLE.
        ("stop", "i4"),
        ("key_start", "i4"),
        ("key_stop", "i4"),
        ("headers_start", "i4"),  # In Kafka's encoding, from their count on.
        ("headers_stop", "i4"),
    ]
)
TOMBSTONE, UNREADABLE, UNDECODABLE = -1, -2, -3


class Payloads(NamedTuple):
    data: Array  # From `as_bytes`.
    records: Array
    # Why records are UNDECODABLE, by index. These are logged, so must not quote the record.
    reasons: Mapping[int, str] = MappingProxyType({})


def joined(parts: Sequence[Payloads]) -> Payloads:
    """Each part is one record, which has a payload and no key."""
    records = concatenate([part.records for part in parts]).copy()
    shifts = np.cumsum([0, *(len(part.data) for part in parts[:-1])])
    for name in ("start", "stop", "headers_start", "headers_stop"):
        records[name] += shifts
    return Payloads(as_bytes(b"".join(part.data.data for part in parts)), records)
