"""Holds what was read from a log until the clock passes it, and knows where to read from again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.cluster.messages import Bookmark, Message
from monitor.core.events import concatenate
from monitor.core.jit import Array


@dataclass
class _Part:
    offset: int
    records: Array
    times_ms: Array  # A copy, which is quicker to search.


def _select(part: _Part, wanted: Array) -> _Part:
    return _Part(part.offset, part.records.compress(wanted), part.times_ms[wanted])


class Backlog:
    """A message has an array of each of `dtypes`. Each record falls due at its `time_field`."""

    def __init__(
        self, dtypes: Sequence[np.dtype[Any]], time_field: str, saved: Bookmark, clock_ms: int
    ) -> None:
        self._dtypes, self._time_field = dtypes, time_field
        self._saved, self._saved_ms = saved, clock_ms
        self._parts: list[list[_Part]] = [[] for _ in dtypes]
        self.read = saved.resume

    @property
    def has_caught_up(self) -> bool:
        """Whether all that had been read before a restart has been read again."""
        return self.read >= self._saved.read

    @property
    def held(self) -> list[list[Array]]:
        return [[part.records for part in parts] for parts in self._parts]

    def bookmark(self, *needed: int) -> Bookmark:
        """`needed` are the offsets of further messages to read again after a restart."""
        offsets = (part.offset for parts in self._parts for part in parts)
        return Bookmark(min([self.read, *needed, *offsets]), self.read)

    def hold(self, message: Message[Any]) -> list[Array]:
        """Returns the records that it has kept, for the caller to translate in place."""
        self.read, kept = message.next_offset, []
        for parts, dtype, raw in zip(self._parts, self._dtypes, message.arrays, strict=True):
            records = raw.view(dtype)
            part = _Part(message.first_offset, records, records[self._time_field].copy())
            if message.next_offset <= self._saved.read:
                part = _select(part, part.times_ms > self._saved_ms)
            parts += [part] * bool(len(part.records))
            kept.append(part.records)
        return kept

    def time_of(self, most: int, latest_ms: int) -> int:
        """The latest clock, up to `latest_ms`, that would release about `most` records."""
        parts = [part.times_ms for parts in self._parts for part in parts]
        if sum(map(len, parts)) <= most:
            return latest_ms
        return min(latest_ms, int(np.partition(np.concatenate(parts), most)[most]))

    def release(self, clock_ms: int) -> list[Array]:
        """All that is due, in the order in which it was written."""
        released = []
        for parts, dtype in zip(self._parts, self._dtypes, strict=True):
            due, later = [], []
            for part in parts:
                is_due = part.times_ms <= clock_ms
                if is_due.all():
                    due.append(part.records)
                elif is_due.any():
                    due.append(_select(part, is_due).records)
                    later.append(_select(part, ~is_due))
                else:
                    later.append(part)
            parts[:] = later
            released.append(concatenate(due) if due else np.empty(0, dtype))
        return released
