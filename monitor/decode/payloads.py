"""Undecoded events, as a source finds them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from monitor.core.jit import Array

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
