"""Undecoded events, as a source finds them."""

from typing import NamedTuple

import numpy as np

from monitor.core.jit import Array

RECORD = np.dtype(
    [
        ("offset", "i8"),
        ("timestamp_ms", "i8"),
        ("start", "i4"),  # Of the payload, or TOMBSTONE or UNREADABLE.
        ("stop", "i4"),
        ("key_start", "i4"),
        ("key_stop", "i4"),
    ]
)
TOMBSTONE, UNREADABLE = -1, -2


class Payloads(NamedTuple):
    data: Array  # From `as_bytes`.
    records: Array
