"""Keeps decoded events in a temporary file until they can be replayed in order of time."""

import contextlib
import tempfile
from collections.abc import Iterator

import numpy as np

from monitor.core.events import EVENT
from monitor.core.jit import Array
from monitor.errors import UserError

_WHOLE_EVENT = np.dtype(f"V{EVENT.itemsize}")
# The most events whose pages are mapped at one time.
_STRETCH = 1 << 20


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, events: Array) -> None:
        try:
            self._file.write(events.view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise UserError(
                f"{tempfile.gettempdir()}: {error.strerror}; a report needs {EVENT.itemsize} "
                "bytes there for each row, so set TMPDIR to a folder with room"
            ) from None
        self._length += len(events)

    def take(self, indexes: Array) -> Array:
        """A copy of those events."""
        taken = np.empty(len(indexes), _WHOLE_EVENT)
        for start, stretch in self._stretches(int(indexes.min()), int(indexes.max()) + 1):
            wanted = np.flatnonzero((indexes >= start) & (indexes < start + len(stretch)))
            taken[wanted] = stretch.take(indexes[wanted] - start)
        return taken.view(EVENT)

    def column(self, name: str) -> Array:
        column = np.empty(len(self), EVENT[name])
        for start, stretch in self._stretches(0, len(self)):
            column[start : start + len(stretch)] = stretch.view(EVENT)[name]
        return column

    def close(self) -> None:
        with contextlib.suppress(OSError):  # A full disk fails the last write again.
            self._file.close()

    def _stretches(self, start: int, stop: int) -> Iterator[tuple[int, Array]]:
        for first in range(start, stop, _STRETCH):
            length, offset = min(_STRETCH, stop - first), first * EVENT.itemsize
            yield first, np.memmap(self._file, _WHOLE_EVENT, "r", offset, length)
